//! Local output from workers that cannot see this machine's disk. The job commits it in the store, and the
//! client that sees the job succeed commits it again here, under the same rules.

use std::io;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use jetmill_config::{JobSpec, Size, StepIndex};
use jetmill_protocol::{AttemptId, Format, JobId, JobState, JobStatus, StagedFile, TaskId, TaskKind};
use jetmill_storage::{
    BAD_RECORDS, Journal, Location, Object, Output, ReadAhead, RunGuard, StorageError, Store, SuccessFile,
    SuccessPart,
};
use serde::{Deserialize, Serialize};

use crate::advice::command;
use crate::progress::transfer_bar;
use crate::report::counted;
use crate::{ClientError, Result, checks, note};

const CONCURRENT_FILES: usize = 8;
const READ_AHEAD: ReadAhead = ReadAhead::within(24 << 20);
const GUARD_POLL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
struct Delivery {
    /// A `wait` elsewhere must not take the output away from the machine whose paths these are.
    host: String,
    overwrite: bool,
    outputs: Vec<Destination>,
}

#[derive(Serialize, Deserialize)]
struct Destination {
    step: StepIndex,
    directory: String,
    delivered: bool,
}

impl Format for Delivery {
    const NAME: &'static str = "delivery record";
    const VERSION: u8 = 1;
}

/// Moves the spec's local outputs into the store, and records where they belong.
pub(crate) async fn redirect_outputs(store: &Store, job: JobId, spec: &mut JobSpec) -> Result<()> {
    let mut outputs = Vec::new();
    for (step, local) in (0..).zip(checks::outputs(spec)?) {
        let Some(path) = local.as_path() else { continue };
        // Nothing is written there until the fetch, which is too late to choose another place.
        checks::check_writable(path)?;
        let remote = store.undelivered_output(job, step);
        spec.steps[usize::from(step)].output.url = remote.to_string();
        let readers = spec.steps.iter_mut().filter(|reader| reader.after.contains(&step));
        for input in readers.flat_map(|reader| &mut reader.inputs) {
            if let Some(below) = Location::parse(&input.url)?.below(&local) {
                input.url = remote.join(below).to_string().trim_end_matches('/').to_owned();
            }
        }
        outputs.push(Destination { step, directory: local.to_string(), delivered: false });
    }
    if !outputs.is_empty() {
        store
            .delivery(job)
            .put(Delivery { host: host(), overwrite: spec.overwrite, outputs }.encode())
            .await?;
    }
    Ok(())
}

/// Whether any output has yet to be fetched. Gives `status` the local name of each that has been.
pub(crate) async fn is_pending(store: &Store, status: &mut JobStatus) -> Result<bool> {
    let is_redirected = (0..)
        .zip(&status.steps)
        .any(|(index, step)| step.output == store.undelivered_output(status.id, index).to_string());
    if !is_redirected {
        return Ok(false);
    }
    store.root().probe().await?;
    let delivery: Delivery = store.delivery(status.id).load().await?;
    for destination in delivery.outputs.iter().filter(|destination| destination.delivered) {
        if let Some(step) = status.steps.get_mut(usize::from(destination.step)) {
            step.output.clone_from(&destination.directory);
        }
    }
    Ok(delivery.outputs.iter().any(|destination| !destination.delivered))
}

/// Can be cut off at any point, and repeated.
pub(crate) async fn fetch(store: &Store, status: &mut JobStatus) -> Result<()> {
    let job = status.id;
    let fetch_all = async {
        if status.state == JobState::Succeeded && is_pending(store, status).await? {
            let guard = take_guard(store, job).await?;
            let fetched = fetch_pending(store, job, &guard).await;
            // It is empty, and in the temporary directory.
            let _ = std::fs::remove_file(guard.path());
            fetched?;
            is_pending(store, status).await?;
        }
        Ok(())
    };
    fetch_all.await.map_err(|error: ClientError| {
        ClientError::Failed(format!(
            "job {job} succeeded, but its output was not fetched: {error}\n\
             It is safe in the store, in {}. To try again once the way is clear: {}",
            undelivered(store, job),
            command("wait", job)
        ))
    })
}

