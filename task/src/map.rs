//! The map task: a split becomes a shuffle object or, with no reducers, a part of the output.

use std::any::Any;

use jetmill_formats::input::Piece;
use jetmill_protocol::Product;
use jetmill_record::Result;
use jetmill_shuffle::sort::SortBuffer;
use jetmill_shuffle::sorter::Sorter;
use serde_bytes::ByteBuf;

use crate::program::Program;
use crate::task::Task;
use crate::{bad_records, reduce};

/// A disk takes a smaller shuffle object into its cache far sooner than it can be compressed.
const MIN_COMPRESSED_ON_DISK: usize = 8 << 20;

/// What one map leaves for the next, because fresh memory is slow to touch.
#[derive(Default)]
pub(crate) struct MapBuffers {
    sort: Option<SortBuffer>,
    program: Option<Box<dyn Any>>,
}

impl MapBuffers {
    /// Frees them, and keeps them out of the peak memory of the attempt that is starting.
    pub(crate) fn release(&mut self) {
        let had_any = self.sort.is_some() || self.program.is_some();
        *self = Self::default();
        if had_any {
            // Where this fails, the worker's own reset does too, and it reports no peak.
            let _ = jetmill_processes::reset_peak_memory(rustix::process::getpid());
        }
    }
}

pub(crate) fn run(
    task: Task<'_>,
    program: &mut dyn Program,
    reducers: u32,
    boundaries: &[ByteBuf],
    buffers: &mut MapBuffers,
) -> Result<Product> {
    let (attempt, tallies) = (task.attempt, &task.attempt.tallies);
    let input_bytes = attempt.cursor.split().iter().map(Piece::len).sum();
    attempt.profiler.begin_phase("map");
    let product = match reducers {
        0 => reduce::output(attempt, program.map_only(task.split(), task.destination_for(input_bytes)?)?),
        _ => into_shuffle(task, program, reducers, boundaries, buffers)?,
    };
    attempt.reporter.count("input_bytes", input_bytes);
    attempt.reporter.count("map_input_records", attempt.cursor.records());
    attempt.reporter.count("map_output_records", tallies.map_output.get());
    if task.step.skip_bad_records > 0 {
        attempt.reporter.count(bad_records::COUNTER, 0);
    }
    Ok(product)
}

fn into_shuffle(
    task: Task<'_>,
    program: &mut dyn Program,
    reducers: u32,
    boundaries: &[ByteBuf],
    buffers: &mut MapBuffers,
) -> Result<Product> {
    let (attempt, tallies) = (task.attempt, &task.attempt.tallies);
    let buffer = match &mut buffers.sort {
        Some(buffer) => buffer,
        none => none.insert(SortBuffer::new(task.budget.sort)?),
    };
    let options = program.sort_options(reducers, boundaries);
    let mut sorter = Sorter::new(options, buffer, task.budget, task.spill);
    program.map(task.split(), &mut sorter, &mut buffers.program)?;
    attempt.check_not_poisoned()?;

    attempt.profiler.begin_phase("sort");
    let (store, shuffled) = (task.store, &tallies.shuffled);
    let min_compressed = if store.store.root().as_path().is_some() { MIN_COMPRESSED_ON_DISK } else { 0 };
    let digest = match task.is_dry() {
        true => sorter.finish(std::io::sink(), min_compressed, shuffled)?,
        false => task.write_shuffle(sorter.size_estimate(), |object| {
            sorter.finish(object, min_compressed, shuffled)
        })?,
    };
    attempt.reporter.count("shuffle_bytes", tallies.shuffled.get());
    attempt.reporter.count("spilled_bytes", tallies.spilled.get());
    Ok(Product::Shuffle { size: tallies.shuffled.get(), digest })
}
