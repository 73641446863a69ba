//! The types that a mapper can ask its records to be.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use jetmill_config::format::InputKind;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::json::{JsonLines, Structured};
use super::{CsvRows, Reader};
use crate::error::Kind;
use crate::{Error, InputFile, InputFormat, RecordReader, Result};

/// What a mapper can take from jetmill's own input formats. The trait is sealed.
///
/// - `[u8]`: a line without its ending, whatever its bytes. A row of CSV or Parquet comes as a JSON object.
/// - `str`: the same, where a line that is not UTF-8 is an error.
/// - Any type that serde can deserialize: a line of JSON, a row of CSV or Parquet by the names of its
///   columns, or the path that `--input-format file` gives.
pub trait Record: Open {}

impl<T: Open + ?Sized> Record for T {}

pub trait Open: 'static {
    fn open_records(file: InputFile, range: Range<u64>) -> Result<Reader<Self>>;
}

/// Reads files as the step's spec says, and gives records as `I`.
pub(crate) struct StandardFormat<I: ?Sized>(PhantomData<I>);

impl<I: ?Sized> Default for StandardFormat<I> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<I: Record + ?Sized> InputFormat for StandardFormat<I> {
    type Record = I;

    fn cut(&self, file: &mut InputFile, split_size: u64) -> Result<Vec<Range<u64>>> {
        super::cut(file, split_size)
    }

    fn open(&self, file: InputFile, range: Range<u64>) -> Result<Reader<I>> {
        I::open_records(file, range)
    }
}

impl Open for [u8] {
    fn open_records(file: InputFile, range: Range<u64>) -> Result<Reader<Self>> {
        super::open(file, range)
    }
}

impl Open for str {
    fn open_records(file: InputFile, range: Range<u64>) -> Result<Reader<Self>> {
        Ok(Box::new(Utf8 { lines: super::open(file, range)?, text: String::new() }))
    }
}

impl<T: DeserializeOwned + 'static> Open for T {
    fn open_records(file: InputFile, range: Range<u64>) -> Result<Reader<Self>> {
        Ok(match file.format().kind.clone() {
            InputKind::Jsonl => Typed::reader(JsonLines::open(file, range)?),
            InputKind::Csv(options) => Typed::reader(CsvRows::open(file, range, options)?),
            #[cfg(feature = "parquet")]
            InputKind::Parquet { columns } => {
                Typed::reader(super::parquet::Rows::open(file, range, &columns)?)
            }
            InputKind::File => Box::new(TypedPath { path: str::open_records(file, range)?, parsed: None }),
            _ => Typed::reader(JsonLines::over(file, range)?),
        })
    }
}

struct Utf8 {
    lines: Reader<[u8]>,
    text: String,
}

impl RecordReader for Utf8 {
    type Record = str;

    fn advance(&mut self) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        let text = str::from_utf8(self.lines.record()).map_err(|error| {
            let remedy = "give the file's --encoding, or write a mapper of `[u8]`, which takes any bytes";
            Error::of(Kind::BadRecord, format_args!("a line is not UTF-8 ({error}): {remedy}"))
        })?;
        text.clone_into(&mut self.text);
        Ok(true)
    }

    fn record(&self) -> &str {
        &self.text
    }

    fn offset(&self) -> Option<u64> {
        self.lines.offset()
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        self.lines.text()
    }
}

const READ_FIRST: &str = "a record is asked for only after one was read";

struct Typed<S, T> {
    records: S,
    parsed: Option<T>,
}

impl<S: Structured, T: DeserializeOwned + 'static> Typed<S, T> {
    fn reader(records: S) -> Reader<T> {
        Box::new(Self { records, parsed: None })
    }
}

impl<S: Structured, T: DeserializeOwned> RecordReader for Typed<S, T> {
    type Record = T;

    fn advance(&mut self) -> Result<bool> {
        self.parsed = self.records.next_as()?;
        Ok(self.parsed.is_some())
    }

    fn record(&self) -> &T {
        self.parsed.as_ref().expect(READ_FIRST)
    }

    fn offset(&self) -> Option<u64> {
        self.records.offset()
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        self.records.text()
    }
}

struct TypedPath<T> {
    path: Reader<str>,
    parsed: Option<T>,
}

impl<T: DeserializeOwned> RecordReader for TypedPath<T> {
    type Record = T;

    fn advance(&mut self) -> Result<bool> {
        if !self.path.advance()? {
            return Ok(false);
        }
        let parsed = T::deserialize(self.path.record().into_deserializer());
        self.parsed = Some(parsed.map_err(|error: value::Error| {
            Error::permanent(format_args!("--input-format file gives a path: {error}"))
        })?);
        Ok(true)
    }

    fn record(&self) -> &T {
        self.parsed.as_ref().expect(READ_FIRST)
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        self.path.text()
    }
}
