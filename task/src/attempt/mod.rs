//! The state of one attempt, shared with the thread that reports its progress.

mod counters;
mod cursor;
mod filter;
mod identity;
mod profiler;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use jetmill_formats::input::{Cut, Piece, describe_split};
use jetmill_formats::{FormatContext, ScratchDir};
use jetmill_protocol::task::{Seen, TrialMode};
use jetmill_protocol::{Counters, Profile, Progress, TaskKind};
use jetmill_record::{Budget, Error, ErrorExt, ErrorKind, Reporter, Result, Tally};

use self::counters::JobCounters;
pub use self::cursor::InputCursor;
pub use self::filter::RecordFilter;
pub(crate) use self::filter::{Choice, printable};
pub use self::identity::{Identity, TaskCounts};
pub use self::profiler::Profiler;

/// The group of the counters that jetmill itself keeps.
const BUILT_IN_COUNTERS: &str = "jetmill";

pub struct Attempt {
    pub identity: Identity,
    pub cursor: InputCursor,
    pub reporter: Arc<Reporter>,
    pub profiler: Profiler,
    pub tallies: Tallies,
    /// Set from the start, if the attempt is a trial.
    pub(crate) filter: Option<RecordFilter>,
    scratch: Arc<ScratchDir>,
    counters: Mutex<JobCounters>,
    /// The lines for `_bad-records/`.
    bad_records: Mutex<Vec<u8>>,
    poison: OnceLock<Error>,
    /// The error in the job's own language, which the store keeps for the client if the attempt fails.
    pub exception: OnceLock<Vec<u8>>,
    is_reused: AtomicBool,
}

/// Records and bytes so far. A change in any of them is progress.
#[derive(Default)]
pub struct Tallies {
    pub map_output: Tally,
    pub groups: Tally,
    pub reduce_input: Tally,
    pub reduce_output: Tally,
    /// Bytes of shuffle data found so far to be this attempt's input.
    pub(crate) to_merge: Tally,
    pub(crate) merged: Tally,
    pub(crate) spilled: Tally,
    pub(crate) shuffled: Tally,
}

impl Attempt {
    /// `scratch` is a local directory for temporary files.
    pub fn new(identity: Identity, scratch: PathBuf) -> Self {
        let reporter = Arc::<Reporter>::default();
        Self {
            identity,
            cursor: InputCursor::new(Arc::clone(&reporter)),
            profiler: Profiler::new(Arc::clone(&reporter)),
            reporter,
            tallies: Tallies::default(),
            filter: None,
            scratch: Arc::new(ScratchDir::new(scratch)),
            counters: Mutex::default(),
            bad_records: Mutex::default(),
            poison: OnceLock::new(),
            exception: OnceLock::new(),
            is_reused: AtomicBool::new(false),
        }
    }

    /// Says what the attempt reads. It can be said once.
    pub fn set_split(&self, pieces: Vec<Piece>) {
        let pieces = self.cursor.set_split(pieces);
        self.profiler.set_input(describe_split(pieces), pieces.iter().map(Piece::len).sum());
    }

    /// How much shuffle data a reduce has fetched, as it is stored.
    pub fn partition_bytes(&self) -> u64 {
        self.tallies.to_merge.get()
    }

    /// The filter, if the attempt is a sample, which shows what its map emits.
    pub fn sample_filter(&self) -> Option<&RecordFilter> {
        self.filter.as_ref().filter(|filter| filter.mode == TrialMode::Sample)
    }

    /// What the attempt found, if it is a trial.
    pub(crate) fn take_seen(&self) -> Option<Seen> {
        let emitted = self.tallies.map_output.get() + self.tallies.reduce_output.get();
        Some(self.filter.as_ref()?.take_seen(&self.identity.step.program, emitted))
    }

    /// Makes the attempt fail with `error`, whatever the job's code does with it: records were lost.
    #[cold]
    pub fn poison(&self, error: Error) -> Error {
        self.poison.get_or_init(|| error.clone());
        error
    }

