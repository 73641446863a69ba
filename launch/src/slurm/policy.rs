//! Deciding how many workers to ask Slurm for, and which to give back. It does no I/O, and reads no clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jetmill_config::Resources;
use jetmill_protocol::{ClusterStatus, ClusterTotals, WorkerCondition, WorkerStatus};

use super::WorkerJob;

/// If a free worker leaves the backlog alone for this long, the tasks do not fit it, and would fit no other.
const MISFIT_AFTER: Duration = Duration::from_secs(10);
/// In case the cause was another, and has passed, workers are then asked for again after this long.
const MISFIT_RETRY: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug)]
pub struct Limits {
    pub pool: String,
    /// Queued jobs count, and so do workers that are draining.
    pub max_workers: u32,
    pub idle_timeout: Duration,
}

/// A Slurm job that was submitted, and has not been seen to end.
pub(super) struct Job {
    pub has_joined: bool,
    pub is_cancelled: bool,
    /// When its worker last ran a task or, while it is queued, when there last was a backlog.
    needed_at: Instant,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Decision {
    pub submit: u32,
    pub cancel: Vec<String>,
    /// What a worker has, if it has just become clear that the waiting tasks need more.
    pub too_small: Option<Resources>,
}

/// A backlog that a free worker is leaving alone.
struct Stall {
    /// The backlog, and the cluster's totals. Any change in these ends the stall.
    work: (u32, ClusterTotals),
    since: Instant,
    is_misfit: bool,
}

pub(super) struct Policy {
    limits: Limits,
    pub jobs: BTreeMap<String, Job>,
    /// How many workers were lacking at the last look.
    last_shortage: u32,
    last_attempts_started: u64,
    /// How many tasks a busy worker runs at once, as last seen. It depends on the tasks as much as on the worker.
    tasks_per_worker: u32,
    stall: Option<Stall>,
}

impl Policy {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            jobs: BTreeMap::new(),
            last_shortage: 0,
            last_attempts_started: 0,
            tasks_per_worker: 1,
            stall: None,
        }
    }

    pub fn submitted(&mut self, id: String, now: Instant) {
        self.jobs.insert(id, Job { has_joined: false, is_cancelled: false, needed_at: now });
    }

    pub fn decide(&mut self, status: &ClusterStatus, now: Instant) -> Decision {
        let pool = status.pools.iter().find(|pool| pool.name == self.limits.pool);
        let (backlog, running) = pool.map_or((0, 0), |pool| (pool.backlog, pool.running));
        let workers: Vec<_> =
            status.workers.iter().filter(|worker| worker.pool == self.limits.pool).collect();
        // Tasks may be so short that no look ever finds one running.
        let started = std::mem::replace(&mut self.last_attempts_started, status.totals.attempts_started);
        let has_unseen_work = running == 0 && started != self.last_attempts_started;

        for worker in &workers {
            if let Some(job) = WorkerJob::id_of(&worker.id).and_then(|id| self.jobs.get_mut(id)) {
                if !job.has_joined || is_busy(worker) || has_unseen_work {
                    job.needed_at = now;
                }
                job.has_joined = true;
            }
        }
        for job in self.jobs.values_mut().filter(|job| !job.has_joined && backlog > 0) {
            job.needed_at = now;
        }
        let too_small = self.track_stall(&workers, (backlog, status.totals), now);
        // An idle worker may be about to take a task that has only just come.
        let is_unsettled = self.stall.as_ref().is_some_and(|stall| !stall.is_misfit);
        let is_idle =
            |job: &Job| !job.is_cancelled && !is_unsettled && now - job.needed_at > self.limits.idle_timeout;
        let cancel = self.jobs.iter().filter(|(_, job)| is_idle(job)).map(|(id, _)| id.clone()).collect();
        Decision { submit: self.shortage(&workers, backlog, running), cancel, too_small }
    }

    /// Returns the free worker's capacity at the look at which the stall becomes a misfit.
    fn track_stall(
        &mut self,
        workers: &[&WorkerStatus],
        work: (u32, ClusterTotals),
        now: Instant,
    ) -> Option<Resources> {
        let is_free =
            |worker: &&&WorkerStatus| worker.condition == WorkerCondition::Ready && !is_busy(worker);
        let free = workers.iter().find(is_free).filter(|_| work.0 > 0);
        self.stall.take_if(|stall| {
            stall.work != work || now - stall.since > MISFIT_RETRY || (free.is_none() && !stall.is_misfit)
        });
        let capacity = free?.capacity;
        let stall = self.stall.get_or_insert(Stall { work, since: now, is_misfit: false });
        let was_misfit = std::mem::replace(&mut stall.is_misfit, now - stall.since >= MISFIT_AFTER);
        (stall.is_misfit && !was_misfit).then_some(capacity)
    }

    fn shortage(&mut self, workers: &[&WorkerStatus], backlog: u32, running: u32) -> u32 {
        let busy = workers.iter().filter(|worker| is_busy(worker)).count() as u32;
        self.tasks_per_worker = running.checked_div(busy).unwrap_or(self.tasks_per_worker).max(1);
        let queued = self.jobs.values().filter(|job| !job.has_joined && !job.is_cancelled).count() as u32;
        let shortage = if self.stall.is_some() {
            0
        } else {
            backlog.div_ceil(self.tasks_per_worker).saturating_sub(queued)
        };

        // Workers take a moment to fill their slots, so a shortage beside them counts only if the next look finds it too.
        let last_shortage = std::mem::replace(&mut self.last_shortage, shortage);
        let lasting = if workers.is_empty() { shortage } else { shortage.min(last_shortage) };
        lasting.min(self.limits.max_workers.saturating_sub(self.jobs.len() as u32))
    }
}

