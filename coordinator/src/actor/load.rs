//! Taking a job from the store, unless it is another process's or there is nothing to do for it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::Retryable;
use jetmill_config::DEFAULT_POOL;
use jetmill_history::{JobHistory, Replay};
use jetmill_protocol::{JobId, Response, Timestamp};
use jetmill_storage::{Result, RunGuard, StorageError};

use super::operations::JobFiles;
use super::{Mailbox, Message, Mode, STORE_BACKOFF, Shared, no_such_job, response_to, revision};
use crate::machine::{Event, Intent};

/// How often an embedded run looks for its cancel marker, and its canceller for the result.
const POLL: Duration = Duration::from_millis(100);
const CANCEL_POLLS: u32 = 20;

pub(super) async fn load(shared: Arc<Shared>, job: JobId, intent: Intent, mailbox: Mailbox) {
    // Giving up on a running job would have its attempts stopped, as those of an unknown job.
    let must_wait = |error: &StorageError| error.may_be_temporary() && intent == Intent::Recover;
    let tries = (|| try_load(&shared, job, intent)).retry(STORE_BACKOFF).when(must_wait);
    let response = match tries
        .notify(|error, _| tracing::warn!(%job, %error, "cannot load the job yet"))
        .await
    {
        Ok(Ok((files, history))) => return mailbox.send(Message::Loaded(Arc::new(files), Box::new(history))),
        Ok(Err(response)) => response,
        Err(error) => {
            if intent == Intent::Recover {
                tracing::error!(%job, %error, "cannot take the job up");
            }
            response_to(error)
        }
    };
    mailbox.event(Event::Loaded(job, Err(response)));
}

/// The job, or the answer that makes loading it needless.
type Loaded = std::result::Result<(JobFiles, JobHistory), Response>;

async fn try_load(shared: &Arc<Shared>, job: JobId, intent: Intent) -> Result<Loaded> {
    let store = &shared.store;
    let (replay, cluster) = futures::join!(Replay::begin(store, job), store.cluster_of(job));
    let mut replay = replay?.ok_or_else(|| no_such_job(job))?;
    if intent == Intent::Cancel && !stop_embedded_run(shared, job).await? {
        return Ok(Err(Response::Busy(format!("the process that runs job {job} has not stopped yet"))));
    }
    let elsewhere = |place: &str| StorageError::Refused(format!("job {job} is running {place}"));
    if let Some(name) = cluster?.filter(|name| shared.mode != Mode::Cluster(name.clone())) {
        return Err(elsewhere(&format!(
            "on a cluster: name it with --nats and --cluster {name} or, if `jetmill up` ran it and has stopped, start that again"
        )));
    }
    let guard = match shared.mode {
        Mode::Cluster(_) if is_guarded(shared, job) => return Err(elsewhere("in a `jetmill run` process")),
        Mode::Cluster(_) => None,
        Mode::Embedded => Some(RunGuard::take(store, job)?),
    };
    replay.catch_up().await?;

    let Replay { mut history, journal, .. } = replay;
    let revised = match intent {
        Intent::Resume if history.needs_work_area() => revision::proposed(store, &history).await?,
        _ => None,
    };
    let pool = &revised.as_ref().unwrap_or(&history.spec).pool;
    let refusal = |why| Err(StorageError::Refused(format!("job {job} cannot be resumed: {why}")));
    let is_fresh = Timestamp::now().since(history.last_record_at) < shared.settings.keep_failed;
    match intent {
        Intent::Resume if history.expired => return refusal("it has expired, so run it again"),
        Intent::Resume if !history.needs_work_area() && !history.has_succeeded() => {
            return refusal("it was refused before it began, so run it again");
        }
        Intent::Resume if shared.mode == Mode::Embedded && pool != DEFAULT_POOL => {
            return refusal("it belongs to a pool of a cluster, so name the cluster with --nats");
        }
        Intent::Resume => store.cancel_marker(job).delete().await?,
        Intent::Sweep if is_fresh && history.needs_work_area() => {
            return Ok(Err(Response::Status(Box::new(history.status()))));
        }
        _ => {}
    }
    if let Some(spec) = revised {
        revision::adopt(store, &mut history, spec).await?;
    }
    Ok(Ok((JobFiles { shared: shared.clone(), job, spec: history.spec.clone(), journal, guard }, history)))
}

fn is_guarded(shared: &Shared, job: JobId) -> bool {
    RunGuard::is_held(&shared.store, job) == Some(true)
}

/// Asks the embedded run that has the job, if one does, to cancel it. Returns whether the job is now free.
async fn stop_embedded_run(shared: &Shared, job: JobId) -> Result<bool> {
    if is_guarded(shared, job) {
        shared.store.cancel_marker(job).put(Vec::new()).await?;
    }
    for _ in 0..CANCEL_POLLS {
        if !is_guarded(shared, job) {
            return Ok(true);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(false)
}

/// Runs while the job is loaded.
pub(super) async fn watch_for_cancel(files: Weak<JobFiles>, mailbox: Mailbox) {
    let marker = |files: Arc<JobFiles>| (files.job, files.shared.store.cancel_marker(files.job));
    while let Some((job, marker)) = files.upgrade().map(marker) {
        if let Ok(Some(_)) = marker.file().await {
            return mailbox.send(Message::CancelRequested(job));
        }
        tokio::time::sleep(POLL).await;
    }
}
