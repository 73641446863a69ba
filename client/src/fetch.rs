//! Fetching local output. The job has committed it in the store, and the client that sees the job succeed
//! commits it again on this machine, under the same rules.

use std::io;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use jetmill_config::{Size, StepIndex};
use jetmill_protocol::{AttemptId, JobId, JobState, JobStatus, StagedFile, TaskId, TaskKind};
use jetmill_storage::{
    BAD_RECORDS, Commit, Journal, Location, Object, Output, ReadAhead, RunGuard, StorageError, Store,
    SuccessFile, SuccessPart, is_output_name, publish_together,
};

use crate::advice::command;
use crate::delivery::{Delivery, is_pending, is_redirected};
use crate::progress::transfer_bar;
use crate::report::counted;
use crate::{ClientError, Result, note};

const CONCURRENT_FILES: usize = 8;
const READ_AHEAD: ReadAhead = ReadAhead::within(24 << 20);
const GUARD_RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_jitter().without_max_times();

/// Fetches whatever output of an ended job belongs on this machine. Can be cut off at any point, and repeated.
pub(crate) async fn fetch(store: &Store, status: &mut JobStatus) -> Result<()> {
    let job = status.id;
    let failure = |error: ClientError| {
        ClientError::Failed(format!(
            "job {job} succeeded, but its output was not fetched: {error}\n\
             It stays in the store, in {}. To try again: {}\n\
             Add --fetch-to DIRECTORY to choose another place.",
            store.undelivered_outputs(job),
            command("wait", job)
        ))
    };
    if status.state != JobState::Succeeded || !is_redirected(store, status) {
        return Ok(());
    }
    if !is_pending(store, status).await.map_err(failure)? {
        return check_not_taken(store, job).await;
    }
    let guard = take_guard(store, job).await.map_err(failure)?;
    let fetched = fetch_pending(store, job, &guard).await;
    // The guard's file is empty, and in the temporary directory, so a leftover does no harm.
    let _ = std::fs::remove_file(guard.path());
    fetched.map_err(failure)?;
    match is_pending(store, status).await.map_err(failure)? {
        true => explain_unfetched(store, job).await,
        false => Ok(()),
    }
}

/// Fails if the output was meant for this machine, where a script expects it, and has gone elsewhere.
async fn check_not_taken(store: &Store, job: JobId) -> Result<()> {
    let Some(own) = Delivery::trusted(job).await?.filter(Delivery::is_for_this_host) else { return Ok(()) };
    let Some(taken) = own.fetched_by_another(store, job).await? else { return Ok(()) };
    let directories: Vec<_> = taken.outputs.iter().map(|output| output.directory.as_str()).collect();
    Err(ClientError::Failed(format!(
        "job {job} succeeded, but another `wait --fetch-to` has moved its output to {} on {}",
        directories.join(", "),
        taken.host
    )))
}

/// Says how to fetch output for which this machine has no destination. That is an error on the submitter's own
/// host, where a script expects the output once `wait` succeeds.
async fn explain_unfetched(store: &Store, job: JobId) -> Result<()> {
    let delivery = Delivery::untrusted(store, job).await?;
    let (place, wait) = (store.undelivered_outputs(job), command("wait", job));
    let fetch_here = format!("{wait}{}", " --fetch-to DIRECTORY".repeat(delivery.pending().count()));
    if delivery.is_for_this_host() {
        return Err(ClientError::Failed(format!(
            "job {job} succeeded, but this machine has no record of where its output belongs: another user or an \
             earlier jetmill submitted it\nIt stays in the store, in {place}. To fetch it: {fetch_here}"
        )));
    }
    note!("the output stays in the store, in {place}, until `{wait}` runs on {}", delivery.host);
    note!("to copy it here: jetmill hadoop fs -get {place} DIRECTORY\nto move it here: {fetch_here}");
    Ok(())
}

/// Waits for any other client on this machine that is fetching the same job.
async fn take_guard(store: &Store, job: JobId) -> Result<RunGuard> {
    let take = async || RunGuard::take(store, job);
    Ok(take.retry(GUARD_RETRIES).when(|error| matches!(error, StorageError::Refused(_))).await?)
}

