//! The traits behind every way of reading a file.

use std::borrow::Cow;
use std::ops::Range;

use crate::{InputFile, Result};

/// A job's own way of cutting files and reading records, for [`Job::map_from`](crate::Job::map_from).
pub trait InputFormat {
    /// What the mapper gets.
    type Record: ?Sized + 'static;

    /// Cuts a file into ranges of about `split_size` bytes that can be read apart. Each record must
    /// belong to exactly one. By default a file is read whole.
    ///
    /// This runs for every input file before the maps start, so read as little as you can.
    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
        let _ = split_size;
        Ok(std::iter::once(0..file.size()).collect())
    }

    /// Starts reading the records that belong to `range`. `file` stands at the start of the range, and
    /// may be read beyond it.
    fn open(
        &self,
        file: InputFile,
        range: Range<u64>,
    ) -> Result<Box<dyn RecordReader<Record = Self::Record>>>;
}

/// Reads the records of one range of a file, and lends each in turn.
pub trait RecordReader {
    /// What the mapper gets.
    type Record: ?Sized;

    /// Moves to the next record. Returns false when there is none.
    fn advance(&mut self) -> Result<bool>;

    /// The current record. It is asked for only after `advance` has returned true.
    fn record(&self) -> &Self::Record;

    /// The byte of the file at which the current record starts, or the one that failed to be read.
    fn offset(&self) -> Option<u64> {
        None
    }

    /// The current record, or the one that failed to be read, as people would read it.
    fn text(&self) -> Option<Cow<'_, [u8]>> {
        None
    }
}
