//! Answers about jobs that this coordinator does not hold, from what the store says of them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream, try_join};
use jetmill_history::{Archive, JobHistory};
use jetmill_protocol::{
    JobError, JobId, JobPage, JobQuery, JobState, JobStatus, JobSummary, MAX_PAGE, Receipt, Request,
    Response, Timestamp,
};
use jetmill_storage::{Entry, Result, RunGuard, StorageError, Store};
use tokio::sync::Mutex;

const CONCURRENCY: usize = 32;
/// How far the clock that dates the store's objects may be behind the one that dates jobs.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// Slows the polling of a client that watches a job which another process runs.
const WATCH_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Catalog {
    store: Store,
    archive: Archive,
    /// Jobs that have ended, each with the tag of the history object that it was read from.
    ended: Mutex<HashMap<JobId, (String, JobSummary)>>,
}

impl Catalog {
    pub fn new(store: Store) -> Self {
        Self { archive: Archive::new(store.clone()), store, ended: Mutex::default() }
    }

    pub async fn consult(&self, request: Request) -> Result<Response> {
        Ok(match request {
            Request::Status { job } => Response::Status(Box::new(self.full_status(job).await?)),
            Request::Watch { job } => {
                let mut status = self.full_status(job).await?;
                if !status.state.has_ended() {
                    tokio::time::sleep(WATCH_PAUSE).await;
                    status = self.full_status(job).await?;
                }
                Response::Status(Box::new(status))
            }
            Request::Attempts(query) => {
                let page =
                    self.archive.read(query.job, |history| history.attempt_page(query.filter, query.limit));
                Response::Attempts(page.await?.ok_or(StorageError::NoSuchJob(query.job))?)
            }
            Request::Report(report) => match self.recorded(report.ticket.job).await? {
                Some(status) if !status.state.has_ended() => {
                    Response::Busy("the job is not loaded yet".into())
                }
                Some(status) if status.resumable => Response::Receipt(Receipt::Keep),
                _ => Response::Receipt(Receipt::Discard),
            },
            _ => Response::Refused("the store cannot answer this request".into()),
        })
    }

    pub async fn list(&self, query: JobQuery, held: Vec<JobSummary>) -> Result<Response> {
        let mut jobs: HashMap<_, _> = held.into_iter().map(|job| (job.id, job)).collect();
        let mut ended = self.ended.lock().await;
        let mut unread = Vec::new();
        let histories: HashMap<_, _> = self.store.histories().await?.into_iter().collect();
        ended.retain(|job, _| histories.contains_key(job));
        for (job, history) in histories {
            match ended.get(&job) {
                _ if jobs.contains_key(&job) || !job.to_string().starts_with(&query.id_prefix) => {}
                Some((known, summary)) if *known == history.etag => drop(jobs.insert(job, summary.clone())),
                _ => unread.push((job, history)),
            }
        }
        unread.sort_unstable_by_key(|(_, history)| history.modified);
        // A filter needs every job read, to count those that pass it.
        let is_filtered = query.state.is_some() || !query.search.is_empty();
        let page_end = query.offset as usize + query.limit.min(MAX_PAGE) as usize;
        while let Some((_, newest)) = unread.last() {
            let missing =
                if is_filtered { unread.len() } else { places_left(&jobs, page_end, newest.modified) };
            if missing == 0 {
                break;
            }
            // Batches grow, in case many jobs were submitted long before they ended.
            let batch = unread.split_off(unread.len().saturating_sub(missing.max(jobs.len())));
            let read =
                |(job, history): (_, Entry)| async move { (job, history.etag, self.status(job).await) };
            let mut statuses = stream::iter(batch).map(read).buffer_unordered(CONCURRENCY);
            while let Some((job, tag, status)) = statuses.next().await {
                match status {
                    Ok(status) => {
                        if status.state.has_ended() {
                            ended.insert(job, (tag, JobSummary::from(&status)));
                        }
                        jobs.insert(job, JobSummary::from(&status));
                    }
                    Err(StorageError::NoSuchJob(_)) => {}
                    Err(error) if error.may_be_temporary() => return Err(error),
                    Err(error) => tracing::warn!(%job, %error, "a job is left out of the list"),
                }
            }
        }
        let mut page = page(jobs.into_values().collect(), &query);
        page.total += unread.len() as u32;
        Ok(Response::Jobs(page))
    }

    /// The status when the job was last started or ended.
    pub async fn recorded(&self, job: JobId) -> Result<Option<JobStatus>> {
        self.store.history(job).get_decoded().await
    }

    /// The first release recorded no graph or throughput, but its journals have what they are made from.
    async fn full_status(&self, job: JobId) -> Result<JobStatus> {
        let status = self.status(job).await?;
        if status.task_memory.is_some() {
            return Ok(status);
        }
        Ok(self.archive.read(job, JobHistory::status).await?.unwrap_or(status))
    }

    async fn status(&self, job: JobId) -> Result<JobStatus> {
        // The guard is read before the status, so that a run which ends meanwhile is not taken for one that died.
        let guard = RunGuard::is_held(&self.store, job);
        // A coordinator that was frozen as it ended a job may write the history after the job has been deleted.
        let spec = self.store.spec(job);
        let (recorded, spec) = try_join!(self.recorded(job), spec.file())?;
        if let Some(status) = recorded.filter(|status| status.state.has_ended() && spec.is_some()) {
            return Ok(status);
        }
        let is_interrupted = guard == Some(false) && self.store.active_marker(job).file().await?.is_none();
        let status = self.archive.read(job, |history| match history.ending {
            None if is_interrupted => interrupted(history),
            _ => history.status(),
        });
        status.await?.ok_or(StorageError::NoSuchJob(job))
    }
}

/// How many of the list's first `places` may still go to a job whose history was `written` then, or earlier. A job
/// is submitted before its history is written.
fn places_left(known: &HashMap<JobId, JobSummary>, places: usize, written: Timestamp) -> usize {
    places.saturating_sub(known.values().filter(|job| job.submitted_at > written + CLOCK_SKEW).count())
}

fn interrupted(history: &JobHistory) -> JobStatus {
    let mut status = history.status();
    (status.state, status.ended_at, status.resumable) =
        (JobState::Failed, Some(history.last_record_at), true);
    (status.error, status.interrupted) = (Some(JobError::new(JobError::INTERRUPTED)), true);
    (status.maps.running, status.reduces.running) = (0, 0);
    for step in status.steps.iter_mut().filter(|step| step.state == JobState::Running) {
        (step.state, step.ended_at) = (JobState::Failed, status.ended_at);
        (step.maps.running, step.merges.running, step.reduces.running, step.packs.running) = (0, 0, 0, 0);
    }
    for node in &mut status.graph {
        node.waits_for = None;
        if node.state == JobState::Running {
            node.state = JobState::Failed;
        }
    }
    status
}

fn page(mut jobs: Vec<JobSummary>, query: &JobQuery) -> JobPage {
    let search = query.search.to_lowercase();
    jobs.retain(|job| {
        let id = job.id.to_string();
        id.starts_with(&query.id_prefix)
            && query.state.is_none_or(|state| state == job.state)
            && (id.contains(&search) || job.name.to_lowercase().contains(&search))
    });
    jobs.sort_unstable_by_key(|job| Reverse((job.submitted_at, job.id)));
    let (total, limit) = (jobs.len() as u32, query.limit.min(MAX_PAGE) as usize);
    JobPage { jobs: jobs.into_iter().skip(query.offset as usize).take(limit).collect(), total }
}
