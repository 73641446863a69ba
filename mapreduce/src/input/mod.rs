//! Reading records from a split's files.
//!
//! [`cut`] and [`open`] are jetmill's own formats, with records as bytes. `typed` makes those into what a
//! mapper asks for, and `records` strings the files of a split together.

mod file;
mod format;
mod lines;
mod piece;
mod records;
mod typed;

use std::io::{Seek, SeekFrom};
use std::ops::Range;

pub use self::file::InputFile;
pub use self::format::{InputFormat, RecordReader};
use self::lines::LineReader;
pub use self::piece::Piece;
pub(crate) use self::piece::describe;
pub use self::records::Records;
pub use self::typed::Record;
pub(crate) use self::typed::StandardFormat;
use crate::Result;
use crate::engine::budget::Budget;
use crate::task::Attempt;

pub(crate) type Reader<I> = Box<dyn RecordReader<Record = I>>;

/// What it takes to read the pieces in [`Attempt::split`].
#[derive(Clone, Copy)]
pub(crate) struct Split<'a> {
    pub attempt: &'a Attempt,
    pub budget: Budget,
    /// When set, only this many records are read from the start of each piece.
    pub sample: Option<u64>,
}

impl Split<'_> {
    pub(crate) fn file(&self, piece: &Piece) -> InputFile {
        InputFile::new(piece, self.budget, self.sample.is_none())
    }
}

/// Cuts a file into equal ranges of at most `split_size` bytes. An empty file is one empty range.
pub(crate) fn cut(file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
    let size = file.size();
    let count = size.div_ceil(split_size).max(1);
    let edge = |index: u64| (u128::from(size) * u128::from(index) / u128::from(count)) as u64;
    Ok((0..count).map(|index| edge(index)..edge(index + 1)).collect())
}

/// Reads the records that start in `range`.
pub(crate) fn open(mut file: InputFile, range: Range<u64>) -> Result<Reader<[u8]>> {
    file.seek(SeekFrom::Start(lines::first_byte(&range)))?;
    let max_line = file.budget.record;
    Ok(Box::new(LineReader::new(file, range, max_line)))
}
