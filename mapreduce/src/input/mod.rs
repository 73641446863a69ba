//! Reading records from a split's files.
//!
//! [`cut`] and [`open`] are jetmill's own formats, with records as bytes. `typed` makes those into what a
//! mapper asks for, and `records` strings the files of a split together.
//!
//! The formats made of text stand on three layers: `compression` gives a file's bytes, `lines` finds the
//! records in them, and `text` decodes those.

mod compression;
mod csv;
mod cuts;
mod file;
mod format;
mod json;
mod lines;
mod listing;
#[cfg(feature = "parquet")]
mod parquet;
mod path;
mod piece;
mod records;
#[cfg(test)]
mod tests;
mod text;
mod typed;

use std::ops::Range;
use std::sync::Arc;

use jetmill_config::format::InputKind;

use self::csv::CsvRows;
pub(crate) use self::cuts::{cut, why_uncut};
pub use self::file::InputFile;
pub use self::format::{InputFormat, RecordReader};
use self::json::{AsJson, JsonLines};
use self::lines::{Delimiter, Newline};
pub(crate) use self::listing::files_of;
use self::path::LocalPath;
pub use self::piece::Piece;
pub(crate) use self::piece::describe;
pub use self::records::Records;
use self::text::Text;
pub use self::typed::Record;
pub(crate) use self::typed::StandardFormat;
use crate::Result;
use crate::engine::budget::Budget;
use crate::task::Attempt;

pub(crate) type Reader<I> = Box<dyn RecordReader<Record = I>>;

/// What it takes to read the pieces in [`Attempt::split`].
#[derive(Clone, Copy)]
pub(crate) struct Split<'a> {
    pub attempt: &'a Arc<Attempt>,
    pub budget: Budget,
    /// When set, only this many records are read from the start of each piece.
    pub sample: Option<u64>,
}

impl Split<'_> {
    pub(crate) fn file(&self, piece: &Piece) -> InputFile {
        InputFile::new(piece, self.attempt, self.budget, self.sample.is_none())
    }
}

/// Reads the records that start in `range`, in the format of the input that `file` came from.
pub(crate) fn open(file: InputFile, range: Range<u64>) -> Result<Reader<[u8]>> {
    let limit = file.budget.record;
    Ok(match file.format().kind.clone() {
        InputKind::Text | InputKind::NLine { .. } => Text::open(file, range, Newline, limit)?.into_reader(),
        InputKind::Delimited { delimiter } => {
            Text::open(file, range, Delimiter::new(&delimiter), limit)?.into_reader()
        }
        InputKind::Jsonl => AsJson::reader(JsonLines::open(file, range)?, limit),
        InputKind::Csv(options) => AsJson::reader(CsvRows::open(file, range, options)?, limit),
        #[cfg(feature = "parquet")]
        InputKind::Parquet { columns } => AsJson::reader(parquet::Rows::open(file, range, &columns)?, limit),
        #[cfg(not(feature = "parquet"))]
        InputKind::Parquet { .. } => return Err(crate::Error::without_parquet()),
        InputKind::File => Box::new(LocalPath::fetch(file)?),
    })
}
