//! `jobs` and `workers`.

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jetmill_protocol::{JobPage, JobQuery, JobState, MAX_PAGE, WorkerCondition, WorkerStatus};

use crate::report::{counted, elapsed, fraction};
use crate::status_sections::{lost_workers, or_unknown};
use crate::table::Table;
use crate::terminal::{print, print_json};
use crate::{Result, Session, note};

#[derive(Debug, clap::Args)]
pub struct JobsArgs {
    /// Only jobs in this state
    #[arg(long, value_parser = state_parser())]
    state: Option<JobState>,
    /// Only jobs whose name or id contains this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// The most jobs to list, newest first
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print one JSON object, with `jobs` and `total`
    #[arg(long)]
    json: bool,
}

fn state_parser() -> impl TypedValueParser<Value = JobState> {
    let state =
        |name: String| JobState::ALL.into_iter().find(|state| state.name() == name).ok_or("no such state");
    PossibleValuesParser::new(JobState::ALL.map(JobState::name)).try_map(state)
}

impl JobsArgs {
    pub async fn run(&self, session: &Session) -> Result<()> {
        let page = self.fetch(session).await?;
        let JobPage { ref jobs, total } = page;
        if self.json {
            print_json(&page)?;
        } else if jobs.is_empty() {
            note!("no jobs{}", if self.state.is_some() || self.search.is_some() { " match" } else { " yet" });
        } else {
            let mut table =
                Table::new(&["ID", "STATE", "MAPS", "REDUCES", "SUBMITTED", "TIME", "NAME"], &[2, 3, 5]);
            for job in jobs {
                table.row(&[
                    job.id.to_string(),
                    job.label().to_owned(),
                    fraction(job.maps),
                    fraction(job.reduces),
                    humantime::format_rfc3339_seconds(SystemTime::from(job.submitted_at)).to_string(),
                    elapsed(job.submitted_at, job.ended_at),
                    job.name.clone(),
                ]);
            }
            print(&table.lines().join("\n"))?;
        }
        if total > self.limit {
            note!("{} older ones are left out: see them with --limit {total}", total - self.limit);
        }
        Ok(())
    }

    async fn fetch(&self, session: &Session) -> Result<JobPage> {
        let mut jobs = Vec::new();
        loop {
            let offset = jobs.len() as u32;
            let limit = MAX_PAGE.min(self.limit - offset);
            let search = self.search.clone().unwrap_or_default();
            let page = session
                .jobs(JobQuery { state: self.state, search, offset, limit, ..JobQuery::default() })
                .await?;
            let is_last = page.jobs.len() < limit as usize || offset + limit == self.limit;
            jobs.extend(page.jobs);
            if is_last {
                return Ok(JobPage { jobs, total: page.total });
            }
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct WorkersArgs {
    /// Print one JSON object, with `workers`, `lost_workers` and `pools`
    #[arg(long)]
    json: bool,
}

impl WorkersArgs {
    pub async fn run(&self, session: &Session) -> Result<()> {
        let cluster = session.cluster().await?;
        if self.json {
            return print_json(&cluster);
        }
        if session.is_embedded() {
            note!(
                "no workers: only a cluster has them. Name one with --nats or JETMILL_NATS, or start one with `jetmill up`"
            );
        } else if cluster.workers.is_empty() && cluster.autoscaled_pool.is_some() {
            note!("no workers: `jetmill up` asks Slurm for them while tasks wait");
        } else if cluster.workers.is_empty() {
            note!("no workers: start one with `jetmill worker`");
        } else {
            let mut table = Table::new(
                &[
                    "WORKER",
                    "POOL",
                    "SLOTS",
                    "MEMORY RESERVED",
                    "USED",
                    "GPUS",
                    "LAST SEEN",
                    "VERSION",
                    "STATE",
                ],
                &[2, 3, 4, 5, 6],
            );
            for worker in &cluster.workers {
                table.row(&[
                    worker.id.to_string(),
                    worker.pool.clone(),
                    format!("{}/{}", worker.used.cpus, worker.capacity.cpus),
                    format!("{}/{}", worker.used.memory, worker.capacity.memory),
                    or_unknown(worker.memory_used),
                    format!("{}/{}", worker.used.gpus, worker.capacity.gpus),
                    format!("{} ago", elapsed(worker.last_heartbeat, None)),
                    or_unknown(worker.version.as_ref()),
                    state(worker),
                ]);
            }
            print(&table.lines().join("\n"))?;
        }
        if !cluster.lost_workers.is_empty() {
            print(&format!("\n{}", lost_workers(&cluster.lost_workers).join("\n")))?;
        }
        if let Some(error) = &cluster.queue_error {
            note!("tasks cannot be queued: {error}");
        }
        for pool in cluster.pools.iter().filter(|pool| pool.backlog > 0) {
            note!("pool {} has {} waiting for a slot", pool.name, counted(pool.backlog, "task"));
        }
        Ok(())
    }
}

fn state(worker: &WorkerStatus) -> String {
    match &worker.condition {
        WorkerCondition::Ready if worker.set_aside_by.is_empty() => "ready".into(),
        WorkerCondition::Ready => {
            format!("set aside by {}", counted(worker.set_aside_by.len() as u64, "job"))
        }
        WorkerCondition::Draining => "draining".into(),
        WorkerCondition::Unfit(reason) => format!("unfit: {reason}"),
        WorkerCondition::Gone => "gone".into(),
    }
}
