//! Deleting one job. Sealing its journal decides the matter, and all that follows can be repeated.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use futures::try_join;
use jetmill_config::JobSpec;
use jetmill_history::{Batch, JobHistory, Record, Replay};
use jetmill_protocol::{JobId, JobStatus, Timestamp};
use jetmill_storage::{
    Entry, Journal, Location, Output, PRIVATE, Result, RunGuard, Seal, StorageError, Store,
};

use crate::{Item, Subject};

/// How long the entries stay that fence off a frozen coordinator of an earlier release.
const KEEP_FENCES: Duration = Duration::from_hours(30 * 24);

/// Why a job stays.
pub enum Obstacle {
    Running,
    RunningOnCluster(String),
    /// A command has waited for the job lately, and may be fetching or printing its output.
    Awaited,
    ReadBy(JobId),
    /// It has output in the store, and another job, which might read that, cannot be read itself.
    UnknownReaders,
    /// Its journal grew between the plan and the seal.
    Overtaken,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str("it is running"),
            Self::RunningOnCluster(name) => write!(f, "it is running on the cluster `{name}`"),
            Self::Overtaken => f.write_str("another process has just resumed or deleted it"),
            Self::Awaited => f.write_str("a command may still be fetching its output"),
            Self::ReadBy(reader) => {
                write!(f, "job {reader} reads its output, and is running or can be resumed")
            }
            Self::UnknownReaders => f.write_str("a job that cannot be read may be reading its output"),
        }
    }
}

pub enum Plan {
    Delete(Box<Deletion>),
    Keep(Obstacle),
    /// The store has nothing of the job to delete.
    Nothing,
}

/// A job as it stood when it was looked at, and what deleting it takes.
pub struct Deletion {
    store: Store,
    job: JobId,
    journal: Journal,
    stage: Stage,
    /// The outputs in which it may have staged files or a lock.
    outputs: Vec<Output>,
    pub item: Item,
    /// When the job ended or, if it never did, was last heard of.
    pub(crate) idle_since: Timestamp,
    /// When a command began to wait for output that is still in the store.
    pub(crate) awaited_at: Option<Timestamp>,
}

enum Stage {
    /// With the entries that are to stay.
    Unsealed(BTreeSet<u64>),
    Sealed(Seal),
    FencesExpired,
}

impl Deletion {
    /// Changes nothing.
    pub async fn plan(store: &Store, job: JobId) -> Result<Plan> {
        let (journal, spec) = (Journal::new(store, job), store.spec(job));
        let (seal, spec) = try_join!(journal.find_seal(), spec.get_decoded::<JobSpec>())?;
        let recorded: Option<JobStatus> = store.history(job).get_decoded().await?;
        let (stage, history) = match seal {
            Some(seal) if Timestamp::now().since(seal.written) < KEEP_FENCES => (Stage::Sealed(seal), None),
            Some(_) => (Stage::FencesExpired, None),
            None if spec.is_none() && !store.looks_like_remains(job).await? => return Ok(Plan::Nothing),
            None => {
                let (history, epoch_starts) = replay(store, job, &journal).await?;
                if let Some(obstacle) = obstacle(store, job, history.as_ref(), recorded.as_ref()).await? {
                    return Ok(Plan::Keep(obstacle));
                }
                (Stage::Unsealed(journal.fences(&epoch_starts).await), history)
            }
        };
        // A job that has ended for good has let go of its outputs, so they are not even looked at.
        let has_let_go = recorded.as_ref().is_some_and(JobStatus::is_final);
        let outputs =
            spec.filter(|_| !has_let_go).map(|spec| outputs_of(store, job, &spec)).unwrap_or_default();

        let mut files = files_of(store, job, &outputs).await?;
        let Some(last_write) = files.iter().map(|file| file.modified).max() else { return Ok(Plan::Nothing) };
        let fences = match &stage {
            Stage::Unsealed(fences) => journal.locations(fences),
            Stage::Sealed(seal) => journal.locations(seal.fences()),
            Stage::FencesExpired => BTreeSet::new(),
        };
        files.retain(|file| !fences.contains(&file.location));
        if files.is_empty() && matches!(stage, Stage::Sealed(_)) {
            return Ok(Plan::Nothing);
        }
        let (subject, idle_since) = match &history {
            Some(history) => {
                let ended_at = history.ending.as_ref().map_or(history.last_record_at, |(at, _)| *at);
                (describe(store, history, &files), ended_at)
            }
            None => (Subject::Remains(job), last_write),
        };
        let has_succeeded = history.as_ref().is_some_and(JobHistory::has_succeeded);
        let marker = files.iter().find(|file| has_succeeded && file.location == store.awaited_marker(job));
        let awaited_at = marker.map(|marker| marker.modified);
        let item = Item { subject, bytes: files.iter().map(|file| file.size).sum() };
        Ok(Plan::Delete(Box::new(Self {
            store: store.clone(),
            job,
            journal,
            stage,
            outputs,
            item,
            idle_since,
            awaited_at,
        })))
    }

    /// Whether an earlier deletion has decided the matter already.
    pub(crate) fn is_begun(&self) -> bool {
        !matches!(self.stage, Stage::Unsealed(_))
    }

