//! A trial's hold on its input: which records reach the job's code, and what is noted of the others.

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jetmill_config::Program;
use jetmill_protocol::task::{Seen, Selection, Suspect, TrialMode};

use super::{Attempt, Lens};
use crate::Result;
use crate::engine::Sorted;
use crate::engine::tally::Tally;

/// A record is shown up to this length.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// How much of a sample's map output is shown, with a little for each line. It must fit in one frame.
const MAX_ECHO_BYTES: usize = 16 << 20;
const LINE_OVERHEAD: usize = 32;

/// How many of a key's records are shown.
const RECORDS_OF_A_KEY: usize = 10;

pub(crate) struct Sieve {
    pub mode: TrialMode,
    selection: Selection,
    reached: Tally,
    echoed: Tally,
    seen: Mutex<Seen>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Taken,
    PassedOver,
    SetAside,
}

impl Sieve {
    pub(super) fn new(selection: Selection, mode: TrialMode) -> Self {
        let (reached, echoed, seen) = Default::default();
        Self { mode, selection, reached, echoed, seen }
    }

    /// Counts one more record, and says what becomes of it.
    pub(crate) fn sift(&self) -> Fate {
        let number = self.reached.get();
        self.reached.add(1);
        match &self.selection {
            Selection { range, .. } if number < range.start => Fate::PassedOver,
            Selection { set_aside, .. } if set_aside.contains(&number) => Fate::SetAside,
            _ => Fate::Taken,
        }
    }

    pub(crate) fn reached(&self) -> u64 {
        self.reached.get()
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.reached.get() >= self.selection.range.end
    }

    /// Whether anyone will look at the record that was just set aside.
    pub(super) fn wants_suspect(&self) -> bool {
        self.mode != TrialMode::Dry || self.selection.set_aside.last() == Some(&(self.reached.get() - 1))
    }

    pub(super) fn note_suspect(&self, suspect: Suspect) {
        self.seen().suspect = Some(suspect);
    }

    /// Notes a line that a sample's map emitted.
    pub(crate) fn echo(&self, line: &[u8]) {
        if self.echoed.get() < MAX_ECHO_BYTES as u64 {
            let line = legible(line);
            self.echoed.add((line.len() + LINE_OVERHEAD) as u64);
            self.seen().emitted.push(line);
        }
    }

    pub(super) fn take_seen(&self, attempt: &Attempt) -> Seen {
        let (reached, tallies) = (self.reached.get(), &attempt.tallies);
        let likely = match attempt.step.program {
            // A command is fed far ahead of its work, but many write one line for each record.
            Program::Commands(_) => {
                let answered =
                    self.selection.range.start + tallies.map_output.get() + tallies.reduce_output.get();
                Some(
                    self.selection
                        .set_aside
                        .iter()
                        .fold(answered, |next, &aside| next + u64::from(aside <= next)),
                )
            }
            _ => reached.checked_sub(1),
        };
        Seen { reached, likely, ..std::mem::take(&mut self.seen()) }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The start of a record, with `\xNN` for bytes that are not UTF-8.
pub(super) fn legible(record: &[u8]) -> String {
    let mut text = String::new();
    for chunk in record[..record.len().min(MAX_TEXT_BYTES)].utf8_chunks() {
        let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    if record.len() > MAX_TEXT_BYTES {
        let _ = write!(text, "... ({} bytes in all)", record.len());
    }
    text
}

/// The selected groups of a partition.
pub(super) struct SiftedGroups<'a> {
    records: &'a mut dyn Sorted,
    sieve: &'a Sieve,
    lens: Lens,
    /// The group that `records` stands in, or `None` once no more are wanted.
    group: Option<Vec<u8>>,
}

impl<'a> SiftedGroups<'a> {
    pub(super) fn new(records: &'a mut dyn Sorted, sieve: &'a Sieve, lens: Lens) -> Result<Self> {
        let mut sifted = Self { records, sieve, lens, group: None };
        sifted.find_group()?;
        Ok(sifted)
    }

    fn find_group(&mut self) -> Result<()> {
        loop {
            let next = self.records.current().filter(|_| !self.sieve.is_exhausted());
            self.group = next.map(|(key, _)| (self.lens.group)(key).to_vec());
            let Some((key, _)) = next else { return Ok(()) };
            match self.sieve.sift() {
                Fate::Taken => return Ok(()),
                Fate::PassedOver => drop(self.pass_group(0)?),
                Fate::SetAside => {
                    let key = legible(&(self.lens.show)(key, None));
                    let (records, first_records) = self.pass_group(RECORDS_OF_A_KEY)?;
                    self.sieve.note_suspect(Suspect::Key { key, records, first_records });
                }
            }
        }
    }

    /// Returns the group's size, and as many of its records as are to be `shown`.
    fn pass_group(&mut self, shown: usize) -> Result<(u64, Vec<String>)> {
        let (mut size, mut first) = (0, Vec::new());
        while let Some((key, value)) = self.in_group() {
            if first.len() < shown {
                first.push(legible(&(self.lens.show)(key, Some(value))));
            }
            size += 1;
            self.records.advance()?;
        }
        Ok((size, first))
    }

    fn in_group(&self) -> Option<(&[u8], &[u8])> {
        self.records.current().filter(|(key, _)| self.group.as_deref() == Some((self.lens.group)(key)))
    }
}

impl Sorted for SiftedGroups<'_> {
    fn current(&self) -> Option<(&[u8], &[u8])> {
        self.group.as_ref().and(self.records.current())
    }

    fn advance(&mut self) -> Result<()> {
        self.records.advance()?;
        if self.in_group().is_some() { Ok(()) } else { self.find_group() }
    }
}
