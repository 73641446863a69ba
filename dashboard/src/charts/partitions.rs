//! The sizes of one step's partitions, as its reduces report them, finished or running.

use std::collections::BTreeMap;

use jetmill_config::{Size, StepIndex};
use jetmill_protocol::{AttemptState, AttemptStatus, HotKey, TaskId, TaskKind};

/// With more partitions, a column stands for several and shows the largest, so that skew is never averaged away.
const MAX_COLUMNS: u32 = 120;

pub struct Partitions<'a> {
    pub step: StepIndex,
    pub count: u32,
    pub measured: u32,
    pub per_column: u32,
    pub columns: Vec<Partition<'a>>,
    pub largest: Partition<'a>,
    pub median: Size,
}

#[derive(Clone, Copy)]
pub struct Partition<'a> {
    pub index: u32,
    pub size: Size,
    pub attempt: &'a AttemptStatus,
    pub hot_keys: &'a [HotKey],
}

impl<'a> Partitions<'a> {
    /// One for each step that has measured a partition. `count` gives a step's number of partitions.
    pub fn of_steps(attempts: &'a [AttemptStatus], count: impl Fn(StepIndex) -> u32) -> Vec<Self> {
        let mut steps = BTreeMap::<_, BTreeMap<_, _>>::new();
        for attempt in attempts.iter().filter(|attempt| attempt.id.task.kind == TaskKind::Reduce) {
            let TaskId { step, index, .. } = attempt.id.task;
            let partition = |bytes, hot_keys| Partition { index, size: Size(bytes), attempt, hot_keys };
            if let (AttemptState::Succeeded, Some(profile)) = (attempt.state, &attempt.profile) {
                steps
                    .entry(step)
                    .or_default()
                    .insert(index, partition(profile.input_bytes, &profile.hot_keys[..]));
            } else if let Some(bytes) =
                attempt.progress.as_ref().and_then(|progress| progress.partition_bytes)
            {
                steps.entry(step).or_default().entry(index).or_insert(partition(bytes, &[]));
            }
        }
        let chart = |(step, partitions): (_, BTreeMap<_, _>)| {
            Self::new(step, count(step), partitions.into_values().collect())
        };
        steps.into_iter().filter_map(chart).collect()
    }

    fn new(step: StepIndex, count: u32, mut partitions: Vec<Partition<'a>>) -> Option<Self> {
        let count = count.max(partitions.last()?.index + 1);
        let per_column = count.div_ceil(MAX_COLUMNS);
        let columns = partitions
            .chunk_by(|a, b| a.index / per_column == b.index / per_column)
            .filter_map(|column| column.iter().max_by_key(|partition| partition.size).copied())
            .collect();
        partitions.sort_by_key(|partition| partition.size);
        let (largest, median) = (*partitions.last()?, partitions[(partitions.len() - 1) / 2].size);
        Some(Self { step, count, measured: partitions.len() as u32, per_column, columns, largest, median })
    }

    /// Of one column with its gap.
    fn pitch(&self) -> f32 {
        100.0 / self.count.div_ceil(self.per_column) as f32
    }

    pub fn x(&self, partition: &Partition) -> f32 {
        (partition.index / self.per_column) as f32 * self.pitch()
    }

    pub fn width(&self) -> f32 {
        self.pitch() * 0.84
    }

    /// From the top. Even an empty partition leaves a sliver, which tells it from one not yet measured.
    pub fn y(&self, size: &Size) -> f32 {
        (100.0 - size.0 as f32 / self.largest.size.0.max(1) as f32 * 100.0).min(98.0)
    }

    /// How many times the median the largest partition is, if that is enough to matter.
    pub fn skew(&self) -> Option<f64> {
        Some(self.largest.size.0 as f64 / self.median.0 as f64)
            .filter(|ratio| ratio.is_finite() && *ratio >= 2.0)
    }
}

#[cfg(test)]
mod tests {
    use jetmill_protocol::Profile;

    use super::*;
    use crate::attempts::tests::succeeded;

    #[test]
    fn one_large_partition_among_very_many_stays_visible() {
        let reduce = |index| AttemptStatus {
            profile: Some(Profile {
                input_bytes: if index == 7_777 { 900 } else { 100 },
                ..Profile::default()
            }),
            ..succeeded(TaskKind::Reduce, index, "a", 0..1)
        };
        let attempts: Vec<_> = (0..12_000).map(reduce).collect();

        let chart = Partitions::of_steps(&attempts, |_| 24_000).remove(0);
        assert_eq!((chart.measured, chart.per_column, chart.columns.len()), (12_000, 200, 60));
        assert_eq!((chart.median, chart.skew()), (Size(100), Some(9.0)));
        assert_eq!(chart.columns[38].index, 7_777);
    }
}