/// Holds a directory for each step, from which the output can also be copied by other means.
fn undelivered(store: &Store, job: JobId) -> Location {
    store.job(job).join("output")
}

/// Two clients on one machine may wait for the same job. They fetch in turn.
async fn take_guard(store: &Store, job: JobId) -> Result<RunGuard> {
    loop {
        match RunGuard::take(store, job) {
            Err(StorageError::Refused(_)) => tokio::time::sleep(GUARD_POLL).await,
            taken => return Ok(taken?),
        }
    }
}

async fn fetch_pending(store: &Store, job: JobId, guard: &RunGuard) -> Result<()> {
    let mut delivery: Delivery = store.delivery(job).load().await?;
    if delivery.host != host() {
        let (place, wait, host) = (undelivered(store, job), command("wait", job), delivery.host);
        note!("the output stays in the store, in {place}, until `{wait}` runs on {host}");
        note!("to copy it here: jetmill hadoop fs -get {place} DIRECTORY");
        return Ok(());
    }
    while let Some(next) = delivery.outputs.iter_mut().find(|destination| !destination.delivered) {
        let remote = store.undelivered_output(job, next.step);
        let local = Output::new(store, job, &next.directory)?;
        local.lock(delivery.overwrite, Some(guard.path())).await?;
        let attempt = attempt_name(next.step);
        let staged = match stage(&remote, &local, attempt).await {
            Ok(staged) => staged,
            Err(error) => return local.abandon().await.map_err(Into::into).and(Err(error)),
        };
        // The lock and the guard keep rivals out, so the fence is a journal that nobody writes.
        local.publish(&[(attempt, staged)], &Journal::new(store, JobId::random())).await?;
        next.delivered = true;
        store.delivery(job).put(delivery.encode()).await?;
        local.release(true).await?;
        remote.delete_tree().await?;
    }
    Ok(())
}

async fn stage(remote: &Location, local: &Output, attempt: AttemptId) -> Result<Vec<StagedFile>> {
    let marker = remote.join("_SUCCESS");
    let success = marker.get().await?.ok_or(StorageError::NotFound(marker))?;
    let SuccessFile { mut parts, .. } = serde_json::from_slice(&success).map_err(io::Error::from)?;
    // `_SUCCESS` lists only what readers should load.
    parts.extend(remote.join(BAD_RECORDS).children().await?.into_iter().map(|file| SuccessPart {
        name: format!("{BAD_RECORDS}/{}", file.location.name()),
        size: file.size,
        records: 0,
    }));
    let bytes = parts.iter().map(|part| part.size).sum();
    note!("fetching {} ({}) from the store", counted(parts.len() as u64, "output file"), Size(bytes));
    let bar = transfer_bar("fetch", bytes);
    let copy = async |(index, part): (usize, SuccessPart)| {
        let (remote, local, bar) = (remote.clone(), local.clone(), bar.clone());
        let copied =
            tokio::task::spawn_blocking(move || stage_part(&remote, &local, attempt, index, &part, &bar));
        copied.await.map_err(io::Error::from)?
    };
    stream::iter(parts.into_iter().enumerate()).map(copy).buffered(CONCURRENT_FILES).try_collect().await
}

fn stage_part(
    remote: &Location,
    local: &Output,
    attempt: AttemptId,
    index: usize,
    part: &SuccessPart,
    bar: &ProgressBar,
) -> Result<StagedFile> {
    let mut writer = local.stage(attempt, index, &part.name, 0)?;
    let source = Object { location: remote.join(&part.name), size: part.size, etag: None };
    let reader = bar.wrap_read(source.stream(0..part.size, READ_AHEAD)?);
    io::copy(&mut io::BufReader::with_capacity(1 << 20, reader), &mut writer)?;
    Ok(writer.finish(part.records)?)
}

/// Staged files are named after an attempt, and the client stands in for one.
fn attempt_name(step: StepIndex) -> AttemptId {
    AttemptId { task: TaskId { step, kind: TaskKind::Reduce, index: 0 }, epoch: 0, number: 0 }
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