    pub fn check_not_poisoned(&self) -> Result<()> {
        self.poison.get().cloned().map_or(Ok(()), Err)
    }

    /// The byte at which the current record starts, for the job's own code. Inside a compressed file that was
    /// split nobody knows, so asking there costs the step its plan, and the file is then read whole.
    #[inline]
    pub fn input_offset(&self) -> Option<u64> {
        let offset = self.cursor.offset();
        let lacks_offsets = |piece: &Piece| piece.cut == Cut::BetweenMembers && piece.range().start > 0;
        if offset.is_none() && self.cursor.piece().is_some_and(lacks_offsets) {
            self.poison(Error::of(
                ErrorKind::Miscut,
                "the job needs offsets, which a split compressed file lacks",
            ));
        }
        offset
    }

    /// Adds to one of the job's own counters. This counts as progress.
    pub fn count(&self, group: &str, name: &str, amount: i64) {
        self.reporter.alive();
        if let Err(too_many) = lock(&self.counters).add(group, name, amount) {
            self.poison(too_many);
        }
    }

    /// The job's own counters, and jetmill's.
    pub fn counters(&self) -> Counters {
        let mut counters = lock(&self.counters).to_counters();
        for (name, amount) in self.reporter.reported().counts {
            counters.add(BUILT_IN_COUNTERS, name, amount as i64);
        }
        counters
    }

    pub(crate) fn format_context(&self, budget: Budget) -> FormatContext {
        FormatContext { budget, reporter: Arc::clone(&self.reporter), scratch: Arc::clone(&self.scratch) }
    }

    pub(crate) fn bad_records(&self) -> MutexGuard<'_, Vec<u8>> {
        lock(&self.bad_records)
    }

    /// Takes on the counters and the profile of the earlier attempt whose product this one reuses.
    pub(crate) fn reuse(&self, counters: &Counters, earlier: Profile) {
        lock(&self.counters).replace(counters);
        self.reporter.clear();
        let input =
            if self.cursor.split().is_empty() { earlier.input } else { self.profiler.profile().input };
        self.profiler.replace(Profile { input, phases: Vec::new(), ..earlier });
        self.is_reused.store(true, Relaxed);
    }

    pub(crate) fn is_reused(&self) -> bool {
        self.is_reused.load(Relaxed)
    }

    /// A number that changes whenever the attempt advances.
    pub(crate) fn activity(&self) -> u64 {
        let Tallies { map_output, groups, reduce_input, reduce_output, to_merge, merged, spilled, shuffled } =
            &self.tallies;
        let tallies = [map_output, groups, reduce_input, reduce_output, to_merge, merged, spilled, shuffled];
        tallies.map(Tally::get).iter().sum::<u64>() + self.cursor.records() + self.reporter.signs_of_life()
    }

    pub(crate) fn progress(&self) -> Progress {
        let (done, total) = match self.cursor.split() {
            [] => (self.tallies.merged.get(), self.tallies.to_merge.get() + self.tallies.spilled.get()),
            // A pipe or a batch takes records long before they are done, so the output must have caught up.
            pieces @ [Piece { rows: Some(_), .. }, ..] => (
                self.cursor.records().min(self.tallies.map_output.get()),
                pieces.iter().filter_map(|piece| piece.rows).map(|rows| rows.take).sum(),
            ),
            _ => self.cursor.progress(),
        };
        let Profile { status, input, input_bytes, .. } = self.profiler.profile();
        let has_partition = self.identity.id.task.kind == TaskKind::Reduce && !input.is_empty();
        Progress {
            fraction: (done as f32 / total.max(1) as f32).min(1.0),
            status,
            input: self.cursor.mapper_position().unwrap_or(input),
            partition_bytes: has_partition.then_some(input_bytes),
            records_read: self.cursor.records() + self.tallies.reduce_input.get(),
            bytes_read: self.cursor.progress().0,
            usage: None,
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
