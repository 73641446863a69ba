//! Attempts while they run: starting them, adopting them, and giving them up.

use std::time::Duration;

use jetmill_history::Record;
use jetmill_protocol::{
    Assignment, AttemptId, AttemptState, Failure, FailureKind, Progress, TaskId, Ticket, WorkerId,
};

use super::context::Context;
use super::job::Job;
use super::live_attempt::LiveAttempt;

/// A worker that has missed its heartbeats for this long is more likely gone than late.
const SILENCE: Duration = Duration::from_secs(3);

impl Job {
    /// Takes the journal's word for what is running, until the workers say otherwise or stay silent.
    pub fn inherit_attempts(&mut self, cx: &mut Context) {
        let running =
            self.history.attempts.iter().filter(|(_, attempt)| attempt.state == AttemptState::Running);
        for attempt in running.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.track(self.ticket(attempt), 0, cx);
        }
    }

    fn ticket(&self, attempt: AttemptId) -> Ticket {
        let basis = self.history.step(attempt.task.step).basis(attempt.task.kind);
        Ticket { job: self.id(), attempt, basis: basis.unwrap_or_default() }
    }

    pub fn assign(&mut self, task: TaskId, worker: &WorkerId, sequence: u64, cx: &mut Context) -> Assignment {
        let number = self.history.attempts_of(task).count() as u32;
        let ticket = self.ticket(AttemptId { task, epoch: self.history.epoch, number });
        let backup = self.history.running_attempts_of(task).next().is_some();
        self.record(Record::Started { attempt: ticket.attempt, worker: worker.clone(), backup }, cx);
        self.track(ticket, sequence, cx);
        Assignment { ticket, work: self.work(task), needs: self.needs(task.step) }
    }

    /// Takes a worker's word that it is running an attempt. Returns whether the attempt may go on.
    pub fn hear_of(
        &mut self,
        (ticket, progress): (Ticket, Progress),
        worker: &WorkerId,
        sequence: u64,
        cx: &mut Context,
    ) -> bool {
        if !self.live_attempts.contains_key(&ticket.attempt) {
            let is_reported = self.history.attempts.get(&ticket.attempt).is_some_and(|known| known.reported);
            if is_reported || self.is_from_successor(ticket) {
                return true;
            }
            if self.has_ended() || !self.history.wants(ticket) {
                return false;
            }
            self.record(
                Record::Started { attempt: ticket.attempt, worker: worker.clone(), backup: false },
                cx,
            );
            self.track(ticket, sequence, cx);
            self.dequeue(ticket.attempt.task);
        }
        if let Some(live) = self.live_attempts.get_mut(&ticket.attempt) {
            let fraction = if progress.fraction.is_nan() { 0.0 } else { progress.fraction.clamp(0.0, 1.0) };
            if fraction > live.progress.fraction {
                live.advanced_at = cx.now;
            }
            live.progress = Progress { fraction, ..progress };
        }
        !self.has_ended()
    }

    /// Whether a later coordinator started the attempt. If so, this one's next write will be fenced.
    pub fn is_from_successor(&self, ticket: Ticket) -> bool {
        ticket.attempt.epoch > self.history.epoch
    }

    fn track(&mut self, ticket: Ticket, sequence: u64, cx: &mut Context) {
        let (worker, needs) =
            (&self.history.attempts[&ticket.attempt].worker, self.needs(ticket.attempt.task.step));
        cx.workers.expect(worker, &self.history.spec.pool, cx.now);
        cx.workers.update(worker, |worker| {
            worker.attempts.insert((ticket.job, ticket.attempt));
            worker.used = worker.used.plus(needs);
        });
        let live = LiveAttempt { ticket, sequence, progress: Progress::default(), advanced_at: cx.now };
        self.live_attempts.insert(ticket.attempt, live);
    }

    pub fn release(&mut self, attempt: AttemptId, cx: &mut Context) -> Option<LiveAttempt> {
        let live = self.live_attempts.remove(&attempt)?;
        cx.workers.update(&self.history.attempts[&attempt].worker, |worker| {
            worker.attempts.remove(&(self.id(), attempt));
            worker.used = worker.used.minus(self.needs(attempt.task.step));
        });
        Some(live)
    }

    pub fn abandon(&mut self, attempt: AttemptId, mut failure: Failure, cx: &mut Context) {
        let Some(live) = self.release(attempt, cx) else { return };
        failure.input = Some(live.progress.input).filter(|input| !input.is_empty());
        let was_lost = failure.kind == FailureKind::Lost;
        let worker = cx.workers.get(&self.history.attempts[&attempt].worker);
        let is_worker_silent = worker.is_some_and(|worker| cx.now.since(worker.last_heard) >= SILENCE);
        let (failure, usage) = (Box::new(failure), live.progress.usage);
        self.record(Record::Abandoned { attempt, failure, usage, is_worker_silent }, cx);
        if was_lost {
            self.limit_losses(attempt, cx);
        }
        self.requeue(attempt.task);
    }

    pub fn abandon_all(&mut self, failure: Failure, cx: &mut Context) {
        while let Some((&attempt, _)) = self.live_attempts.first_key_value() {
            self.abandon(attempt, failure.clone(), cx);
        }
    }

    /// Gives up the attempts that read data which has since been replaced.
    pub fn abandon_outdated(&mut self, cx: &mut Context) {
        let outdated = self.live_attempts.values().filter(|live| !self.history.wants(live.ticket));
        for attempt in outdated.map(|live| live.ticket.attempt).collect::<Vec<_>>() {
            self.abandon(attempt, Failure::new(FailureKind::Stopped, "its input was made again"), cx);
        }
    }
}
