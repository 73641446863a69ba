//! A job's durable state: its spec, and the sum of its journal's records.
//!
//! A running coordinator changes this state only by applying the records that it writes, so one that
//! replays the journal arrives at the same place.

mod archive;
mod attempt;
mod counters;
mod findings;
mod graph;
mod lost_workers;
mod memory_advice;
mod old_code;
mod record;
mod rounds;
mod status;
mod step;
mod throughput;

use std::collections::BTreeMap;
use std::sync::Arc;

use jetmill_config::{JobSpec, StepIndex};
use jetmill_protocol::{
    AttemptId, AttemptState, Failure, FailureKind, JobId, LostWorker, TaskId, TaskKind, Throughput, Ticket,
    Timestamp, Usage,
};

pub use self::archive::{Archive, Replay};
pub use self::attempt::{AttemptHistory, join_attempts};
use self::findings::Findings;
pub use self::lost_workers::LostWorkers;
pub use self::record::{Batch, Ending, Record};
pub use self::step::{Phase, Step};

pub struct JobHistory {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    /// Zero until a coordinator has taken the job up.
    pub epoch: u32,
    pub submitted_at: Timestamp,
    pub ending: Option<(Timestamp, Ending)>,
    pub expired: bool,
    pub last_record_at: Timestamp,
    pub steps: Vec<Step>,
    pub attempts: BTreeMap<AttemptId, AttemptHistory>,
    findings: Findings,
    /// Of the winners. It starts with the first attempt.
    throughput: Option<Throughput>,
    lost_workers: LostWorkers,
}

impl JobHistory {
    pub fn new(id: JobId, spec: JobSpec) -> Self {
        Self {
            id,
            steps: spec.steps.iter().map(|_| Step::new()).collect(),
            spec: Arc::new(spec),
            epoch: 0,
            submitted_at: Timestamp::default(),
            ending: None,
            expired: false,
            last_record_at: Timestamp::default(),
            attempts: BTreeMap::new(),
            findings: Findings::default(),
            throughput: None,
            lost_workers: LostWorkers::default(),
        }
    }

    pub fn spec(&self) -> &JobSpec {
        &self.spec
    }

    pub fn replay(&mut self, batch: &Batch) {
        for (at, record) in &batch.records {
            self.apply(*at, record);
        }
    }

    pub fn apply(&mut self, at: Timestamp, record: &Record) {
        self.last_record_at = at;
        match record {
            Record::TakenUp { epoch } => {
                if self.epoch == 0 {
                    self.submitted_at = at;
                }
                self.epoch = *epoch;
            }
            Record::Resumed => {
                self.ending = None;
                self.steps.iter_mut().for_each(Step::forgive);
            }
            Record::Started { attempt, worker, backup } => {
                let step = &mut self.steps[usize::from(attempt.task.step)];
                step.started_at.get_or_insert(at);
                if !self.attempts.contains_key(attempt) {
                    let started = AttemptHistory::new(worker.clone(), *backup, at);
                    step.stage_mut(attempt.task.kind).count(&started, 1);
                    self.attempts.insert(*attempt, started);
                }
                self.change(*attempt, AttemptHistory::revive);
                self.throughput.get_or_insert_with(|| Throughput::new(at));
                self.lost_workers.remove(worker);
            }
            Record::Won { attempt, success, logged, usage } => {
                self.change(*attempt, |won| won.succeed(at, success, *logged));
                let took = at.since(self.attempts[attempt].started_at);
                self.step_mut(attempt.task.step).accept(*attempt, success, took);
                self.step_mut(attempt.task.step).memory.add_winner(success, *usage);
                self.lost_workers.remove(&self.attempts[attempt].worker);
                self.measure(*attempt, *usage);
                self.add_to_throughput(*attempt, success, at);
                success.profile.findings.iter().for_each(|finding| self.findings.add(finding));
            }
            Record::Failed { attempt, failure, logged, charged, usage } => {
                self.change(*attempt, |failed| {
                    failed.fail(at, failure);
                    (failed.reported, failed.logged) = (true, *logged);
                });
                self.step_mut(attempt.task.step).memory.add_failure(failure);
                self.lost_workers.remove(&self.attempts[attempt].worker);
                self.measure(*attempt, *usage);
                if *charged && let Some(task) = self.step_mut(attempt.task.step).task_mut(attempt.task) {
                    task.failures += 1;
                }
            }
            Record::Abandoned { attempt, failure, usage, is_worker_silent } => {
                self.change(*attempt, |abandoned| abandoned.fail(at, failure));
                self.measure(*attempt, *usage);
                let task = self.step_mut(attempt.task.step).task_mut(attempt.task);
                if let (Some(task), FailureKind::Lost) = (task, failure.kind) {
                    task.losses += 1;
                }
                if failure.kind == FailureKind::Lost || *is_worker_silent {
                    self.lose_worker_of(*attempt, at);
                }
            }
            Record::Withdrawn { attempt, cause } => {
                self.change(*attempt, |lost| lost.fail(at, &Failure::new(FailureKind::Lost, cause)));
                self.step_mut(attempt.task.step).withdraw(attempt.task);
            }
            Record::Arranged { step, maps_per_merge } => self.step_mut(*step).arrange(*maps_per_merge),
            Record::Committed { step } => {
                self.step_mut(*step).committed_at = Some(at);
                self.look_for_skew(*step);
                self.odd_end_of_loop(*step).inspect(|finding| self.findings.add(finding));
            }
            Record::Skipped { steps } => {
                steps.iter().for_each(|&step| self.step_mut(step).committed_at = Some(at));
            }
            Record::Ended(ending) => self.ending = Some((at, ending.clone())),
            Record::Expired => self.expired = true,
        }
    }