fn is_busy(worker: &WorkerStatus) -> bool {
    worker.used.cpus > 0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Looks {
        policy: Policy,
        start: Instant,
    }

    impl Looks {
        fn with_jobs(jobs: &[&str]) -> Self {
            let limits = Limits { pool: "p".into(), max_workers: 4, idle_timeout: Duration::from_secs(60) };
            let (mut policy, start) = (Policy::new(limits), Instant::now());
            jobs.iter().for_each(|&id| policy.submitted(id.into(), start));
            Self { policy, start }
        }

        /// `workers` has each one's Slurm job, and how many tasks it is running.
        fn at(&mut self, seconds: u64, backlog: u32, workers: &[(&str, u32)]) -> (u32, Vec<String>) {
            let worker = |&(job, tasks): &(&str, u32)| {
                let (id, used) = (format!("node-a-{job}-0f0f0f"), json!({ "cpus": tasks, "memory": 0 }));
                json!({ "id": id, "pool": "p", "condition": "ready", "capacity": used, "used": used,
                        "last_heartbeat": 0, "attempts": [], "set_aside_by": [] })
            };
            let running: u32 = workers.iter().map(|(_, tasks)| tasks).sum();
            let pool =
                json!({ "name": "p", "workers": 0, "slots": 0, "running": running, "backlog": backlog });
            let status = ClusterStatus {
                workers: serde_json::from_value(workers.iter().map(worker).collect()).unwrap(),
                pools: vec![serde_json::from_value(pool).unwrap()],
                ..ClusterStatus::default()
            };
            let decision = self.policy.decide(&status, self.start + Duration::from_secs(seconds));
            (decision.submit, decision.cancel)
        }
    }

    #[test]
    fn workers_are_asked_for_by_the_backlog_and_up_to_the_limit() {
        assert_eq!(Looks::with_jobs(&[]).at(0, 0, &[]).0, 0);
        assert_eq!(Looks::with_jobs(&[]).at(0, 100, &[]).0, 4);
        assert_eq!(Looks::with_jobs(&["1"]).at(0, 1, &[]).0, 0);
        let mut looks = Looks::with_jobs(&["1"]);
        assert_eq!([0, 1].map(|second| looks.at(second, 9, &[("1", 8)]).0), [0, 2]);
        assert_eq!([2, 3].map(|second| looks.at(second, 900, &[("1", 8)]).0), [2, 3]);
    }

    #[test]
    fn a_backlog_that_fits_no_worker_gets_no_more_until_it_changes() {
        let mut looks = Looks::with_jobs(&["1"]);
        looks.at(0, 0, &[("1", 0)]);
        assert_eq!([61, 62].map(|second| looks.at(second, 9, &[("1", 0)])), [(0, vec![]), (0, vec![])]);
        assert_eq!(looks.at(71, 9, &[("1", 0)]), (0, vec!["1".into()]));
        looks.policy.jobs.clear();
        assert_eq!((looks.at(200, 9, &[]).0, looks.at(201, 10, &[]).0), (0, 4));
    }

    #[test]
    fn idle_workers_and_needless_jobs_are_given_back() {
        let (mut looks, workers) = (Looks::with_jobs(&["1", "2", "3"]), [("1", 1), ("2", 0)]);
        assert_eq!(looks.at(1000, 1, &workers).1, [""; 0]);
        assert_eq!(looks.at(1060, 0, &workers).1, [""; 0]);
        assert_eq!(looks.at(1061, 0, &workers).1, ["2", "3"]);
    }
}
