//! The shuffle, in bytes: a record is a partition, a key and a value, and sorts by the key's bytes.
//!
//! A map's records pass through a [`table`] that combines them, then a [`sorter`], which writes one shuffle
//! [`object`] made of [`block`]s. A reduce merges its segments of those objects as [`runs`].
//!
//! Nothing here knows a file format, or where objects are stored. `docs/design/data-path.md` is the tour.

pub mod background;
pub mod block;
pub mod combine;
mod frame;
mod hint;
pub mod merge;
pub mod object;
pub mod partition;
pub mod runs;
pub mod sort;
pub mod sorter;
pub mod table;
#[cfg(test)]
mod tests;

use jetmill_record::Result;

pub use crate::frame::same_key;

/// Takes records.
pub trait Collect {
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
}

impl<F: FnMut(&[u8], &[u8]) -> Result<()>> Collect for F {
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self(key, value)
    }
}

/// A cursor over records in key order. It starts on the first.
pub trait Sorted {
    /// The key and the value, or `None` at the end.
    fn current(&self) -> Option<(&[u8], &[u8])>;

    fn advance(&mut self) -> Result<()>;

    /// Moves records to `out` for as long as it is cheap to see that each is the last of its key.
    fn copy_unrepeated(&mut self, _out: &mut dyn Collect) -> Result<()> {
        Ok(())
    }
}

/// Moves all that is left of `records` to `out`.
pub fn copy(records: &mut (impl Sorted + ?Sized), out: &mut (impl Collect + ?Sized)) -> Result<()> {
    while let Some((key, value)) = records.current() {
        out.collect(key, value)?;
        records.advance()?;
    }
    Ok(())
}
