//! One step's tasks, their winners, and which results depend on which.
//!
//! Each stage has a *basis*, a hash of the data that its tasks read. An attempt carries the basis that it
//! started on and can win only while that stands. So a map that runs again and writes the same records
//! disturbs nothing, and one that writes others makes everything after it run again.

use std::ops::Range;
use std::time::Duration;

use jetmill_protocol::{
    AttemptId, AttemptState, Product, ShuffleSource, StagedFile, Success, TaskCounts, TaskId, TaskKind,
    Timestamp,
};

use super::AttemptHistory;
use super::counters::{Contribution, CounterTotals};
use super::memory_advice::MemoryEvidence;

/// The earliest thing that a step has yet to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Run(TaskKind),
    Arrange,
    Commit,
    Committed,
}

pub struct Step {
    stages: [Stage; 4],
    shuffle: Option<Shuffle>,
    pub totals: CounterTotals,
    pub(super) memory: MemoryEvidence,
    /// Some product has gone missing, so others may have too.
    pub has_lost_data: bool,
    pub started_at: Option<Timestamp>,
    pub committed_at: Option<Timestamp>,
}

#[derive(Clone, Copy)]
struct Shuffle {
    digest: u64,
    maps_per_merge: Option<u32>,
}

#[derive(Default)]
pub struct Stage {
    pub tasks: Vec<Task>,
    /// With `total` and `progress` left at zero.
    pub counts: TaskCounts,
    /// The time taken by the winners that did their work, and their number.
    worked: (Duration, u32),
}

#[derive(Default)]
pub struct Task {
    pub winner: Option<Box<Winner>>,
    pub failures: u32,
    /// Attempts that vanished with their worker, and products that vanished from the store.
    pub losses: u32,
}

pub struct Winner {
    pub attempt: AttemptId,
    product: Product,
    counters: Contribution,
}

impl Step {
    pub(super) fn new() -> Self {
        let mut stages = <[Stage; 4]>::default();
        stages[TaskKind::Prepare as usize].tasks.push(Task::default());
        let (totals, memory) = Default::default();
        Self {
            stages,
            shuffle: None,
            totals,
            memory,
            has_lost_data: false,
            started_at: None,
            committed_at: None,
        }
    }

    pub fn stage(&self, kind: TaskKind) -> &Stage {
        &self.stages[kind as usize]
    }

    pub(super) fn stage_mut(&mut self, kind: TaskKind) -> &mut Stage {
        &mut self.stages[kind as usize]
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.stage(id.kind).tasks.get(id.index as usize)
    }

    pub(super) fn task_mut(&mut self, id: TaskId) -> Option<&mut Task> {
        self.stage_mut(id.kind).tasks.get_mut(id.index as usize)
    }

    pub fn phase(&self) -> Phase {
        let unfinished = TaskKind::ALL.into_iter().find(|&kind| !self.stage(kind).is_done());
        match unfinished {
            _ if self.committed_at.is_some() => Phase::Committed,
            Some(TaskKind::Reduce) if self.shuffle.is_none() => Phase::Arrange,
            Some(kind) => Phase::Run(kind),
            None => Phase::Commit,
        }
    }

    /// Whether its loop ended before its round.
    pub(super) fn is_skipped(&self) -> bool {
        self.started_at.is_none() && self.committed_at.is_some()
    }

    /// The prepare attempt that won.
    pub fn plan(&self) -> Option<AttemptId> {
        self.stage(TaskKind::Prepare).winners().next().map(|winner| winner.attempt)
    }

    pub fn basis(&self, kind: TaskKind) -> Option<u64> {
        let plan = || self.plan().map(|plan| mix(plan.epoch.into(), plan.number.into()));
        match kind {
            TaskKind::Prepare => Some(0),
            TaskKind::Map => plan(),
            TaskKind::Merge | TaskKind::Reduce => {
                let shuffle = self.shuffle?;
                Some(mix(mix(plan()?, shuffle.digest), shuffle.maps_per_merge.unwrap_or(0).into()))
            }
        }
    }

    pub fn running(&self) -> u32 {
        self.stages.iter().map(|stage| stage.counts.running).sum()
    }

    /// The stage whose files are the step's output.
    pub fn last_stage(&self) -> TaskKind {
        if self.stage(TaskKind::Reduce).tasks.is_empty() { TaskKind::Map } else { TaskKind::Reduce }
    }

    /// The shuffle objects that a stage reads, if it reads any.
    pub fn sources(&self, kind: TaskKind) -> Option<Vec<ShuffleSource>> {
        let producer = match kind {
            TaskKind::Prepare | TaskKind::Map => return None,
            TaskKind::Reduce if !self.stage(TaskKind::Merge).tasks.is_empty() => TaskKind::Merge,
            TaskKind::Merge | TaskKind::Reduce => TaskKind::Map,
        };
        let source = |winner: &Winner| match winner.product {
            Product::Shuffle { size, digest } => {
                Some(ShuffleSource { attempt: winner.attempt, size, digest })
            }
            _ => None,
        };
        Some(self.stage(producer).winners().filter_map(source).collect())
    }

