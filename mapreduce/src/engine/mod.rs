//! The data path, in bytes: records are a partition, a key and a value, and sort by the key's bytes.
//!
//! Nothing here knows a job's types or where objects are stored. `docs/data-path.md` is the tour.

pub(crate) mod block;
pub(crate) mod budget;
pub(crate) mod combine;
mod frame;
pub(crate) mod hint;
pub(crate) mod merge;
pub(crate) mod partition;
pub(crate) mod runs;
pub(crate) mod shuffle;
pub(crate) mod sort;
pub(crate) mod sorter;
pub(crate) mod table;
pub(crate) mod tally;
#[cfg(test)]
mod tests;

use crate::Result;

/// Takes records.
pub(crate) trait Collect {
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
}

impl<F: FnMut(&[u8], &[u8]) -> Result<()>> Collect for F {
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self(key, value)
    }
}

/// A cursor over records in key order. It starts on the first.
pub(crate) trait Sorted {
    /// The key and the value, or `None` at the end.
    fn current(&self) -> Option<(&[u8], &[u8])>;

    fn advance(&mut self) -> Result<()>;
}

/// Moves all that is left of `records` to `out`.
pub(crate) fn copy(records: &mut (impl Sorted + ?Sized), out: &mut (impl Collect + ?Sized)) -> Result<()> {
    while let Some((key, value)) = records.current() {
        out.collect(key, value)?;
        records.advance()?;
    }
    Ok(())
}
