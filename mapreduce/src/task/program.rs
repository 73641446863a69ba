//! A job's own code, as the four kinds of task see it, and the one place that decides which code that is.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use jetmill_config::StepSpec;
use jetmill_protocol::StagedFile;
use serde_bytes::ByteBuf;

use super::Attempt;
use crate::engine::budget::Budget;
use crate::engine::partition::Grouping;
use crate::engine::sorter::Arrangement;
use crate::engine::{Collect, Sorted};
use crate::input::Split;
use crate::output::Destination;
use crate::{InputFile, Job, Params, Result, command};

/// Builds a Rust job afresh.
pub(crate) type Define<'a> = &'a dyn Fn(&Params) -> Result<Job>;

/// The program for one attempt.
pub(super) fn load(step: &StepSpec, define: Define<'_>, attempt: &Arc<Attempt>) -> Result<Box<dyn Program>> {
    match &step.program {
        jetmill_config::Program::Commands(commands) => command::program(commands, step, attempt),
        _ => define(&attempt.params).map(|job| job.0),
    }
}

pub(crate) struct Shape {
    /// `None` leaves the count to the input's size.
    pub reducers: Option<u32>,
    /// Whether the plan needs boundaries, from [`Program::sample`].
    pub by_range: bool,
}

/// How a job's shuffle records look from outside it.
pub(crate) struct Lens {
    /// The part of a key that the records of one call to the reducer share.
    pub group: Grouping,
    /// A key as text, with its value if one is given.
    pub show: Box<Show>,
}

type Show = dyn Fn(&[u8], Option<&[u8]>) -> Vec<u8>;

pub(crate) trait Program {
    /// How much of the task's memory the engine may take.
    fn budget(&self, task_memory: u64) -> Budget;

    /// Refuses a step that asks for what this job cannot do.
    fn check(&self, _step: &StepSpec) -> Result<()> {
        Ok(())
    }

    /// The job's settings, given the number of reducers that was asked for.
    fn shape(&self, asked: Option<u32>) -> Result<Shape>;

    /// Whether maps are numbered by the size of their splits, and not in input order.
    fn maps_largest_split_first(&self) -> bool {
        false
    }

    /// Cuts a file into ranges that can be read apart.
    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>>;

    /// Maps a sample, passing `found` the part of each key that decides its partition.
    fn sample(&mut self, split: Split<'_>, found: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// How the maps' output is partitioned and combined.
    fn arrangement(&self, partitions: u32, boundaries: &[ByteBuf]) -> Arrangement;

    fn lens(&self) -> Lens;

    /// Maps a split into the shuffle. Buffers left in `kept` are there for the process's next map.
    fn map(&mut self, split: Split<'_>, out: &mut dyn Collect, kept: &mut Option<Box<dyn Any>>)
    -> Result<()>;

    /// Maps a split straight to the output.
    fn map_only(&mut self, split: Split<'_>, destination: Destination) -> Result<Vec<StagedFile>>;

    /// Reduces a partition to the output.
    fn reduce(
        &mut self,
        attempt: &Attempt,
        records: &mut dyn Sorted,
        destination: Destination,
    ) -> Result<Vec<StagedFile>>;
}
