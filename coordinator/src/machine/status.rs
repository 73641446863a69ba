//! What only the running coordinator can tell: progress, why a job waits, and the state of the cluster.

use std::collections::BTreeMap;

use jetmill_config::{Resources, StepIndex};
use jetmill_protocol::{
    AttemptQuery, AttemptStatus, ClusterStatus, Finding, JobState, JobStatus, PoolStatus, WorkerCondition,
    WorkerId, WorkerStatus,
};

use super::job::{Job, Lifecycle};
use super::placement::Placement;
use super::queue::TaskQueue;
use super::{Context, Machine};

/// More running attempts than this would not fit in one message beside their workers.
const MAX_LISTED_ATTEMPTS: usize = 8_000;

impl Job {
    pub fn status(&self, cx: &Context) -> JobStatus {
        let progress = self.live_attempts.iter().map(|(&attempt, live)| (attempt, &live.progress));
        let mut status = self.history.status_with(progress, cx.now);
        // Whoever sees the end may use the output at once, so it shows only after the cleaning up.
        if self.has_ended() && self.lifecycle != Lifecycle::Closed {
            (status.state, status.ended_at, status.resumable) = (JobState::Running, None, false);
            status.error = None;
        }
        let waiting: Vec<_> = self.queues.iter().filter(|(_, queue)| queue.backlog() > 0).collect();
        let no_fit = waiting.iter().find_map(|&(&step, _)| self.no_fit(step, cx));
        status.waiting = match &self.stalled {
            Some(cause) => Some(format!("the journal cannot be written: {cause}")),
            None if waiting.is_empty() || !self.live_attempts.is_empty() => None,
            None if self.roll_call.is_some() => {
                Some("a new coordinator is hearing from the workers what they are running".into())
            }
            None => match &cx.queue_error {
                Some(error) => Some(format!("tasks cannot be queued: {error}")),
                None => no_fit.clone().or_else(|| self.shortage(cx)),
            },
        };
        status.findings.extend(no_fit.map(|message| Finding { kind: "no_fit".into(), message }));
        status
    }

    /// Says so if the pool has workers, and all are too small for the step.
    fn no_fit(&self, step: StepIndex, cx: &Context) -> Option<String> {
        let (pool, needs) = (&self.history.spec.pool, self.needs(step));
        if cx.workers.capable(pool, needs).next().is_some() {
            return None;
        }
        let members = cx.workers.pool(pool)?.members().filter_map(|id| cx.workers.get(id));
        let gpus = |has: &Resources| has.gpus.min(needs.gpus);
        let largest =
            members.map(|worker| worker.capacity).max_by_key(|has| (gpus(has), has.memory, has.cpus))?;
        let remedy = match (cx.autoscales(pool), largest.gpus < needs.gpus) {
            (true, true) => "Ask sbatch for more GPUs",
            (true, false) => "Ask sbatch for larger workers, or lower --task-memory or --task-cpus",
            (false, true) => "Start a worker with --gpus",
            (false, false) => "Start a larger worker, or lower --task-memory or --task-cpus",
        };
        Some(format!(
            "no worker in pool `{pool}` fits a task that needs {needs}: the largest has {largest}. {remedy}"
        ))
    }

    fn shortage(&self, cx: &Context) -> Option<String> {
        let name = &self.history.spec.pool;
        if cx.workers.pool(name).is_some_and(|pool| pool.members().next().is_some()) {
            let is_offered = self.queues.values().any(|queue| !queue.offered.is_empty());
            return (!is_offered).then(|| format!("the workers in pool `{name}` are busy with other jobs"));
        }
        let unfit = cx.workers.iter().find_map(|(id, worker)| match &worker.condition {
            WorkerCondition::Unfit(reason) if worker.pool == *name => Some((id, reason)),
            _ => None,
        });
        Some(match unfit {
            Some((id, reason)) => format!("no workers in pool `{name}` can take tasks: {id} says: {reason}"),
            None if cx.autoscales(name) => {
                "Slurm has not started a worker yet. If this lasts, see `squeue` and jetmill's warnings"
                    .into()
            }
            None => format!("no workers in pool `{name}`: start one with `jetmill worker --pool {name}`"),
        })
    }

    pub fn attempts(&self, query: &AttemptQuery) -> Vec<AttemptStatus> {
        let mut page = self.history.attempt_page(query.filter, query.limit);
        for attempt in &mut page {
            attempt.progress = self.live_attempts.get(&attempt.id).map(|live| live.progress.clone());
            attempt.usage = attempt.progress.as_mut().and_then(|it| it.usage.take()).or(attempt.usage);
        }
        page
    }
}

impl Machine {
    pub(super) fn cluster_status(&self) -> ClusterStatus {
        let mut status = ClusterStatus { totals: self.cx.totals, ..ClusterStatus::default() };
        let mut pools = BTreeMap::new();
        let mut set_aside_by = BTreeMap::<&WorkerId, Vec<_>>::new();
        let mut running = 0;
        for job in self.jobs.values() {
            let pool = pool_status(&mut pools, &job.history.spec.pool);
            pool.running += job.live_attempts.len() as u32;
            pool.backlog += job.queues.values().map(TaskQueue::backlog).sum::<usize>() as u32;
            running += job.live_attempts.len();
            match job.history.state() {
                JobState::Pending => status.pending_jobs += 1,
                JobState::Running => status.running_jobs += 1,
                _ => {}
            }
            if let Some(&step) = job.queues.keys().next() {
                for worker in Placement::new(job, step, &self.cx).set_aside() {
                    set_aside_by.entry(worker).or_default().push(job.id());
                }
            }
        }
        for (id, worker) in self.cx.workers.iter() {
            let pool = pool_status(&mut pools, &worker.pool);
            pool.workers += 1;
            pool.slots = pool.slots.saturating_add(worker.capacity.cpus);
            if status.workers.len() < ClusterStatus::MAX_WORKERS {
                status.workers.push(WorkerStatus {
                    id: id.clone(),
                    pool: worker.pool.clone(),
                    condition: worker.condition.clone(),
                    capacity: worker.capacity,
                    used: worker.used,
                    memory_used: worker.memory_used,
                    version: worker.version.clone(),
                    last_heartbeat: worker.last_heard,
                    attempts: worker
                        .attempts
                        .iter()
                        .copied()
                        .filter(|_| running <= MAX_LISTED_ATTEMPTS)
                        .collect(),
                    set_aside_by: set_aside_by.remove(id).unwrap_or_default(),
                });
            }
        }
        ClusterStatus {
            pools: pools.into_values().collect(),
            queue_error: self.cx.queue_error.clone(),
            autoscaled_pool: self.cx.autoscaled_pool.clone(),
            lost_workers: self.lost_workers.to_vec(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
            ..status
        }
    }
}

fn pool_status<'a, 'b>(pools: &'b mut BTreeMap<&'a str, PoolStatus>, name: &'a str) -> &'b mut PoolStatus {
    let empty = || PoolStatus { name: name.to_owned(), workers: 0, slots: 0, running: 0, backlog: 0 };
    pools.entry(name).or_insert_with(empty)
}
