//! Steps whose map and reduce are commands that read and write lines.
//!
//! `map` and `reduce` move records between the engine and a `pipe`, which runs one command. `fields` encodes
//! keys for sorting, `combine` shrinks a map's output, and `native` has the reducers that need no process.

mod aggregate;
mod combine;
mod diagnose;
mod fields;
mod groups;
mod launch;
mod leftovers;
mod lines;
mod map;
mod native;
mod number;
mod part;
mod partition;
mod pipe;
mod reduce;
mod report;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use jetmill_config::StepSpec;
use jetmill_config::command::{CommandSpec, Invocation, NativeReducer, Partitioning, Reducer};
use jetmill_config::format::InputKind;
use jetmill_protocol::StagedFile;
use serde_bytes::ByteBuf;

use self::combine::{CommandCombiner, Pinned, Totals};
use self::launch::{Call, Launcher, Role};
use self::native::Native;
use self::part::Part;
use crate::engine::budget::Budget;
use crate::engine::combine::Combiner;
use crate::engine::partition::{Partitioner, whole_key};
use crate::engine::sort::SortBuffer;
use crate::engine::sorter::Arrangement;
use crate::engine::{Collect, Sorted, hint};
use crate::input::{self, Split};
use crate::output::Destination;
use crate::task::{Attempt, Lens, Program, Shape};
use crate::{Error, InputFile, Result};

/// The program that runs `commands` for one attempt of `step`.
pub(crate) fn program(
    commands: &CommandSpec,
    step: &StepSpec,
    attempt: &Arc<Attempt>,
) -> Result<Box<dyn Program>> {
    hint::prefer_long_turns();
    let own_mappers = step.inputs.iter().map(|input| input.mapper.clone().map(Invocation::Shell));
    let mappers = own_mappers.map(|own| own.or_else(|| commands.map.command.clone())).collect();
    let shipped = step.files.iter().chain(&step.reduce_files).map(|file| file.name.clone()).collect();
    let max_line = Budget::new(step.task.memory.0, false).record;
    let launcher = Launcher::new(Arc::clone(attempt), commands.conduct.clone(), max_line, shipped);
    Ok(Box::new(CommandProgram { spec: commands.clone(), mappers, launcher, pinned: Pinned::default() }))
}

struct CommandProgram {
    spec: CommandSpec,
    /// The mapper of each of the step's inputs.
    mappers: Vec<Option<Invocation>>,
    launcher: Launcher,
    pinned: Pinned,
}

impl Program for CommandProgram {
    fn budget(&self, task_memory: u64) -> Budget {
        let has_table = match &self.spec.map.combiner {
            Some(Reducer::Native(function)) => Totals::suits(*function),
            other => other.is_some(),
        };
        Budget::new(task_memory, has_table)
    }

    fn shape(&self, asked: Option<u32>) -> Result<Shape> {
        let CommandSpec { map, reduce, .. } = &self.spec;
        for reducer in [&map.combiner, &reduce.reducer] {
            if let Some(Reducer::Native(function)) = reducer
                && let name = function.name()
                && self.launcher.is_shipped(name)
            {
                return Err(Error::refused(format_args!(
                    "`{name}` is both a native reducer and a shipped file: write ./{name} to run the file, or \
                     ship it under another name"
                )));
            }
        }
        let by_range = map.partitioning == Partitioning::Range;
        let arranges_keys = !map.order.spans.is_empty() || map.partitioning != Partitioning::Hash;
        let is_map_only = asked.is_none() && reduce.reducer.is_none();
        if is_map_only && (arranges_keys || map.combiner.is_some()) {
            return Err(Error::refused(
                "a job with neither --reduce nor --reducers is map-only, so nothing would be combined, sorted \
                 or partitioned: give one of them",
            ));
        }
        Ok(Shape { reducers: if is_map_only { Some(0) } else { asked }, by_range })
    }

