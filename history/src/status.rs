//! A job's history, as people are told it.

use jetmill_config::{StepIndex, StepSpec};
use jetmill_protocol::{
    AttemptFilter, AttemptId, AttemptState, AttemptStatus, Counters, Finding, JobError, JobState, JobStatus,
    MAX_PAGE, Progress, StepStatus, TaskCounts, TaskKind, Timestamp,
};

use super::findings::{Partition, skew_so_far};
use super::{AttemptHistory, JobHistory, Step};
use crate::record::Ending;

/// The text that a page of attempts may hold, which leaves it well inside one NATS message.
const PAGE_TEXT_BYTES: usize = 400 << 10;

const COUNTED_BEFORE_PACKING: [&str; 4] =
    ["input_bytes", "map_input_records", "map_output_records", "output_records"];

impl JobHistory {
    pub fn status(&self) -> JobStatus {
        self.status_with(std::iter::empty(), self.last_record_at)
    }

    /// The status, given how far each running attempt has come by `now`.
    pub fn status_with<'a>(
        &self,
        running: impl Iterator<Item = (AttemptId, &'a Progress)> + Clone,
        now: Timestamp,
    ) -> JobStatus {
        let mut findings = self.findings.all();
        findings.extend(
            (0..self.steps.len()).filter_map(|step| self.early_skew(step as StepIndex, running.clone())),
        );

        let mut partly_done = vec![[0.0; 4]; self.steps.len()];
        let mut progress = running.clone().map(|(attempt, progress)| (attempt, progress.fraction)).peekable();
        while let Some((attempt, mut fraction)) = progress.next() {
            while let Some((_, rival)) = progress.next_if(|(other, _)| other.task == attempt.task) {
                fraction = fraction.max(rival);
            }
            partly_done[usize::from(attempt.task.step)][attempt.task.kind as usize] += fraction;
        }
        let mut steps: Vec<_> = (self.spec.steps.iter().zip(&self.steps).zip(partly_done))
            .map(|((spec, step), partly_done)| self.step_status(spec, step, partly_done))
            .collect();
        for (round, number) in self.spec.loops.iter().flat_map(|repeat| repeat.rounds.iter().zip(1..)) {
            round.iter().for_each(|&step| steps[usize::from(step)].round = Some(number));
        }
        let own_steps = self.spec.own_steps().len();
        for (pack, index) in steps.split_off(own_steps).into_iter().zip(own_steps as StepIndex..) {
            if let Some(step) = steps.get_mut(usize::from(self.spec.owner_of(index))) {
                self.show_as_last_stage(step, pack, index);
            }
        }
        let mut counters = Counters::default();
        steps.iter().for_each(|step| counters.add_all(&step.counters));

        let mut status = JobStatus {
            id: self.id,
            name: self.spec.name.clone(),
            pool: self.spec.pool.clone(),
            state: self.state(),
            submitted_at: self.submitted_at,
            ended_at: self.ending.as_ref().map(|(at, _)| *at),
            waiting: None,
            error: match &self.ending {
                Some((_, Ending::Failed(error))) => Some((**error).clone()),
                _ => None,
            },
            resumable: self.ending.is_some() && self.needs_work_area(),
            interrupted: matches!(&self.ending, Some((_, Ending::Failed(it))) if it.message == JobError::INTERRUPTED),
            mixed: false,
            maps: sum(steps.iter().map(|step| step.maps)),
            reduces: sum(steps.iter().map(|step| step.reduces)),
            counters,
            findings,
            steps,
            submitter: self.spec.submitter.clone(),
            graph: Vec::new(),
            task_memory: None,
            usage: None,
            suggested_task_memory: None,
            throughput: self.throughput_with(running.clone(), now),
            lost_workers: self.lost_workers.to_vec(),
        };
        self.add_graph(&mut status, running);
        self.note_old_code(&mut status);
        status
    }

    /// People see a pack step as a stage of the step that they wrote, which lasts until its output is published.
    fn show_as_last_stage(&self, step: &mut StepStatus, pack: StepStatus, index: StepIndex) {
        if step.state == JobState::Succeeded {
            (step.state, step.ended_at) = self.state_since_start(self.step(index));
        }
        (step.output, step.packs, step.pack_step) = (pack.output, pack.maps, Some(index));
        // What was staged is no output, and reading it again is no input.
        let own = step.counters.iter().filter(|&(group, name, _)| (group, name) != Counters::OUTPUT_BYTES);
        let packed = pack.counters.iter().filter(|(_, name, _)| !COUNTED_BEFORE_PACKING.contains(name));
        let mut counters = Counters::default();
        own.chain(packed).for_each(|(group, name, amount)| counters.add(group, name, amount));
        step.counters = counters;
    }

