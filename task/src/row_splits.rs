//! Splits of so many records each, for work that costs by the record and not by the byte.
//!
//! A file is cut into ranges as usual, and their records are counted. A piece then names some of a range's records,
//! and its reader passes over those before them. So any file can be shared out, even one that cannot be cut.

use jetmill_config::format::InputKind;
use jetmill_formats::input::{self, Cutting, Piece, Record, Row, Rows};
use jetmill_record::{Error, ErrorExt, ErrorKind, Result};

use crate::prefetching::Prefetcher;
use crate::prepare::MAX_SPLITS;
use crate::program::Program;
use crate::splitting;
use crate::task::Task;

/// A task passes over half a range on average, which takes a few milliseconds.
const RANGE_BYTES: u64 = 16 << 20;

/// One task counts the records. For a default, a larger input's are estimated from its first range.
const MAX_COUNTED_BYTES: u64 = 256 << 20;

/// A default makes at least this many tasks, if there are as many batches.
const MIN_TASKS: u64 = 32;

#[derive(Clone, Copy)]
pub(crate) enum RowsPerTask {
    Given(u64),
    /// A multiple of this batch size, which follows from the number of records.
    InBatchesOf(u64),
}

impl RowsPerTask {
    /// `None` if the step's splits go by bytes.
    pub(crate) fn of(task: Task<'_>, program: &dyn Program) -> Option<Self> {
        let batch = program.slow_batch_size().or((!task.step.task.gpus.is_none()).then_some(1));
        let default = batch.filter(|_| task.step.split_size.is_none()).map(Self::InBatchesOf);
        task.step.rows_per_task.map(|rows| Self::Given(rows.get())).or(default)
    }
}

/// A range of a file, and how many records it has.
type Counted = (Piece, u64);

pub(crate) fn splits(
    task: Task<'_>,
    program: &dyn Program,
    files: &[Piece],
    wanted: RowsPerTask,
) -> Result<Vec<Vec<Piece>>> {
    let is_huge = files.iter().map(Piece::len).sum::<u64>() > MAX_COUNTED_BYTES;
    let may_estimate = is_huge && matches!(wanted, RowsPerTask::InBatchesOf(_));
    let mut counter = Counter { task, may_estimate, rows_per_byte: vec![None; task.step.inputs.len()] };
    let (mut counted, mut prefetcher) = (Vec::new(), Prefetcher::new(task.budget.transfer));
    let cutting = Cutting::exact(RANGE_BYTES);
    let reads = |index: usize| match may_estimate {
        true => splitting::reads_to_cut(task, &files[index], cutting),
        false => task.split().reads_to_open(&files[index]),
    };
    for (index, file) in files.iter().enumerate() {
        prefetcher.move_to(files, index, reads);
        let ranges = splitting::cut(task, program, file, cutting)?;
        counted.push(ranges.into_iter().map(|range| counter.count(range)).collect::<Result<Vec<_>>>()?);
    }
    let total: u64 = counted.iter().flatten().map(|(_, rows)| rows).sum();
    let rows = match wanted {
        RowsPerTask::Given(rows) => rows,
        RowsPerTask::InBatchesOf(batch) => default_rows(total, batch),
    };
    if total / rows > MAX_SPLITS {
        return Err(Error::refused(format_args!(
            "{total} records would make more than {MAX_SPLITS} maps: raise --rows-per-task to {} or more",
            total.div_ceil(MAX_SPLITS)
        )));
    }
    let mut splits = share_out(counted, rows);
    splits.truncate(program.max_splits().unwrap_or(usize::MAX));
    Ok(splits)
}

/// Tasks grow both in number and in size with the input: each loses little when it is interrupted, and each
/// writes a part. The size moves in powers of two, so that a growing input rarely changes it.
fn default_rows(total: u64, batch: u64) -> u64 {
    let tasks = (total.isqrt() / 4).max(MIN_TASKS);
    batch << (total / tasks / batch).max(1).ilog2()
}

