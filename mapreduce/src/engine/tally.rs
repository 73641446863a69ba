//! A count that is cheap enough to keep per record, and that another thread can watch.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thread adds to it at a time, so adding needs no locked instruction.
#[derive(Debug, Default)]
pub(crate) struct Tally(AtomicU64);

impl Tally {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