    fn maps_largest_split_first(&self) -> bool {
        self.spec.parts.largest_split_first
    }

    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
        let mut ranges = input::cut(file, split_size)?;
        if self.maps_largest_split_first() && matches!(file.input().format.kind, InputKind::NLine { .. }) {
            // Hadoop's first split of lines is a byte short, so it comes after the others of its size.
            ranges.rotate_left(1);
        }
        Ok(ranges)
    }

    fn sample(&mut self, split: Split<'_>, found: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut keep = |key: &[u8], _: &[u8]| {
            found(key);
            Ok(())
        };
        self.map_encoded(split, &mut keep)
    }

    fn arrangement(&self, partitions: u32, boundaries: &[ByteBuf]) -> Arrangement {
        let map = &self.spec.map;
        let mut partitioner: Partitioner = partition::partitioner(map, partitions, boundaries);
        let mut combiner: Option<Box<dyn Combiner>> = None;
        match map.combiner {
            Some(Reducer::Command { .. }) if map.combine_by_partition => {
                let pinned = self.pinned.clone();
                partitioner = Box::new(move |key| pinned.get().map_or_else(|| partitioner(key), Ok));
            }
            // An aggregate's result is not of the same kind as its input.
            None | Some(Reducer::Command { .. } | Reducer::Native(NativeReducer::Aggregate)) => {}
            // The table has already turned records into counts.
            Some(Reducer::Native(NativeReducer::Count)) => {
                combiner = Some(Box::new(Native::new(NativeReducer::Sum, map)));
            }
            Some(Reducer::Native(function)) => combiner = Some(Box::new(Native::new(function, map))),
        }
        Arrangement { partitions, partitioner, combiner }
    }

    fn lens(&self) -> Lens {
        let order = self.spec.map.order.clone();
        let joiner = match &self.spec.reduce.reducer {
            Some(Reducer::Command { joiner, .. }) => joiner.clone(),
            _ => self.spec.parts.joiner.clone(),
        };
        let show = move |key: &[u8], value: Option<&[u8]>| match value {
            Some(value) => [fields::decode(&order, key), joiner.as_bytes(), value].concat(),
            None => fields::decode(&order, key).to_vec(),
        };
        Lens { group: whole_key, show: Box::new(show) }
    }

    fn map(
        &mut self,
        split: Split<'_>,
        out: &mut dyn Collect,
        kept: &mut Option<Box<dyn Any>>,
    ) -> Result<()> {
        let map = &self.spec.map;
        match &map.combiner {
            Some(Reducer::Command { command, joiner, split: key_split }) => {
                let partitions = split.attempt.task_counts.get().map_or(1, |counts| counts.reducers);
                let piece = split.attempt.split().first().filter(|_| split.attempt.split().len() == 1);
                let mut combiner = CommandCombiner {
                    launcher: &self.launcher,
                    call: Call { role: Role::Combiner, command, variables: &map.variables, piece },
                    joiner,
                    split: key_split,
                    order: &map.order,
                    partitioner: map
                        .combine_by_partition
                        .then(|| partition::partitioner(map, partitions, &[])),
                    pinned: &self.pinned,
                    buffer: reuse(kept).map_or_else(|| SortBuffer::new(split.budget.table), Ok)?,
                    out,
                };
                self.map_encoded(split, &mut combiner)?;
                combiner.flush()?;
                *kept = Some(Box::new(combiner.buffer));
                Ok(())
            }
            Some(Reducer::Native(function)) if Totals::suits(*function) => {
                let native = Native::new(*function, map);
                let mut totals =
                    Totals::new(&native, reuse(kept).unwrap_or_default(), split.budget.table, out);
                self.map_encoded(split, &mut totals)?;
                *kept = Some(totals.finish()?);
                Ok(())
            }
            _ => self.map_encoded(split, out),
        }
    }

    fn map_only(&mut self, split: Split<'_>, destination: Destination) -> Result<Vec<StagedFile>> {
        let mut part = Part::create(destination, &self.spec.parts, None)?;
        self.run_mappers(split, &mut part)?;
        part.finish()
    }

    fn reduce(
        &mut self,
        attempt: &Attempt,
        records: &mut dyn Sorted,
        destination: Destination,
    ) -> Result<Vec<StagedFile>> {
        let mut part = Part::create(destination, &self.spec.parts, Some(&attempt.tallies.reduce_output))?;
        self.run_reducer(records, &mut part)?;
        part.finish()
    }
}

impl CommandProgram {
    /// Maps a split to records whose keys are ready to sort.
    fn map_encoded(&self, split: Split<'_>, out: &mut (impl Collect + ?Sized)) -> Result<()> {
        let (order, mut scratch) = (&self.spec.map.order, Vec::new());
        let echo = split.attempt.echo();
        self.run_mappers(split, &mut |key: &[u8], value: &[u8]| {
            if let Some(sieve) = echo {
                sieve.echo(&[key, value].concat());
            }
            out.collect(fields::encode(order, key, &mut scratch), value)
        })
    }
}

impl Drop for CommandProgram {
    /// A combiner's leftovers have waited for this.
    fn drop(&mut self) {
        if self.launcher.has_started() {
            leftovers::kill_all();
        }
    }
}

fn reuse<T: 'static>(kept: &mut Option<Box<dyn Any>>) -> Option<T> {
    kept.take()?.downcast().ok().map(|boxed| *boxed)
}
