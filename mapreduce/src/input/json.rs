//! Records that have structure: JSON Lines, and the rows of CSV and Parquet, which commands get as JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::lines::{BYTE_ORDER_MARK, Newline};
use super::{Reader, Text};
use crate::engine::budget::record_too_long;
use crate::error::Kind;
use crate::{Error, InputFile, RecordReader, Result};

pub(super) trait Structured: 'static {
    /// Writes the next record as one line of JSON. Returns false when there is none.
    fn next_as_json(&mut self, out: &mut Bounded) -> Result<bool>;

    fn next_as<T: DeserializeOwned>(&mut self) -> Result<Option<T>>;

    fn offset(&self) -> Option<u64>;

    fn text(&self) -> Option<Cow<'_, [u8]>>;
}

/// A record being written out, which may be many times the size of what it is made from.
pub(super) struct Bounded {
    pub bytes: Vec<u8>,
    pub limit: usize,
}

impl Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(record_too_long(self.limit).into_io());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct AsJson<S>(S, Bounded);

impl<S: Structured> AsJson<S> {
    pub(super) fn reader(records: S, limit: usize) -> Reader<[u8]> {
        Box::new(Self(records, Bounded { bytes: Vec::new(), limit }))
    }
}

impl<S: Structured> RecordReader for AsJson<S> {
    type Record = [u8];

    fn advance(&mut self) -> Result<bool> {
        self.1.bytes.clear();
        self.0.next_as_json(&mut self.1)
    }

    fn record(&self) -> &[u8] {
        &self.1.bytes
    }

    fn offset(&self) -> Option<u64> {
        self.0.offset()
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        if self.1.bytes.is_empty() { self.0.text() } else { Some(self.record().into()) }
    }
}

/// One JSON value on each line that is not blank.
pub(super) struct JsonLines {
    lines: Reader<[u8]>,
    extension: String,
}

impl JsonLines {
    pub(super) fn open(file: InputFile, range: Range<u64>) -> Result<Self> {
        let (extension, limit) = (file.extension(), file.budget.record);
        Ok(Self { lines: Text::open(file, range, Newline, limit)?.into_reader(), extension })
    }

    /// Takes the JSON from records that end some other way.
    pub(super) fn over(file: InputFile, range: Range<u64>) -> Result<Self> {
        Ok(Self { extension: file.extension(), lines: super::open(file, range)? })
    }

    fn line(&self) -> &[u8] {
        let line = self.lines.record();
        // Files that were concatenated keep their marks.
        line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)
    }

    #[cold]
    fn explain<T>(&self, error: serde_json::Error) -> Error {
        let line = self.line().trim_ascii();
        let advice = if line.contains(&0) {
            ". If the file is UTF-16, give --encoding utf-16le or utf-16be".to_owned()
        } else if matches!(self.extension.as_str(), "csv" | "tsv") {
            format!(". Give --input-format {}", self.extension)
        } else if matches!(line, b"[" | b"{" | b"[{" | [b'[', b'{', .., b',']) {
            ". Each record must be on a line of its own, as `jq -c` writes them".to_owned()
        } else {
            String::new()
        };
        let problem = error.to_string().replace(" line 1 column ", " column ");
        let wanted = match error.is_data() {
            true => format!("the JSON of a `{}`", std::any::type_name::<T>()),
            false => "JSON".to_owned(),
        };
        Error::of(Kind::BadRecord, format_args!("a line is not {wanted}: {problem}{advice}"))
    }
}

impl Structured for JsonLines {
    fn next_as_json(&mut self, out: &mut Bounded) -> Result<bool> {
        let found = self.next_as::<IgnoredAny>()?.is_some();
        if found {
            out.write_all(self.line())?;
        }
        Ok(found)
    }

    fn next_as<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while self.lines.advance()? {
            if !self.line().trim_ascii().is_empty() {
                let line = str::from_utf8(self.line()).map_err(|_| not_utf8())?;
                return serde_json::from_str(line).map(Some).map_err(|error| self.explain::<T>(error));
            }
        }
        Ok(None)
    }

    fn offset(&self) -> Option<u64> {
        self.lines.offset()
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        self.lines.text()
    }
}

#[cold]
pub(super) fn not_utf8() -> Error {
    Error::of(
        Kind::BadRecord,
        "a record is not UTF-8: give the file's --encoding, such as windows-1252 or gbk",
    )
}
