//! The reduce task: one partition of every shuffle object, merged, becomes a part of the output.

use jetmill_protocol::{Product, ShuffleSource, StagedFile};

use super::fetch::Fetcher;
use super::sieve::SiftedGroups;
use super::{Attempt, Program, Task};
use crate::Result;
use crate::engine::block::BlockReader;
use crate::engine::runs::{Merger, Run};

pub(super) fn run(
    task: Task<'_>,
    program: &mut dyn Program,
    partitions: u32,
    sources: &[ShuffleSource],
) -> Result<Product> {
    let (attempt, tallies) = (task.attempt, &task.attempt.tallies);
    let partition = attempt.id.task.index;

    attempt.begin_phase("fetch");
    let mut merger = Merger::new(task.scratch, task.budget.merge);
    let wanted = partition..partition + 1;
    let fetcher = Fetcher { store: task.store, budget: task.budget, sources, partitions, wanted };
    let mut plain_bytes = 0;
    fetcher.each(0..sources.len(), |index, fetched| {
        let segment = fetched.segments[0];
        tallies.signs_of_life.add(1);
        tallies.to_merge.add(segment.len);
        plain_bytes += segment.plain_len;
        if segment.len == 0 {
            return Ok(());
        }
        let memory = fetched.memory + segment.reader_memory();
        merger.push(Run { reader: BlockReader::new(fetched.data, segment, Some(index)), memory })
    })?;
    attempt.set_input(format!("partition {partition}"), plain_bytes);
    let mut records = merger.finish()?;

    attempt.begin_phase("reduce");
    let files = match &attempt.sieve {
        Some(sieve) => {
            let mut selected = SiftedGroups::new(&mut records, sieve, program.lens())?;
            program.reduce(attempt, &mut selected, task.destination()?)?
        }
        None => program.reduce(attempt, &mut records, task.destination()?)?,
    };
    attempt.count_engine("reduce_input_groups", tallies.groups.get());
    attempt.count_engine("reduce_input_records", tallies.reduce_input.get());
    attempt.count_engine("reduce_output_records", tallies.reduce_output.get());
    attempt.count_engine("spilled_bytes", tallies.spilled.get());
    Ok(output(attempt, files))
}

/// Counts the output files that an attempt staged, and makes them its product.
pub(super) fn output(attempt: &Attempt, files: Vec<StagedFile>) -> Product {
    attempt.count_engine("output_records", files.iter().map(|file| file.records).sum());
    attempt.count_engine("output_bytes", files.iter().map(|file| file.size).sum());
    Product::Files(files)
}