    /// The state of a step that has started, and when it ended.
    fn state_since_start(&self, step: &Step) -> (JobState, Option<Timestamp>) {
        match step.committed_at {
            Some(at) => (JobState::Succeeded, Some(at)),
            None => (self.state(), self.ending.as_ref().map(|(at, _)| *at)),
        }
    }

    /// A hot partition is what keeps its step from committing, so the finding cannot wait for that.
    fn early_skew<'a>(
        &self,
        index: StepIndex,
        running: impl Iterator<Item = (AttemptId, &'a Progress)>,
    ) -> Option<Finding> {
        let (step, reduces) = (self.step(index), self.step(index).stage(TaskKind::Reduce));
        if step.committed_at.is_some() || reduces.counts.attempts == 0 {
            return None;
        }
        let profile = |winner: AttemptId| self.attempts[&winner].profile.as_deref().map(Partition::from);
        let mut partitions: Vec<_> =
            reduces.tasks.iter().map(|task| profile(task.winner.as_ref()?.attempt)).collect();
        for (attempt, progress) in running.filter(|(attempt, _)| attempt.task.step == index) {
            if let Some(bytes) = progress.partition_bytes
                && let Some(partition) = partitions.get_mut(attempt.task.index as usize)
            {
                partition.get_or_insert(Partition { bytes, hot_keys: &[] });
            }
        }
        skew_so_far(&self.spec.steps[usize::from(index)].name, &partitions)
    }

    pub fn state(&self) -> JobState {
        match &self.ending {
            None if self.attempts.is_empty() => JobState::Pending,
            None => JobState::Running,
            Some((_, Ending::Succeeded)) => JobState::Succeeded,
            Some((_, Ending::Failed(_))) => JobState::Failed,
            Some((_, Ending::Cancelled)) => JobState::Cancelled,
        }
    }

    fn step_status(&self, spec: &StepSpec, step: &Step, partly_done: [f32; 4]) -> StepStatus {
        let counts = |kind| {
            let (stage, total) = (step.stage(kind), step.stage(kind).size());
            let done = stage.counts.done as f32 + partly_done[kind as usize];
            TaskCounts { total, progress: (done / total.max(1) as f32).min(1.0), ..stage.counts }
        };
        let (state, ended_at) = match (step.started_at, step.committed_at) {
            (None, None) => (JobState::Pending, None),
            _ => self.state_since_start(step),
        };
        StepStatus {
            name: spec.name.clone(),
            state,
            output: spec.output.final_url().to_owned(),
            started_at: step.started_at,
            ended_at,
            maps: counts(TaskKind::Map),
            merges: counts(TaskKind::Merge),
            reduces: counts(TaskKind::Reduce),
            packs: TaskCounts::default(),
            pack_step: None,
            round: None,
            skipped: step.is_skipped(),
            counters: step.totals.counters(),
        }
    }

    /// Every attempt, in the order of their ids.
    pub fn attempts(&self) -> impl Iterator<Item = AttemptStatus> {
        self.attempts.iter().map(|(id, attempt)| attempt.status(*id))
    }

    /// The newest attempts that pass the filter.
    pub fn attempt_page(&self, filter: AttemptFilter, limit: u32) -> Vec<AttemptStatus> {
        let passes = |(id, attempt): &(&AttemptId, &AttemptHistory)| match filter {
            AttemptFilter::All => true,
            AttemptFilter::Running => attempt.state == AttemptState::Running,
            AttemptFilter::Failed => attempt.has_failed(),
            AttemptFilter::Logged => attempt.logged,
            AttemptFilter::Task(task) => id.task == task,
        };
        let mut found: Vec<_> = self.attempts.iter().filter(passes).collect();
        found.sort_by_key(|(_, attempt)| attempt.started_at);
        let mut text = 0;
        let fits = |(_, attempt): &(&AttemptId, &AttemptHistory)| {
            let has_room = text < PAGE_TEXT_BYTES;
            text += attempt.failure.as_ref().map_or(0, |it| it.message.len() + it.log_tail.len());
            text += attempt.profile.as_ref().map_or(0, |it| it.input.len() + it.status.len());
            has_room
        };
        let page = found.into_iter().rev().take(limit.min(MAX_PAGE) as usize).take_while(fits);
        page.map(|(id, attempt)| attempt.status(*id)).collect()
    }
}

fn sum(parts: impl Iterator<Item = TaskCounts>) -> TaskCounts {
    let mut sum = TaskCounts::default();
    for part in parts {
        sum.total += part.total;
        sum.done += part.done;
        sum.running += part.running;
        sum.attempts += part.attempts;
        sum.failed += part.failed;
        sum.reused += part.reused;
        sum.progress += part.progress * part.total as f32;
    }
    TaskCounts { progress: sum.progress / sum.total.max(1) as f32, ..sum }
}
