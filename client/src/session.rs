//! A client's connection to its coordinator, whether that is across NATS or in this process.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use jetmill_bus::{BACKOFF, Bus, BusError};
use jetmill_config::Resources;
use jetmill_protocol::{
    AttemptFilter, AttemptQuery, AttemptStatus, ClusterStatus, JobId, JobPage, JobQuery, JobStatus, MAX_PAGE,
    Request, Response,
};
use jetmill_storage::Store;
use tokio::time::Instant;

use crate::job_prefix::{IDS_SHOWN, JobPrefix};
use crate::{ClientError, Embedded, Result, SizedBySlurm, note};

/// Long enough for a standby to take over, and short enough for someone who forgot to start a coordinator.
const JOIN_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a single request is repeated once the cluster is known to exist.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A shorter wait for the coordinator is not reported.
const WAIT_NOTE_AFTER: Duration = Duration::from_secs(3);

pub struct Session {
    bus: Arc<dyn Bus>,
    store: Store,
    /// What the worker in this process has. `None` on a cluster.
    embedded: Option<Resources>,
    sized_by_slurm: SizedBySlurm,
    /// The id that a cluster's coordinator finds in the store.
    store_id: Option<String>,
}

impl Session {
    pub fn embedded(embedded: Embedded, store: Store) -> Self {
        let Embedded { bus, capacity, sized_by_slurm } = embedded;
        Self { bus, store, embedded: Some(capacity), sized_by_slurm, store_id: None }
    }

    /// Learns the store from the coordinator.
    pub(crate) async fn join(bus: Arc<dyn Bus>) -> Result<Self> {
        let hello = repeat(&*bus, &Request::Hello, JOIN_TIMEOUT).await;
        if let Err(BusError::Unavailable(reason)) = hello {
            return Err(ClientError::Refused(format!(
                "{reason}. Check that `jetmill coordinator` runs with the same --nats and --cluster, and read its log"
            )));
        }
        let Response::Welcome(welcome) = accepted(hello)? else { return Err(unexpected_response()) };
        let (store, store_id) = (Store::at(&welcome.store)?, Some(welcome.store_id));
        Ok(Self { bus, store, embedded: None, sized_by_slurm: SizedBySlurm::default(), store_id })
    }

    /// Refuses to go on unless this process sees the store that its coordinator does.
    pub async fn check_store(&self) -> Result<()> {
        let root = self.store.root();
        let refusal = |problem: String| ClientError::Refused(format!("cannot use the store: {problem}"));
        let found_id = async { if self.store_id.is_some() { self.store.id().await } else { Ok(None) } };
        if root.probe_during(found_id).await.map_err(|error| refusal(error.to_string()))?? != self.store_id {
            let remedy = match root.as_path() {
                Some(_) => "a store on disk must be mounted at the same path everywhere",
                None => "check its endpoint, such as AWS_ENDPOINT_URL",
            };
            return Err(refusal(format!("{root} is not here what it is to the coordinator; {remedy}")));
        }
        Ok(())
    }

    pub fn bus(&self) -> &Arc<dyn Bus> {
        &self.bus
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    pub(crate) fn sized_by_slurm(&self) -> SizedBySlurm {
        self.sized_by_slurm
    }

    pub(crate) fn embedded_capacity(&self) -> Option<Resources> {
        self.embedded
    }

    /// Repeats the request until it is answered, for up to a minute.
    pub async fn ask(&self, request: &Request) -> Result<Response> {
        accepted(repeat(&*self.bus, request, REQUEST_TIMEOUT).await)
    }

    pub async fn status(&self, job: JobId) -> Result<JobStatus> {
        into_status(self.ask(&Request::Status { job }).await?)
    }

    /// Returns once the job has ended.
    pub async fn cancel(&self, job: JobId) -> Result<JobStatus> {
        into_status(self.ask(&Request::Cancel { job }).await?)
    }

    /// For requests about a job that must outlast any restart of the coordinator or of NATS.
    pub(crate) async fn ask_until_answered(&self, request: &Request) -> Result<JobStatus> {
        into_status(accepted(repeat(&*self.bus, request, Duration::MAX).await)?)
    }

    pub async fn jobs(&self, query: JobQuery) -> Result<JobPage> {
        match self.ask(&Request::Jobs(query)).await? {
            Response::Jobs(page) => Ok(page),
            _ => Err(unexpected_response()),
        }
    }

    /// Newest first.
    pub async fn attempts(&self, job: JobId, filter: AttemptFilter) -> Result<Vec<AttemptStatus>> {
        match self.ask(&Request::Attempts(AttemptQuery { job, filter, limit: MAX_PAGE })).await? {
            Response::Attempts(attempts) => Ok(attempts),
            _ => Err(unexpected_response()),
        }
    }

    pub async fn cluster(&self) -> Result<ClusterStatus> {
        match self.ask(&Request::Cluster).await? {
            Response::Cluster(cluster) => Ok(cluster),
            _ => Err(unexpected_response()),
        }
    }

    /// The one job whose id begins with `prefix`.
    pub async fn find(&self, prefix: &str) -> Result<JobId> {
        let prefix = JobPrefix::new(prefix)?;
        if let Some(job) = prefix.whole() {
            return Ok(job);
        }
        let query = JobQuery { id_prefix: prefix.0.clone(), limit: IDS_SHOWN as u32, ..JobQuery::default() };
        let page = self.jobs(query).await?;
        let jobs: Vec<_> = page.jobs.iter().map(|job| job.id).collect();
        let place = if self.is_embedded() { "the embedded store" } else { "this cluster" };
        prefix.choose(&jobs, page.total as usize, place)
    }
}

/// Makes the request until it is answered, or `timeout` has passed.
async fn repeat(
    bus: &dyn Bus,
    request: &Request,
    timeout: Duration,
) -> std::result::Result<Response, BusError> {
    let (started, mut has_noted) = (Instant::now(), false);
    (|| bus.request_unless_busy(request))
        .retry(BACKOFF)
        .when(|error: &BusError| error.is_unavailable() && started.elapsed() < timeout)
        .notify(|error: &BusError, _| {
            if started.elapsed() >= WAIT_NOTE_AFTER && !std::mem::replace(&mut has_noted, true) {
                note!("waiting for the coordinator: {error}");
            }
        })
        .await
}

fn accepted(answer: std::result::Result<Response, BusError>) -> Result<Response> {
    match answer {
        Ok(Response::Refused(reason)) => Err(ClientError::Refused(reason)),
        Ok(response) => Ok(response),
        Err(BusError::Unavailable(reason)) => {
            Err(ClientError::Failed(format!("the coordinator gave no answer: {reason}")))
        }
        Err(BusError::Fatal(reason)) => Err(ClientError::Failed(reason)),
    }
}

fn into_status(response: Response) -> Result<JobStatus> {
    match response {
        Response::Status(status) => Ok(*status),
        _ => Err(unexpected_response()),
    }
}

fn unexpected_response() -> ClientError {
    ClientError::Failed(
        "the coordinator answered another question: is it the same version of jetmill?".into(),
    )
}
