//! What one attempt knows about itself, shared with the thread that reports its progress.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use jetmill_config::{InputSpec, Program, StepSpec};
use jetmill_protocol::task::TrialMode;
use jetmill_protocol::{AttemptId, Counters, Finding, HotKey, JobId, Phase, Profile, Progress, TaskKind};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Sieve;
use crate::engine::tally::Tally;
use crate::input::{self, Piece};
use crate::{Error, Params, Result};

const MAX_STATUS_BYTES: usize = 200;
const HOT_KEYS: usize = 5;

/// A split may hold thousands of files, and its report must fit in one message.
const FINDINGS_OF_A_KIND: usize = 100;

/// The group of the counters that every job has.
const ENGINE_COUNTERS: &str = "jetmill";

/// How many tasks the step has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TaskCounts {
    pub maps: u32,
    pub reducers: u32,
}

pub(crate) struct Attempt {
    pub job: JobId,
    pub id: AttemptId,
    /// Known from the start of a map or a reduce.
    pub task_counts: OnceLock<TaskCounts>,
    pub step: Arc<StepSpec>,
    pub params: Params,
    pub side_files: PathBuf,
    /// A local directory for temporary files.
    pub scratch: PathBuf,
    pub tallies: Tallies,
    /// Set from the start, if the attempt is a trial.
    pub sieve: Option<Sieve>,
    split: OnceLock<Vec<Piece>>,
    /// These count from one, so that zero can mean "none".
    piece: Tally,
    offset: Tally,
    /// How many records had been read when the current piece began.
    records_before_piece: Tally,
    /// How far the file itself has been read. Offsets count decompressed bytes, so they cannot tell.
    read_to: Tally,
    notes: Mutex<Notes>,
}

/// A change in any of these is progress.
#[derive(Default)]
pub(crate) struct Tallies {
    pub map_input: Tally,
    pub map_output: Tally,
    pub groups: Tally,
    pub reduce_input: Tally,
    pub reduce_output: Tally,
    /// Bytes of shuffle data found so far to be this attempt's input.
    pub to_merge: Tally,
    pub merged: Tally,
    pub spilled: Tally,
    pub shuffled: Tally,
    pub signs_of_life: Tally,
}