struct Counter<'a> {
    task: Task<'a>,
    may_estimate: bool,
    /// For each input, as it was in the first range that had a record.
    rows_per_byte: Vec<Option<f64>>,
}

impl Counter<'_> {
    fn count(&mut self, range: Piece) -> Result<Counted> {
        let kind = &self.task.attempt.identity.input_of(&range).format.kind;
        let rows = match self.rows_per_byte[range.input].filter(|_| self.may_estimate) {
            // Opening such a file would copy it to this machine.
            _ if *kind == InputKind::File => 1,
            Some(rate) => (rate * range.len() as f64).ceil() as u64,
            // A row that is never parsed costs next to nothing.
            None if input::properties(kind)?.has_columns => self.read::<Row>(&range)?,
            None => self.read::<[u8]>(&range)?,
        };
        if rows > 0 {
            self.rows_per_byte[range.input].get_or_insert(rows as f64 / range.len().max(1) as f64);
        }
        Ok((range, rows))
    }

    fn read<R: Record + ?Sized>(&self, range: &Piece) -> Result<u64> {
        let mut rows = 0;
        let mut read = || -> Result<()> {
            let mut reader = input::open::<R>(self.task.split().file(range)?, range.range())?;
            while is_record(reader.advance())? {
                rows += 1;
                self.task.attempt.reporter.alive();
            }
            Ok(())
        };
        match read() {
            Err(error) if matches!(error.kind(), ErrorKind::Worker | ErrorKind::Transient) => Err(error),
            // Whatever is wrong with the file, the map that gets this far will say so, or skip it.
            _ => Ok(rows),
        }
    }
}

/// A malformed record has its place among the others.
pub(crate) fn is_record(found: Result<bool>) -> Result<bool> {
    found.or_else(|error| if error.kind() == ErrorKind::BadRecord { Ok(true) } else { Err(error) })
}

/// Files of up to `per_task` records share splits. A larger one has its own, which other files then cannot move.
fn share_out(files: Vec<Vec<Counted>>, per_task: u64) -> Vec<Vec<Piece>> {
    let (mut splits, mut room) = (vec![Vec::new()], per_task);
    for ranges in files {
        let rows_in_file: u64 = ranges.iter().map(|(_, rows)| rows).sum();
        if rows_in_file > room && room < per_task {
            room = 0;
        }
        for (range, total) in ranges {
            let mut skip = 0;
            loop {
                if room == 0 && total > 0 {
                    splits.push(Vec::new());
                    room = per_task;
                }
                let take = room.min(total - skip);
                splits.last_mut().expect("there is always one").push(range.with_rows(Rows {
                    skip,
                    take,
                    total,
                }));
                (skip, room) = (skip + take, room - take);
                if skip == total {
                    break;
                }
            }
        }
        if rows_in_file > per_task {
            room = 0;
        }
    }
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_files_share_a_task_and_large_ones_are_shared_out() {
        let file =
            |name, ranges: &[u64]| ranges.iter().map(|&rows| (Piece::placeholder(name, 9), rows)).collect();
        let files =
            vec![file("a", &[1]), file("b", &[2]), file("c", &[5, 4]), file("d", &[0]), file("e", &[4])];
        let show =
            |piece: &Piece| piece.rows.map(|rows| format!("{}{}+{}", piece.url(), rows.skip, rows.take));
        let shown = |split: &Vec<Piece>| split.iter().filter_map(show).collect::<Vec<_>>().join(" ");
        let splits: Vec<_> = share_out(files, 4).iter().map(shown).collect();
        assert_eq!(splits, ["a0+1 b0+2", "c0+4", "c4+1 c0+3", "c3+1 d0+0", "e0+4"]);
    }

    #[test]
    fn the_default_spreads_a_small_input_in_whole_batches() {
        let defaults = [(0, 1), (3_000, 1), (3_000, 64), (3_000, 100), (1_000_000, 64), (100_000_000, 64)];
        assert_eq!(
            defaults.map(|(total, batch)| default_rows(total, batch)),
            [1, 64, 64, 100, 2_048, 32_768]
        );
    }
}
