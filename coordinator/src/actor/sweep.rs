//! Looking through the store for jobs that need a coordinator: to go on, or to be cleaned up.

use std::sync::Arc;
use std::time::Duration;

use jetmill_protocol::{JobId, Timestamp};
use jetmill_storage::{Result, RunGuard};

use super::{Mailbox, RETRY, Shared};
use crate::machine::Event;

/// A deposed coordinator may accept one last job after its successor has looked.
const RESCAN: Duration = Duration::from_secs(10);
const SWEEP: Duration = Duration::from_secs(300);

pub(super) async fn find_unfinished(shared: Arc<Shared>, cluster: String, mailbox: Mailbox) {
    loop {
        let pause = match shared.store.active_jobs(&cluster).await {
            Ok(jobs) => {
                mailbox.event(Event::Unfinished(jobs));
                RESCAN
            }
            Err(error) => {
                tracing::warn!(%error, "cannot list the unfinished jobs");
                RETRY
            }
        };
        tokio::time::sleep(pause).await;
    }
}

pub(super) async fn find_stale(shared: Arc<Shared>, mailbox: Mailbox) {
    loop {
        let jobs = shared.store.jobs_with_work().await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot look for expired jobs");
            Vec::new()
        });
        for job in jobs {
            if let Err(error) = sweep(&shared, job, &mailbox).await {
                tracing::warn!(%job, %error, "cannot tell whether the job has expired");
            }
        }
        if let Err(error) = shared.store.delete_kept_inputs(shared.settings.keep_failed).await {
            tracing::warn!(%error, "cannot delete old uploads of input");
        }
        tokio::time::sleep(shared.settings.keep_failed.clamp(RETRY, SWEEP)).await;
    }
}

async fn sweep(shared: &Shared, job: JobId, mailbox: &Mailbox) -> Result<()> {
    let store = &shared.store;
    if RunGuard::is_held(store, job) == Some(true) || store.active_marker(job).file().await?.is_some() {
        return Ok(());
    }
    let is_old = |time| Timestamp::now().since(time) >= shared.settings.keep_failed;
    match shared.catalog.recorded(job).await? {
        // An attempt outlived its job, and wrote once more.
        Some(status) if status.is_final() => store.delete_work(job).await?,
        Some(status) if is_old(status.ended_at.unwrap_or(status.submitted_at)) => {
            mailbox.event(Event::Stale(job))
        }
        Some(_) => {}
        // A client left files for a job that it never submitted.
        None => {
            let files = store.work(job).files().await?;
            let is_abandoned = files.iter().map(|file| file.modified).max().is_some_and(is_old);
            if is_abandoned
                && (store.spec(job).file().await?.is_some() || store.looks_like_remains(job).await?)
            {
                store.delete_work(job).await?;
            }
        }
    }
    Ok(())
}