#[derive(Default)]
struct Notes {
    counters: BTreeMap<String, BTreeMap<String, i64>>,
    counter_count: usize,
    profile: Profile,
    phase: Option<(&'static str, Instant)>,
    doom: Option<Error>,
    kept: Vec<TempDir>,
    /// The lines for `_bad-records/`.
    bad_records: Vec<u8>,
    knows_index: bool,
    is_reused: bool,
}

impl Attempt {
    pub(crate) fn new(
        job: JobId,
        id: AttemptId,
        step: Arc<StepSpec>,
        side_files: PathBuf,
        scratch: PathBuf,
    ) -> Self {
        let program = match &step.program {
            Program::BuiltIn { name } | Program::Executable { name, .. } => name,
            Program::Commands(_) => &step.name,
        };
        let params = Params { program: program.clone(), values: step.params.clone() };
        let (piece, offset, records_before_piece, read_to) = Default::default();
        let (task_counts, tallies, split, notes) = Default::default();
        Self {
            job,
            id,
            task_counts,
            step,
            params,
            side_files,
            scratch,
            tallies,
            sieve: None,
            split,
            piece,
            offset,
            records_before_piece,
            read_to,
            notes,
        }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says what the attempt reads. It can be said once.
    pub(crate) fn set_split(&self, pieces: Vec<Piece>) {
        let pieces = self.split.get_or_init(|| pieces);
        self.set_input(input::describe(pieces), pieces.iter().map(Piece::len).sum());
    }

    /// The sieve, if the attempt shows what its map emits.
    pub(crate) fn echo(&self) -> Option<&Sieve> {
        self.sieve.as_ref().filter(|sieve| sieve.mode == TrialMode::Sample)
    }

    /// The attempt's id, for the job's own code, whose result may depend on the task's number from now on.
    pub(crate) fn reveal_id(&self) -> AttemptId {
        self.notes().knows_index = true;
        self.id
    }

    pub(crate) fn knows_index(&self) -> bool {
        self.notes().knows_index
    }

    pub(crate) fn add_bad_records(&self, lines: &[u8]) {
        self.notes().bad_records.extend_from_slice(lines);
    }

    pub(crate) fn bad_records(&self) -> Vec<u8> {
        self.notes().bad_records.clone()
    }

    /// Takes on what was reported by the attempt whose product this one reuses.
    pub(crate) fn reuse(&self, counters: &Counters, earlier: Profile) {
        let notes = &mut *self.notes();
        notes.counters.clear();
        for (group, name, amount) in counters.iter() {
            notes.counters.entry(group.to_owned()).or_default().insert(name.to_owned(), amount);
        }
        let input = if self.split().is_empty() { earlier.input } else { notes.profile.input.clone() };
        (notes.profile, notes.is_reused) = (Profile { input, phases: Vec::new(), ..earlier }, true);
    }

    pub(crate) fn is_reused(&self) -> bool {
        self.notes().is_reused
    }

    pub(crate) fn set_input(&self, description: String, bytes: u64) {
        let profile = &mut self.notes().profile;
        (profile.input, profile.input_bytes) = (description, bytes);
    }

    pub(crate) fn split(&self) -> &[Piece] {
        self.split.get().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn input_of(&self, piece: &Piece) -> &InputSpec {
        &self.step.inputs[piece.input]
    }

    /// Deletes `directory` once the attempt is over.
    pub(crate) fn keep(&self, directory: TempDir) {
        self.notes().kept.push(directory);
    }

    pub(crate) fn has_read_to(&self, position: u64) {
        self.read_to.set(position);
        self.tallies.signs_of_life.add(1);
    }

    /// Moves to a piece of the split. Past the end it stays on the last, for the mapper's `cleanup`.
    pub(crate) fn enter_piece(&self, index: usize) -> Option<&Piece> {
        self.offset.set(0);
        self.records_before_piece.set(self.tallies.map_input.get());
        let piece = self.split().get(index)?;
        self.piece.set(index as u64 + 1);
        self.read_to.set(0);
        self.tallies.signs_of_life.add(1);
        Some(piece)
    }

    #[inline]
    pub(crate) fn enter_record(&self, offset: Option<u64>) {
        self.tallies.map_input.add(1);
        self.offset.set(offset.map_or(0, |offset| offset + 1));
    }

    /// Whatever fails from here on is the fault of the current file, but of no record that can be named.
    pub(crate) fn forget_record(&self) {
        self.offset.set(0);
        self.records_before_piece.set(u64::MAX);
    }

    /// Whatever fails from here on is no fault of an input file.
    pub(crate) fn end_input(&self) {
        self.piece.set(u64::MAX);
    }

    /// The piece being read. Before any is, the first.
    pub(crate) fn piece(&self) -> Option<&Piece> {
        self.split().get(self.piece.get().saturating_sub(1) as usize)
    }

    pub(crate) fn offset(&self) -> Option<u64> {
        self.offset.get().checked_sub(1)
    }

    /// The file being read and the place in it, for people.
    pub(crate) fn position(&self) -> Option<String> {
        let piece = self.piece()?;
        let (url, start) = (piece.url(), piece.range().start);
        let record = self.tallies.map_input.get().saturating_sub(self.records_before_piece.get());
        Some(match (self.offset(), record, start) {
            (Some(offset), ..) => format!("{url}, at byte {offset}"),
            (None, 0, _) => url.to_owned(),
            (None, _, 0) => format!("{url}, at record {record}"),
            (None, ..) => format!("{url}, at record {record} after byte {start}"),
        })
    }

    /// Makes the attempt fail with `error`, whatever the job's code does with it: records were lost.
    #[cold]
    pub(crate) fn doom(&self, error: Error) -> Error {
        self.notes().doom.get_or_insert_with(|| error.clone());
        error
    }

    pub(crate) fn check_not_doomed(&self) -> Result<()> {
        self.notes().doom.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn count(&self, group: &str, name: &str, amount: i64) {
        self.tallies.signs_of_life.add(1);
        let notes = &mut *self.notes();
        if let Some(total) = notes.counters.get_mut(group).and_then(|group| group.get_mut(name)) {
            *total = total.wrapping_add(amount);
        } else if notes.counter_count < Counters::LIMIT {
            notes.counter_count += 1;
            notes.counters.entry(group.to_owned()).or_default().insert(name.to_owned(), amount);
        } else if notes.doom.is_none() {
            notes.doom = Some(Error::permanent(format_args!(
                "a job may have {} counters, and `{name}` of `{group}` is one more: emit counts as records instead",
                Counters::LIMIT
            )));
        }
    }

    /// Adds to one of the counters that every job has.
    pub(crate) fn count_engine(&self, name: &str, amount: u64) {
        let counters = &mut self.notes().counters;
        *counters.entry(ENGINE_COUNTERS.to_owned()).or_default().entry(name.to_owned()).or_default() +=
            amount as i64;
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        for (group, names) in &self.notes().counters {
            names.iter().for_each(|(name, &amount)| counters.add(group, name, amount));
        }
        counters
    }

    pub(crate) fn set_status(&self, mut status: String) {
        status.truncate(status.floor_char_boundary(MAX_STATUS_BYTES));
        self.notes().profile.status = status;
        self.tallies.signs_of_life.add(1);
    }

    /// Tells the job's owner something worth knowing. `kind` is a stable label for programs.
    pub(crate) fn note_finding(&self, kind: &str, message: String) {
        let findings = &mut self.notes().profile.findings;
        if findings.iter().filter(|finding| finding.kind == kind).count() < FINDINGS_OF_A_KIND {
            findings.push(Finding { kind: kind.to_owned(), message });
        }
    }

    /// Offers a group as one of the largest. Returns the size that another must now exceed to be one.
    pub(crate) fn note_hot_key(&self, key: String, records: u64) -> u64 {
        let hot = &mut self.notes().profile.hot_keys;
        hot.insert(hot.partition_point(|other| other.records >= records), HotKey { key, records });
        hot.truncate(HOT_KEYS);
        hot.get(HOT_KEYS - 1).map_or(0, |least| least.records)
    }

    /// Ends the current phase, if there is one, and begins another.
    pub(crate) fn begin_phase(&self, name: &'static str) {
        let mut notes = self.notes();
        notes.end_phase();
        notes.phase = Some((name, Instant::now()));
        self.tallies.signs_of_life.add(1);
    }

    pub(crate) fn profile(&self) -> Profile {
        self.notes().profile.clone()
    }

    pub(crate) fn take_profile(&self) -> Profile {
        let mut notes = self.notes();
        notes.end_phase();
        std::mem::take(&mut notes.profile)
    }

    /// A number that changes whenever the attempt advances.
    pub(crate) fn activity(&self) -> u64 {
        let t = &self.tallies;
        let records = [&t.map_input, &t.map_output, &t.groups, &t.reduce_input, &t.reduce_output];
        let others = [&t.to_merge, &t.merged, &t.spilled, &t.shuffled, &t.signs_of_life];
        records.into_iter().chain(others).map(Tally::get).sum()
    }

    pub(crate) fn progress(&self) -> Progress {
        let (done, total) = match self.split() {
            [] => (self.tallies.merged.get(), self.tallies.to_merge.get() + self.tallies.spilled.get()),
            pieces => {
                let earlier = pieces.iter().take(self.piece.get().saturating_sub(1) as usize);
                let within = self.piece().map(|piece| {
                    let at = self.read_to.get().min(self.offset().unwrap_or(u64::MAX));
                    at.saturating_sub(piece.range().start).min(piece.len())
                });
                (
                    earlier.map(Piece::len).sum::<u64>() + within.unwrap_or(0),
                    pieces.iter().map(Piece::len).sum(),
                )
            }
        };
        let (position, notes) = (self.position(), self.notes());
        let has_partition = self.id.task.kind == TaskKind::Reduce && !notes.profile.input.is_empty();
        Progress {
            fraction: (done as f32 / total.max(1) as f32).min(1.0),
            status: notes.profile.status.clone(),
            input: position.unwrap_or_else(|| notes.profile.input.clone()),
            partition_bytes: has_partition.then_some(notes.profile.input_bytes),
        }
    }
}

impl Notes {
    fn end_phase(&mut self) {
        if let Some((name, start)) = self.phase.take() {
            self.profile
                .phases
                .push(Phase { name: name.to_owned(), millis: start.elapsed().as_millis() as u64 });
        }
    }
}