    /// The maps that a merge task joins.
    pub fn merged_by(&self, merge: u32) -> Range<u32> {
        let width = self.shuffle.and_then(|shuffle| shuffle.maps_per_merge).unwrap_or(0);
        merge * width..((merge + 1) * width).min(self.stage(TaskKind::Map).size())
    }

    pub fn files(&self) -> Vec<(AttemptId, Vec<StagedFile>)> {
        let files = |winner: &Winner| match &winner.product {
            Product::Files(files) => Some((winner.attempt, files.clone())),
            _ => None,
        };
        self.stage(self.last_stage()).winners().filter_map(files).collect()
    }

    pub(super) fn accept(&mut self, attempt: AttemptId, success: &Success, took: Duration) {
        let counters = self.totals.add(&success.counters);
        let stage = self.stage_mut(attempt.task.kind);
        let winner = Winner { attempt, product: success.product.clone(), counters };
        stage.tasks[attempt.task.index as usize].winner = Some(Box::new(winner));
        stage.counts.done += 1;
        if !success.reused {
            stage.worked = (stage.worked.0 + took, stage.worked.1 + 1);
        }

        if let Product::Plan { maps, reducers } = success.product {
            self.reset(TaskKind::Map, maps);
            self.reset(TaskKind::Reduce, reducers);
        } else if attempt.task.kind == TaskKind::Map
            && self.stage(TaskKind::Map).is_done()
            && self.shuffle.is_some_and(|shuffle| shuffle.digest != self.digest())
        {
            self.reset_shuffle();
        }
    }

    pub(super) fn withdraw(&mut self, id: TaskId) {
        self.has_lost_data = true;
        let stage = &mut self.stages[id.kind as usize];
        let task = &mut stage.tasks[id.index as usize];
        task.losses += 1;
        if let Some(winner) = task.winner.take() {
            stage.counts.done -= 1;
            self.totals.subtract(&winner.counters);
        }
        if id.kind == TaskKind::Prepare {
            self.reset(TaskKind::Map, self.stage(TaskKind::Map).size());
            self.reset_shuffle();
        }
    }

    pub(super) fn arrange(&mut self, maps_per_merge: Option<u32>) {
        self.shuffle = Some(Shuffle { digest: self.digest(), maps_per_merge });
        let maps = self.stage(TaskKind::Map).size();
        self.reset(TaskKind::Merge, maps_per_merge.map_or(0, |width| maps.div_ceil(width)));
    }

    pub(super) fn forgive(&mut self) {
        for task in self.stages.iter_mut().flat_map(|stage| &mut stage.tasks) {
            (task.failures, task.losses) = (0, 0);
        }
    }

    fn digest(&self) -> u64 {
        self.stage(TaskKind::Map).winners().fold(0, |sum, winner| match winner.product {
            Product::Shuffle { digest, .. } => mix(sum, digest),
            _ => sum,
        })
    }

    fn reset_shuffle(&mut self) {
        self.shuffle = None;
        self.reset(TaskKind::Merge, 0);
        self.reset(TaskKind::Reduce, self.stage(TaskKind::Reduce).size());
    }

    /// Gives a stage this many tasks, none of them done.
    fn reset(&mut self, kind: TaskKind, tasks: u32) {
        let stage = &mut self.stages[kind as usize];
        for winner in stage.tasks.iter_mut().filter_map(|task| task.winner.take()) {
            self.totals.subtract(&winner.counters);
        }
        stage.tasks.resize_with(tasks as usize, Task::default);
        stage.counts.done = 0;
    }
}

impl Stage {
    pub fn size(&self) -> u32 {
        self.tasks.len() as u32
    }

    pub fn is_done(&self) -> bool {
        self.counts.done == self.size()
    }

    pub fn winners(&self) -> impl Iterator<Item = &Winner> {
        self.tasks.iter().filter_map(|task| task.winner.as_deref())
    }

    pub fn mean_duration(&self) -> Option<Duration> {
        self.worked.0.checked_div(self.worked.1)
    }

    /// Adds an attempt to the counts, or with a `sign` of -1 takes it away.
    pub(super) fn count(&mut self, attempt: &AttemptHistory, sign: i32) {
        let counts = &mut self.counts;
        for (count, applies) in [
            (&mut counts.attempts, !attempt.reused),
            (&mut counts.running, attempt.state == AttemptState::Running),
            (&mut counts.failed, attempt.has_failed()),
            (&mut counts.reused, attempt.reused && attempt.state == AttemptState::Succeeded),
        ] {
            *count = count.strict_add_signed(sign * i32::from(applies));
        }
    }
}

/// An order-dependent hash step. Attempts outlive coordinators, so it must not vary between builds.
fn mix(state: u64, value: u64) -> u64 {
    let product = u128::from(state ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(value)
}