    pub fn has_unfetched_output(&self) -> bool {
        matches!(self.item.subject, Subject::Job { unfetched: Some(_), .. })
    }

    /// Fails with [`StorageError::Fenced`], having changed nothing, if the job has been taken up since the plan.
    /// Returns what went wrong with outputs, which does not keep a job from being deleted.
    pub async fn carry_out(&self) -> Result<Vec<StorageError>> {
        let Self { store, job, journal, .. } = self;
        match &self.stage {
            Stage::Unsealed(fences) => journal.delete_sealed(&journal.seal(fences.clone()).await?).await?,
            Stage::Sealed(seal) => journal.delete_sealed(seal).await?,
            Stage::FencesExpired => {}
        }
        let (history, active) = (store.history(*job), store.active_marker(*job));
        try_join!(history.delete(), active.delete())?;
        // The spec goes later, since only it says where the outputs are.
        let mut troubles = Vec::new();
        for output in &self.outputs {
            troubles.extend(output.withdraw().await.err());
        }
        store.delete_work(*job).await?;
        match self.stage {
            Stage::FencesExpired => store.job(*job).delete_tree().await?,
            _ => store.job(*job).delete_children_except(&[journal.directory().clone()].into()).await?,
        }
        RunGuard::delete(store, *job);
        Ok(troubles)
    }
}

/// The job's history, if a coordinator ever took it up, and the number of the first entry of each epoch.
async fn replay(store: &Store, job: JobId, journal: &Journal) -> Result<(Option<JobHistory>, Vec<u64>)> {
    let mut history = Replay::begin(store, job).await?.map(|replay| replay.history);
    let (mut epoch_starts, mut number) = (Vec::new(), 0);
    let apply = |batch: Batch| {
        if batch.records.iter().any(|(_, record)| matches!(record, Record::TakenUp { .. })) {
            epoch_starts.push(number);
        }
        number += 1;
        history.iter_mut().for_each(|history| history.replay(&batch));
    };
    journal.catch_up(apply).await?;
    Ok((history.filter(|history| history.epoch > 0), epoch_starts))
}

/// This need not be the last word: if the job is taken up later, the seal fails.
async fn obstacle(
    store: &Store,
    job: JobId,
    history: Option<&JobHistory>,
    recorded: Option<&JobStatus>,
) -> Result<Option<Obstacle>> {
    let guard = RunGuard::is_held(store, job);
    let Some(history) = history else {
        return Ok((guard == Some(true)).then_some(Obstacle::Running));
    };
    if let Some(cluster) = store.cluster_of(job).await? {
        return Ok(Some(Obstacle::RunningOnCluster(cluster)));
    }
    // The history is written last, once the coordinator has cleaned up after an ending or an expiry.
    let is_current =
        |status: &JobStatus| status.state.has_ended() && status.resumable == history.needs_work_area();
    let has_ended = history.ending.is_some() && recorded.is_some_and(is_current);
    Ok(match guard {
        Some(true) if has_ended => Some(Obstacle::Awaited),
        Some(true) => Some(Obstacle::Running),
        // No run on this machine has had the job, so one on another machine may be running it.
        None if !has_ended => Some(Obstacle::Running),
        _ => None,
    })
}

/// Leaves out those in the store, which go with the job's other files.
fn outputs_of(store: &Store, job: JobId, spec: &JobSpec) -> Vec<Output> {
    // An output that is held back until the job ends lies inside its destination, so cleaning that covers both.
    let urls = spec.steps.iter().map(|step| step.output.destination.as_ref().unwrap_or(&step.output.url));
    let is_in_store =
        |place: &Location| [store.job(job), store.work(job)].iter().any(|it| place.below(it).is_some());
    let outputs = urls.filter_map(|url| Output::new(store, job, url).ok());
    outputs.filter(|output| !is_in_store(output.directory())).collect()
}

async fn files_of(store: &Store, job: JobId, outputs: &[Output]) -> Result<Vec<Entry>> {
    let (kept, work, history, active) =
        (store.job(job), store.work(job), store.history(job), store.active_marker(job));
    let (mut files, work, history, active) =
        try_join!(kept.files(), work.files(), history.file(), active.file())?;
    files.extend(work.into_iter().chain(history).chain(active));
    for output in outputs {
        // An output that is out of reach is reported when it is to be cleaned.
        files.extend(output.staged_files().await.unwrap_or_default());
    }
    Ok(files)
}

fn describe(store: &Store, history: &JobHistory, files: &[Entry]) -> Subject {
    let (status, directory) = (history.status(), store.undelivered_outputs(history.id));
    let is_committed = |path: String| !path.split('/').any(|name| name == PRIVATE);
    let unfetched = files.iter().filter(|file| file.location.below(&directory).is_some_and(is_committed));
    Subject::Job {
        id: history.id,
        state: if status.state.has_ended() { status.label() } else { "interrupted" },
        is_resumable: history.needs_work_area(),
        unfetched: unfetched.map(|file| file.size).reduce(|sum, size| sum + size),
        name: status.name,
    }
}