async fn fetch_pending(store: &Store, job: JobId, guard: &RunGuard) -> Result<()> {
    let Some(mut delivery) = Delivery::trusted(job).await?.filter(Delivery::is_for_this_host) else {
        return Ok(());
    };
    let pending: Vec<_> = delivery.pending().map(|output| (output.step, output.directory.clone())).collect();
    let (mut locked, mut commits) = (Vec::new(), Vec::new());
    let stage_all = async {
        for (step, directory) in &pending {
            let (remote, attempt) = (store.undelivered_output(job, *step), staging_attempt(*step));
            let files = files_to_fetch(&remote).await?;
            let local = Output::new(store, job, directory)?;
            local.lock(delivery.overwrite, Some(guard.path())).await?;
            locked.push(local.clone());
            let staged = stage(files, &remote, &local, attempt).await?;
            commits.push(Commit::staged(local, &[(attempt, staged)])?);
        }
        Ok::<_, ClientError>(())
    };
    if let Err(error) = stage_all.await {
        for local in locked {
            local.abandon().await?;
        }
        return Err(error);
    }
    // A commit checks a journal for a rival writer. The locks and the guard keep rivals out here, so it gets one
    // that nobody writes.
    publish_together(commits, &Journal::new(store, JobId::random())).await?;
    delivery.outputs.iter_mut().for_each(|output| output.delivered = true);
    delivery.save(store, job).await?;
    for (local, (step, _)) in locked.iter().zip(&pending) {
        local.release(true).await?;
        store.undelivered_output(job, *step).delete_tree().await?;
    }
    Ok(())
}

/// The files of an output in the store. Any task could have written their names, so each is checked.
async fn files_to_fetch(remote: &Location) -> Result<Vec<SuccessPart>> {
    let marker = remote.join("_SUCCESS");
    let success = marker.get().await?.ok_or(StorageError::NotFound(marker))?;
    let SuccessFile { mut parts, .. } = serde_json::from_slice(&success).map_err(io::Error::from)?;
    // `_SUCCESS` lists only what readers should load, which leaves out the bad records.
    parts.extend(remote.join(BAD_RECORDS).children().await?.into_iter().map(|file| SuccessPart {
        name: format!("{BAD_RECORDS}/{}", file.location.name()),
        size: file.size,
        records: 0,
    }));
    match parts.iter().find(|part| !is_output_name(&part.name)) {
        Some(part) => Err(ClientError::Failed(format!(
            "it holds a file named {:?}, which no job writes, so something else has changed it",
            part.name
        ))),
        None => Ok(parts),
    }
}

async fn stage(
    files: Vec<SuccessPart>,
    remote: &Location,
    local: &Output,
    attempt: AttemptId,
) -> Result<Vec<StagedFile>> {
    let bytes = files.iter().map(|file| file.size).fold(0, u64::saturating_add);
    note!("fetching {} ({}) from the store", counted(files.len() as u64, "output file"), Size(bytes));
    let bar = transfer_bar("fetch", bytes);
    let copy = async |(index, file): (usize, SuccessPart)| {
        let (remote, local, bar) = (remote.clone(), local.clone(), bar.clone());
        let copied =
            tokio::task::spawn_blocking(move || stage_file(&remote, &local, attempt, index, &file, &bar));
        copied.await.map_err(io::Error::from)?
    };
    stream::iter(files.into_iter().enumerate()).map(copy).buffered(CONCURRENT_FILES).try_collect().await
}

fn stage_file(
    remote: &Location,
    local: &Output,
    attempt: AttemptId,
    index: usize,
    file: &SuccessPart,
    bar: &ProgressBar,
) -> Result<StagedFile> {
    let mut writer = local.stage(attempt, index, &file.name, 0)?;
    let source = Object { location: remote.join(&file.name), size: file.size, etag: None };
    let reader = bar.wrap_read(source.stream(0..file.size, READ_AHEAD)?);
    io::copy(&mut io::BufReader::with_capacity(1 << 20, reader), &mut writer)?;
    Ok(writer.finish(file.records)?)
}

/// Staged files are named after an attempt, so the client makes one up.
fn staging_attempt(step: StepIndex) -> AttemptId {
    AttemptId { task: TaskId { step, kind: TaskKind::Reduce, index: 0 }, epoch: 0, number: 0 }
}
