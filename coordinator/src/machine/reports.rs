//! What follows from an attempt's outcome: a winner, a retry, or the end of the job.

use jetmill_config::{MAX_REDUCERS, Program};
use jetmill_history::Record;
use jetmill_protocol::{
    AttemptId, Failure, FailureKind, Finding, JobError, Outcome, Product, Receipt, Remedy, Report, Success,
    TaskId, TaskKind, Usage,
};

use super::context::Context;
use super::job::{Job, Lifecycle};
use super::placement::Placement;

/// How often a task may lose its worker or its output. Beyond that, it is probably the cause.
pub const MAX_LOSSES: u32 = 8;

/// A plan with more maps than this is refused before memory is set aside for them.
const MAX_MAPS: u32 = 10_000_000;

impl Job {
    /// The receipt is good once the records made here are durable.
    pub fn report(&mut self, report: Report, cx: &mut Context) -> Receipt {
        let attempt = report.ticket.attempt;
        let known = self.history.attempts.get(&attempt);
        let is_news = known.is_none_or(|known| !known.reported);
        let is_open = !matches!(self.lifecycle, Lifecycle::Closing | Lifecycle::Closed);
        if is_news && is_open && usize::from(attempt.task.step) < self.history.steps.len() {
            if known.is_none() {
                self.record(Record::Started { attempt, worker: report.worker.clone(), backup: false }, cx);
            }
            self.release(attempt, cx);
            self.judge(report, cx);
        }
        // An attempt that reports too late for the journal could still be adopted after a resume.
        let may_win = is_news && !is_open && self.history.needs_work_area();
        if may_win || self.history.is_winner(attempt) { Receipt::Keep } else { Receipt::Discard }
    }

    fn judge(&mut self, Report { ticket, outcome, logged, usage, .. }: Report, cx: &mut Context) {
        let (attempt, is_wanted) = (ticket.attempt, self.history.wants(ticket));
        let failure = match outcome {
            Outcome::Succeeded(_) if !is_wanted => Failure::new(FailureKind::Stopped, "it finished too late"),
            Outcome::Succeeded(success) if self.is_product_of(attempt.task, &success.product) => {
                return self.win(attempt, success, logged, usage, cx);
            }
            Outcome::Succeeded(_) => Failure::new(FailureKind::Task, "it reported the wrong kind of result"),
            Outcome::Failed(failure) => failure,
        };
        if is_wanted && !self.has_ended() {
            self.retry_or_fail(attempt, failure, logged, usage, cx);
        } else {
            self.record(
                Record::Failed { attempt, failure: Box::new(failure), logged, charged: false, usage },
                cx,
            );
        }
    }

    fn is_product_of(&self, task: TaskId, product: &Product) -> bool {
        let is_last = task.kind == self.history.step(task.step).last_stage();
        match *product {
            Product::Plan { maps, reducers } => {
                task.kind == TaskKind::Prepare && maps <= MAX_MAPS && reducers <= MAX_REDUCERS
            }
            Product::Shuffle { .. } => task.kind != TaskKind::Prepare && !is_last,
            Product::Files(_) => is_last,
        }
    }

    fn win(
        &mut self,
        attempt: AttemptId,
        mut success: Box<Success>,
        logged: bool,
        usage: Option<Usage>,
        cx: &mut Context,
    ) {
        let task = attempt.task;
        if let Product::Plan { maps, reducers } = success.product {
            let parts = u64::from(if reducers == 0 { maps } else { reducers });
            let has_idle_slots = Placement::new(self, task.step, cx).room() >= parts * Finding::NARROW_FACTOR;
            success.profile.findings.retain(|finding| has_idle_slots || finding.kind != Finding::NARROW);
        }
        let shuffle = |job: &Self| job.history.step(task.step).basis(TaskKind::Reduce);
        let shuffle_before = shuffle(self);
        self.record(Record::Won { attempt, success, logged, usage }, cx);
        self.suspects.clear(&self.history.attempts[&attempt].worker);
        self.dequeue(task);
        for rival in self.history.running_attempts_of(task).collect::<Vec<_>>() {
            self.abandon(rival, Failure::new(FailureKind::Stopped, "another attempt finished first"), cx);
        }
        if shuffle(self) != shuffle_before {
            self.abandon_outdated(cx);
        }
    }

