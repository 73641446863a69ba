//! Keeping the coordinator's picture of each worker true, by what it says and by its silence.

use std::collections::BTreeSet;

use jetmill_protocol::{
    AttemptId, Failure, FailureKind, Heartbeat, JobId, LostWorker, Ticket, WorkerCondition, WorkerId,
};

use super::Machine;
use super::job::Job;

impl Machine {
    /// Returns the attempts that the worker should stop, and the idle processes that it should end.
    pub(super) fn heartbeat(&mut self, beat: Heartbeat) -> Vec<Ticket> {
        let Heartbeat {
            worker: id,
            pool,
            capacity,
            condition,
            sequence,
            attempts,
            idle,
            memory_used,
            version,
        } = beat;
        self.lost_workers.remove(&id);
        if condition == WorkerCondition::Gone {
            self.forget(&id, Failure::new(FailureKind::Stopped, format!("worker {id} left")));
            return Vec::new();
        }
        if self.cx.workers.get(&id).is_some_and(|worker| sequence < worker.sequence) {
            return Vec::new();
        }
        let (now, listed) = (self.cx.now, attempts.iter().map(|(ticket, _)| (ticket.job, ticket.attempt)));
        let (listed, mut unlisted): (BTreeSet<_>, Vec<_>) = (listed.collect(), Vec::new());
        self.cx.workers.expect(&id, &pool, now);
        self.cx.workers.update(&id, |worker| {
            (worker.pool, worker.capacity, worker.condition) = (pool, capacity, condition);
            (worker.sequence, worker.last_heard) = (sequence, now);
            (worker.memory_used, worker.version) = (memory_used, version);
            unlisted.extend(worker.attempts.difference(&listed));
        });
        for (job, attempt) in unlisted {
            if self.jobs[&job].live_attempts[&attempt].sequence < sequence {
                self.abandon(
                    job,
                    attempt,
                    Failure::new(FailureKind::Stopped, "its worker never received it"),
                );
            }
        }

        let mut stop = Vec::new();
        for (ticket, progress) in attempts {
            let may_go_on = match self.jobs.get_mut(&ticket.job) {
                Some(job) => job.hear_of((ticket, progress), &id, sequence, &mut self.cx),
                None => self.may_yet_load(ticket.job),
            };
            stop.extend((!may_go_on).then_some(ticket));
        }
        stop.extend(idle.into_iter().filter(|&last| !self.has_more_work_after(last)));
        stop
    }

    /// Whether the process that ran this attempt could be given another.
    fn has_more_work_after(&self, Ticket { job, attempt, .. }: Ticket) -> bool {
        let is_open =
            |job: &Job| job.history.epoch == attempt.epoch && job.queues.contains_key(&attempt.task.step);
        self.jobs.get(&job).is_some_and(is_open)
    }

    pub(super) fn forget_silent_workers(&mut self) {
        let (now, timeout) = (self.cx.now, self.cx.timing.worker_timeout);
        let silent = self
            .cx
            .workers
            .iter()
            .filter(|(_, worker)| now.since(worker.last_heard.max(self.listening_since)) >= timeout);
        let lost = silent.map(|(id, worker)| LostWorker {
            id: id.clone(),
            pool: worker.pool.clone(),
            lost_at: now,
            attempts: worker.attempts.len() as u32,
        });
        for lost in lost.collect::<Vec<_>>() {
            self.forget(&lost.id, Failure::new(FailureKind::Lost, format!("worker {} went silent", lost.id)));
            self.cx.totals.workers_lost += 1;
            self.lost_workers.add(lost);
        }
    }

    fn forget(&mut self, id: &WorkerId, failure: Failure) {
        for (job, attempt) in self.cx.workers.remove(id).into_iter().flat_map(|worker| worker.attempts) {
            self.abandon(job, attempt, failure.clone());
        }
    }

    fn abandon(&mut self, job: JobId, attempt: AttemptId, failure: Failure) {
        if let Some(job) = self.jobs.get_mut(&job) {
            job.abandon(attempt, failure, &mut self.cx);
        }
    }
}