    /// Changes an attempt, and keeps its stage's counts in step.
    fn change(&mut self, id: AttemptId, change: impl FnOnce(&mut AttemptHistory)) {
        let stage = self.steps[usize::from(id.task.step)].stage_mut(id.task.kind);
        let attempt = self.attempts.get_mut(&id).expect("an attempt starts before anything else befalls it");
        stage.count(attempt, -1);
        change(attempt);
        stage.count(attempt, 1);
    }

    fn measure(&mut self, id: AttemptId, usage: Option<Usage>) {
        if let (Some(attempt), Some(usage)) = (self.attempts.get_mut(&id), usage) {
            self.steps[usize::from(id.task.step)].memory.add_usage(attempt.usage.replace(usage), usage);
        }
    }

    fn lose_worker_of(&mut self, attempt: AttemptId, lost_at: Timestamp) {
        let (id, pool) = (self.attempts[&attempt].worker.clone(), self.spec.pool.clone());
        self.lost_workers.add(LostWorker { id, pool, lost_at, attempts: 1 });
    }

    fn look_for_skew(&mut self, step: StepIndex) {
        let reducers = self.step(step).stage(TaskKind::Reduce).winners();
        let profiles: Vec<_> =
            reducers.filter_map(|winner| self.attempts[&winner.attempt].profile.as_deref()).collect();
        if let Some(skew) = findings::skew(&self.spec.steps[usize::from(step)].name, &profiles) {
            self.findings.add(&skew);
        }
    }

    pub fn step(&self, index: StepIndex) -> &Step {
        &self.steps[usize::from(index)]
    }

    fn step_mut(&mut self, index: StepIndex) -> &mut Step {
        &mut self.steps[usize::from(index)]
    }

    /// Whether the attempt would win if it succeeded now. The ticket may come from anywhere.
    pub fn wants(&self, ticket: Ticket) -> bool {
        let task = ticket.attempt.task;
        self.steps.get(usize::from(task.step)).is_some_and(|step| {
            step.basis(task.kind) == Some(ticket.basis)
                && step.task(task).is_some_and(|task| task.winner.is_none())
        })
    }

    pub fn is_winner(&self, attempt: AttemptId) -> bool {
        let task = self.steps.get(usize::from(attempt.task.step)).and_then(|step| step.task(attempt.task));
        task.and_then(|task| task.winner.as_ref()).is_some_and(|winner| winner.attempt == attempt)
    }

    pub fn attempts_of(&self, task: TaskId) -> impl Iterator<Item = (&AttemptId, &AttemptHistory)> {
        let bound = |at| AttemptId { task, epoch: at, number: at };
        self.attempts.range(bound(0)..=bound(u32::MAX))
    }

    pub fn running_attempts_of(&self, task: TaskId) -> impl Iterator<Item = AttemptId> {
        self.attempts_of(task)
            .filter(|(_, attempt)| attempt.state == AttemptState::Running)
            .map(|(id, _)| *id)
    }

    /// Those that count toward the attempt limit.
    pub fn failures_of(&self, task: TaskId) -> u32 {
        self.step(task.step).task(task).map_or(0, |task| task.failures)
    }

    /// Whether nothing is left but to publish.
    pub fn has_finished_all_tasks(&self) -> bool {
        self.steps.iter().all(|step| matches!(step.phase(), Phase::Commit | Phase::Committed))
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.ending, Some((_, Ending::Succeeded)))
    }

    /// Whether the work area may yet be read.
    pub fn needs_work_area(&self) -> bool {
        let refused = matches!(&self.ending, Some((_, Ending::Failed(error))) if error.refused);
        !(self.has_succeeded() || self.expired || refused)
    }
}
