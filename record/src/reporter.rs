//! All that a format may tell the task that uses it: count, note, alive, and read so far.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jetmill_protocol::Finding;

use crate::tally::Tally;

/// A split may hold thousands of files, and its report must fit in one message.
const FINDINGS_OF_A_KIND: usize = 100;

/// One thread reports, and another may watch.
#[derive(Default)]
pub struct Reporter {
    signs_of_life: Tally,
    read_to: Tally,
    is_muted: AtomicBool,
    reported: Mutex<Reported>,
}

/// What has been counted and noted.
#[derive(Clone, Default)]
pub struct Reported {
    pub counts: BTreeMap<&'static str, u64>,
    pub findings: Vec<Finding>,
    /// See [`Reporter::uses_a_window`].
    pub has_window: bool,
}

impl Reporter {
    /// Adds to one of jetmill's own counters.
    pub fn count(&self, name: &'static str, amount: u64) {
        if !self.is_muted.load(Relaxed) {
            *self.lock().counts.entry(name).or_default() += amount;
        }
    }

    /// Tells the job's owner something worth knowing. `kind` is a stable label for programs.
    pub fn note(&self, kind: &str, message: String) {
        let findings = &mut self.lock().findings;
        let has_room = findings.iter().filter(|finding| finding.kind == kind).count() < FINDINGS_OF_A_KIND;
        if has_room && !self.is_muted.load(Relaxed) {
            findings.push(Finding { kind: kind.to_owned(), message });
        }
    }

    /// Like [`note`](Self::note), for what several readers of one file may each find.
    pub fn note_once(&self, kind: &str, message: String) {
        if !self.lock().findings.iter().any(|finding| finding.message == message) {
            self.note(kind, message);
        }
    }

    /// Says that a codec is in use whose window depends on the task's memory. With less memory, a decoder may refuse a
    /// file whose window it barely touched, and an encoder compresses worse. A peak shows neither.
    pub fn uses_a_window(&self) {
        self.lock().has_window = true;
    }

    /// Shows progress, so that the attempt does not time out.
    #[inline]
    pub fn alive(&self) {
        self.signs_of_life.add(1);
    }

    /// Says how far the current file has been read, in its stored bytes.
    pub fn has_read_to(&self, position: u64) {
        self.read_to.set(position);
        self.alive();
    }

    fn lock(&self) -> MutexGuard<'_, Reported> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The task's side.
impl Reporter {
    pub fn reported(&self) -> Reported {
        self.lock().clone()
    }

    /// With `is_repeat`, nothing is counted or noted during `read`, since another task reads the same and reports it.
    pub fn muted_if<T>(&self, is_repeat: bool, read: impl FnOnce() -> T) -> T {
        let was_muted = self.is_muted.load(Relaxed);
        self.is_muted.store(was_muted || is_repeat, Relaxed);
        let result = read();
        self.is_muted.store(was_muted, Relaxed);
        result
    }

    /// Forgets the counts and the findings.
    pub fn clear(&self) {
        *self.lock() = Reported::default();
    }

    pub fn signs_of_life(&self) -> u64 {
        self.signs_of_life.get()
    }

    pub fn read_to(&self) -> u64 {
        self.read_to.get()
    }
}
