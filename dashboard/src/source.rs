//! Where the facts come from: the leading coordinator for what is live, and the store for history.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use jetmill_bus::Bus;
use jetmill_config::JobSpec;
use jetmill_history::{Archive, join_attempts};
use jetmill_protocol::{
    AttemptFilter, AttemptId, AttemptQuery, AttemptStatus, ClusterStatus, JobId, JobPage, JobQuery,
    JobStatus, MAX_PAGE, Request, Response, Timestamp,
};
use jetmill_storage::Store;
use tokio::sync::{oneshot, watch};

use crate::problem::{Problem, Result};
use crate::secrets::{Secrets, mask_name};
use crate::settings::{self, Group};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// The bus, or what a starting coordinator is still waiting for. The probes must answer before it has a bus.
pub type LateBus = watch::Receiver<std::result::Result<Arc<dyn Bus>, String>>;

pub struct Source {
    bus: LateBus,
    store: Store,
    archive: Archive,
}

/// All that is known of one job, with its secrets masked.
pub struct Job {
    pub settings: Vec<Group>,
    pub status: JobStatus,
    /// In the order that they started.
    pub attempts: Vec<AttemptStatus>,
    pub now: Timestamp,
}

impl Job {
    pub fn attempt(&self, id: AttemptId) -> Result<&AttemptStatus> {
        let attempt = self.attempts.iter().find(|attempt| attempt.id == id);
        attempt.ok_or_else(|| Problem::not_found(format!("Job {} has no attempt {id}.", self.status.id)))
    }

    /// The timeline's zero.
    pub fn first_start(&self) -> Timestamp {
        self.attempts.first().map_or(self.now, |attempt| attempt.started_at)
    }
}

impl Source {
    pub fn new(bus: LateBus, store: Store) -> Self {
        Self { bus, archive: Archive::new(store.clone()), store }
    }

    pub async fn ask(&self, request: Request) -> Result<Response> {
        let bus = self.bus.borrow().clone().map_err(Problem::unavailable)?;
        match tokio::time::timeout(REQUEST_TIMEOUT, bus.request(&request)).await {
            Ok(Ok(Response::Busy(reason))) => Err(Problem::unavailable(reason)),
            // The only way for a read to be wrong is to name a job that does not exist.
            Ok(Ok(Response::Refused(reason))) => Err(Problem::not_found(reason)),
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => Err(Problem::unavailable(format!("No coordinator answers: {error}"))),
            Err(_) => Err(Problem::unavailable("No coordinator answered in time.")),
        }
    }

    pub async fn cluster(&self) -> Result<ClusterStatus> {
        match self.ask(Request::Cluster).await? {
            Response::Cluster(cluster) => Ok(cluster),
            _ => Err(unexpected_response()),
        }
    }

    pub async fn jobs(&self, query: JobQuery) -> Result<JobPage> {
        match self.ask(Request::Jobs(query)).await? {
            Response::Jobs(mut page) => {
                page.jobs.iter_mut().for_each(|job| mask_name(&mut job.name));
                Ok(page)
            }
            _ => Err(unexpected_response()),
        }
    }

    /// Takes a job's id, or a unique prefix of it.
    async fn resolve(&self, prefix: &str) -> Result<JobId> {
        let id_prefix = prefix.to_ascii_lowercase();
        if let Ok(job) = id_prefix.parse() {
            return Ok(job);
        }
        let page = self.jobs(JobQuery { id_prefix, limit: 2, ..JobQuery::default() }).await?;
        match page.jobs.as_slice() {
            [] => Err(Problem::not_found(format!("No job's id starts with {prefix}."))),
            [job] => Ok(job.id),
            _ => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!("The ids of {} jobs start with {prefix}. Give more of it.", page.total),
            )),
        }
    }

    pub async fn status(&self, job: &str) -> Result<JobStatus> {
        let job = self.resolve(job).await?;
        let mut status = self.live_status(job).await?;
        Secrets::of(&self.stored_spec(job).await?).mask_status(&mut status);
        Ok(status)
    }

    pub async fn settings(&self, job: &str) -> Result<Vec<Group>> {
        Ok(settings::groups(&self.stored_spec(self.resolve(job).await?).await?))
    }

    pub async fn log(&self, job: &str, attempt: AttemptId) -> Result<Option<String>> {
        let job = self.resolve(job).await?;
        let log = self.store.log(job, attempt).get().await?;
        let mut log = log.map(|log| String::from_utf8_lossy(&log).into_owned());
        Secrets::of(&self.stored_spec(job).await?).mask(&mut log);
        Ok(log)
    }

    /// Runs `view` off the async threads, which the coordinator shares: a large job makes real work.
    pub async fn with_job<T: Send + 'static>(
        &self,
        job: &str,
        view: impl FnOnce(&Job) -> T + Send + 'static,
    ) -> Result<T> {
        let id = self.resolve(job).await?;
        let (status, spec) = (self.live_status(id).await?, self.stored_spec(id).await?);
        let running = if status.state.has_ended() { Vec::new() } else { self.running(id).await? };
        let attempts =
            self.archive.read(id, |history| history.attempts().collect()).await?.unwrap_or_default();
        let (answer, answered) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let attempts = join_attempts(attempts, running);
            let mut job = Job { settings: settings::groups(&spec), status, attempts, now: Timestamp::now() };
            let secrets = Secrets::of(&spec);
            secrets.mask_status(&mut job.status);
            job.attempts.iter_mut().for_each(|attempt| secrets.mask_attempt(attempt));
            // Sent rather than returned, so that nobody waits while the attempts are freed.
            answer.send(view(&job)).ok();
        });
        answered
            .await
            .map_err(|_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "The job cannot be shown."))
    }

    async fn stored_spec(&self, job: JobId) -> Result<JobSpec> {
        let spec = self.store.spec(job).get_decoded().await?;
        spec.ok_or_else(|| Problem::not_found(format!("The store has no job {job}.")))
    }

    async fn live_status(&self, job: JobId) -> Result<JobStatus> {
        match self.ask(Request::Status { job }).await? {
            Response::Status(status) => Ok(*status),
            _ => Err(unexpected_response()),
        }
    }

    async fn running(&self, job: JobId) -> Result<Vec<AttemptStatus>> {
        let query = AttemptQuery { job, filter: AttemptFilter::Running, limit: MAX_PAGE };
        match self.ask(Request::Attempts(query)).await? {
            Response::Attempts(attempts) => Ok(attempts),
            _ => Err(unexpected_response()),
        }
    }
}

/// How many jobs or attempts one answer lists.
pub fn page_size(asked: Option<u32>) -> u32 {
    asked.unwrap_or(100).min(MAX_PAGE)
}

fn unexpected_response() -> Problem {
    Problem::new(
        StatusCode::BAD_GATEWAY,
        "The coordinator answered another question. Is it the same version?",
    )
}
