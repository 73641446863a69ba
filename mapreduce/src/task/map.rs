//! The map task: a split becomes a shuffle object or, with no reducers, a part of the output.

use jetmill_protocol::Product;

use super::plan::Plan;
use super::{MapBuffers, Program, Task};
use crate::Result;
use crate::engine::sort::SortBuffer;
use crate::engine::sorter::Sorter;
use crate::input::Piece;

pub(super) fn run(
    task: Task<'_>,
    program: &mut dyn Program,
    plan: &Plan,
    buffers: &mut MapBuffers,
) -> Result<Product> {
    let (attempt, tallies) = (task.attempt, &task.attempt.tallies);
    attempt.begin_phase("map");
    let product = match plan.counts.reducers {
        0 => super::reduce::output(attempt, program.map_only(task.split(), task.destination()?)?),
        _ => into_shuffle(task, program, plan, buffers)?,
    };
    attempt.count_engine("input_bytes", attempt.split().iter().map(Piece::len).sum());
    attempt.count_engine("map_input_records", tallies.map_input.get());
    attempt.count_engine("map_output_records", tallies.map_output.get());
    if task.step.skip_bad_records > 0 {
        attempt.count_engine(super::bad_records::COUNTER, 0);
    }
    Ok(product)
}

fn into_shuffle(
    task: Task<'_>,
    program: &mut dyn Program,
    plan: &Plan,
    buffers: &mut MapBuffers,
) -> Result<Product> {
    let (attempt, tallies) = (task.attempt, &task.attempt.tallies);
    let buffer = match &mut buffers.sort {
        Some(buffer) => buffer,
        none => none.insert(SortBuffer::new(task.budget.sort)?),
    };
    let arrangement = program.arrangement(plan.counts.reducers, &plan.boundaries);
    let mut sorter = Sorter::new(arrangement, buffer, task.budget, task.scratch);
    program.map(task.split(), &mut sorter, &mut buffers.program)?;
    attempt.check_not_doomed()?;

    attempt.begin_phase("sort");
    let (store, shuffled) = (task.store, &tallies.shuffled);
    let digest = match task.is_dry() {
        true => sorter.finish(std::io::sink(), shuffled)?,
        false => {
            store.write_shuffle(attempt.id, task.budget.transfer, |object| sorter.finish(object, shuffled))?
        }
    };
    attempt.count_engine("shuffle_bytes", tallies.shuffled.get());
    attempt.count_engine("spilled_bytes", tallies.spilled.get());
    Ok(Product::Shuffle { size: tallies.shuffled.get(), digest })
}
