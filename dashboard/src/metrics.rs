//! Prometheus metrics, made afresh from the leader's view at each scrape.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use jetmill_config::DEFAULT_POOL;
use jetmill_protocol::{ClusterStatus, PoolStatus};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::problem::Result;
use crate::source::Source;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A browser shows this type, and would download the other.
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

type Label = [(&'static str, String); 1];

/// With no leader the scrape fails, so that an autoscaler never takes ignorance for an empty backlog.
pub async fn scrape(State(source): State<Arc<Source>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    let mut text = String::new();
    encode(&mut text, &registry(&source.cluster().await?)).expect("writing to a string cannot fail");
    let accepted = headers.get(header::ACCEPT).and_then(|types| types.to_str().ok()).unwrap_or_default();
    let media_type = if accepted.contains("text/html") { PLAIN_TEXT } else { OPEN_METRICS };
    Ok(([(header::CONTENT_TYPE, media_type), (header::VARY, "accept")], text))
}

fn registry(cluster: &ClusterStatus) -> Registry {
    let mut registry = Registry::with_prefix("jetmill");

    let mut by_pool = |name, help, value: fn(&PoolStatus) -> u32| {
        // An autoscaler takes a missing series for an error, so the default pool always has one.
        let pools = cluster.pools.iter().map(|pool| (pool.name.as_str(), value(pool)));
        registry.register(name, help, gauges("pool", [(DEFAULT_POOL, 0)].into_iter().chain(pools)));
    };
    by_pool("backlog_tasks", "Tasks that could start now, given a slot", |pool| pool.backlog);
    by_pool("running_attempts", "Attempts running now", |pool| pool.running);
    by_pool("demand_tasks", "The backlog plus the running attempts", |pool| pool.backlog + pool.running);
    by_pool("workers", "Workers in the pool", |pool| pool.workers);
    by_pool("slots", "Slots on the pool's workers", |pool| pool.slots);

    let jobs = [("pending", cluster.pending_jobs), ("running", cluster.running_jobs)];
    registry.register("jobs", "Jobs that have not ended", gauges("state", jobs));

    let totals = cluster.totals;
    registry.register(
        "attempts_started",
        "Attempts started under this leader",
        counter(totals.attempts_started),
    );
    let attempts = [
        ("succeeded", totals.attempts_succeeded),
        ("failed", totals.attempts_failed),
        ("lost", totals.attempts_lost),
    ];
    registry.register("attempts_ended", "Attempts ended under this leader", counters(attempts));
    let jobs = [
        ("succeeded", totals.jobs_succeeded),
        ("failed", totals.jobs_failed),
        ("cancelled", totals.jobs_cancelled),
    ];
    registry.register("jobs_ended", "Jobs ended under this leader", counters(jobs));
    registry.register(
        "workers_lost",
        "Workers that went silent under this leader",
        counter(totals.workers_lost),
    );
    registry
}

fn gauges<'a>(label: &'static str, values: impl IntoIterator<Item = (&'a str, u32)>) -> Family<Label, Gauge> {
    let family = Family::<Label, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.to_owned())]).set(value.into());
    }
    family
}

fn counter(value: u64) -> Counter {
    let counter = Counter::default();
    counter.inc_by(value);
    counter
}

fn counters(by_state: [(&str, u64); 3]) -> Family<Label, Counter> {
    let family = Family::<Label, Counter>::default();
    for (state, value) in by_state {
        family.get_or_create(&[("state", state.to_owned())]).inc_by(value);
    }
    family
}
