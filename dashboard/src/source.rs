//! Where the facts come from: the leading coordinator for what is live, and the store for history.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use jetmill_bus::Bus;
use jetmill_protocol::{ClusterStatus, JobId, JobPage, JobQuery, JobStatus, Request, Response};
use jetmill_storage::Store;

use crate::problem::{Problem, Result};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Source {
    bus: Arc<dyn Bus>,
}

impl Source {
    pub fn new(bus: Arc<dyn Bus>, _store: Store) -> Self {
        Self { bus }
    }

    pub async fn ask(&self, request: Request) -> Result<Response> {
        match tokio::time::timeout(PATIENCE, self.bus.request(&request)).await {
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
            _ => Err(misunderstood()),
        }
    }

    pub async fn jobs(&self, query: JobQuery) -> Result<JobPage> {
        match self.ask(Request::Jobs(query)).await? {
            Response::Jobs(page) => Ok(page),
            _ => Err(misunderstood()),
        }
    }

    /// Takes a job's id, or a unique prefix of it.
    pub async fn resolve(&self, prefix: &str) -> Result<JobId> {
        if let Ok(job) = prefix.parse() {
            return Ok(job);
        }
        let page =
            self.jobs(JobQuery { id_prefix: prefix.to_owned(), limit: 2, ..JobQuery::default() }).await?;
        match page.jobs.as_slice() {
            [] => Err(Problem::not_found(format!("No job's id starts with {prefix}."))),
            [job] => Ok(job.id),
            _ => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!("The ids of {} jobs start with {prefix}. Give more of it.", page.total),
            )),
        }
    }

    pub async fn status(&self, job: JobId) -> Result<JobStatus> {
        match self.ask(Request::Status { job }).await? {
            Response::Status(status) => Ok(*status),
            _ => Err(misunderstood()),
        }
    }
}

fn misunderstood() -> Problem {
    Problem::new(
        StatusCode::BAD_GATEWAY,
        "The coordinator answered another question. Is it the same version?",
    )
}