    fn retry_or_fail(
        &mut self,
        attempt: AttemptId,
        failure: Failure,
        logged: bool,
        usage: Option<Usage>,
        cx: &mut Context,
    ) {
        let (task, kind, message) = (attempt.task, failure.kind, failure.message.clone());
        let worker = self.history.attempts[&attempt].worker.clone();
        if matches!(kind, FailureKind::Task | FailureKind::Worker | FailureKind::Unsupported) {
            self.suspects.note(&worker, task, cx.now);
        }
        let placement = Placement::new(self, task.step, cx);
        // What one worker lacks, another may have.
        let must_recur =
            failure.remedy == Remedy::FixEnvironment && !placement.has_untried_worker(task, &worker);
        let charged = match kind {
            FailureKind::Task => !placement.is_set_aside(&worker),
            FailureKind::Worker | FailureKind::Unsupported => !placement.has_untried_worker(task, &worker),
            FailureKind::SourceLost { producer } => !self.is_source_of(task, producer),
            FailureKind::Fatal | FailureKind::Refused => true,
            FailureKind::Lost | FailureKind::Stopped => false,
        };
        self.record(Record::Failed { attempt, failure: Box::new(failure), logged, charged, usage }, cx);

        let failures = self.history.failures_of(task);
        // While a rival runs, the task may still succeed.
        let was_last = self.history.running_attempts_of(task).next().is_none();
        match kind {
            FailureKind::SourceLost { producer } if !charged => self.withdraw(producer, message, cx),
            _ if !charged => {}
            FailureKind::Refused | FailureKind::Unsupported => self.refuse(self.blame(attempt, message), cx),
            FailureKind::Fatal => self.fail(self.blame(attempt, message), cx),
            _ if was_last && must_recur => self.fail(self.blame(attempt, message), cx),
            _ if was_last && failures >= self.history.spec.max_attempts => {
                let times = if failures == 1 { "once".into() } else { format!("{failures} times") };
                self.fail(self.blame(attempt, format!("task {task} failed {times}: {message}")), cx);
            }
            _ => {}
        }
        self.requeue(task);
    }

    fn is_source_of(&self, task: TaskId, producer: AttemptId) -> bool {
        (producer.task.step == task.step && producer.task.kind < task.kind)
            && self.history.attempts.get(&producer).is_some_and(|producer| producer.profile.is_some())
    }

    pub fn withdraw(&mut self, attempt: AttemptId, cause: String, cx: &mut Context) {
        if self.history.is_winner(attempt) {
            self.record(Record::Withdrawn { attempt, cause }, cx);
            if attempt.task.kind == TaskKind::Prepare {
                self.abandon_outdated(cx);
            }
            self.limit_losses(attempt, cx);
            self.requeue(attempt.task);
        }
    }

    pub fn limit_losses(&mut self, latest: AttemptId, cx: &mut Context) {
        let task = latest.task;
        if self.history.step(task.step).task(task).is_some_and(|task| task.losses >= MAX_LOSSES) {
            let cause =
                self.history.attempts[&latest].failure.as_ref().map_or("", |failure| &failure.message);
            let message = format!("task {task} was lost {MAX_LOSSES} times, and may be the cause: {cause}");
            self.fail(self.blame(latest, message), cx);
        }
    }

    fn blame(&self, attempt: AttemptId, mut message: String) -> JobError {
        let step = &self.history.spec.steps[usize::from(attempt.task.step)];
        if self.history.spec.own_steps().len() > 1 {
            message = format!("step `{}`: {message}", step.name);
        }
        let failure = self.history.attempts[&attempt].failure.as_ref();
        let (kind, own_remedy) = (failure.map(|it| it.kind), failure.map(|it| it.remedy).unwrap_or_default());
        let has_code = !matches!(step.program, Program::BuiltIn { .. });
        JobError {
            remedy: match (own_remedy, kind) {
                (Remedy::Resume, Some(FailureKind::Fatal)) if has_code => Remedy::UpdateCode,
                (Remedy::Resume, Some(FailureKind::Fatal | FailureKind::Refused)) => Remedy::RunAgain,
                (Remedy::UpdateCode, _) if !has_code => Remedy::RunAgain,
                _ => own_remedy,
            },
            attempt: Some(attempt),
            input: failure.and_then(|failure| failure.input.clone()),
            log_tail: failure.map(|failure| failure.log_tail.clone()).unwrap_or_default(),
            debuggable: matches!(attempt.task.kind, TaskKind::Map | TaskKind::Reduce)
                && step.packs().is_none()
                && matches!(kind, Some(FailureKind::Task | FailureKind::Fatal))
                && own_remedy.may_be_for_a_record(),
            ..JobError::new(message)
        }
    }
}
