//! What the pages show, as JSON. Routes and fields are added, never changed.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
use jetmill_protocol::{ClusterStatus, JobPage, JobQuery, JobState, JobStatus};
use serde::Deserialize;

use crate::problem::Result;
use crate::source::Source;

const DEFAULT_LIMIT: u32 = 100;

pub fn routes() -> Router<Arc<Source>> {
    Router::new().route("/cluster", get(cluster)).route("/jobs", get(jobs)).route("/jobs/{job}", get(job))
}

#[derive(Deserialize)]
struct JobFilter {
    state: Option<JobState>,
    #[serde(default)]
    search: String,
    #[serde(default)]
    offset: u32,
    limit: Option<u32>,
}

async fn cluster(State(source): State<Arc<Source>>) -> Result<Json<ClusterStatus>> {
    source.cluster().await.map(Json)
}

async fn jobs(State(source): State<Arc<Source>>, Query(filter): Query<JobFilter>) -> Result<Json<JobPage>> {
    let JobFilter { state, search, offset, limit } = filter;
    let limit = limit.unwrap_or(DEFAULT_LIMIT);
    source.jobs(JobQuery { state, search, offset, limit, ..JobQuery::default() }).await.map(Json)
}

async fn job(State(source): State<Arc<Source>>, Path(job): Path<String>) -> Result<Json<JobStatus>> {
    source.status(source.resolve(&job).await?).await.map(Json)
}
