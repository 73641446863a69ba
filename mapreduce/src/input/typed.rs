//! The types that a mapper can ask its records to be.

use std::marker::PhantomData;
use std::ops::Range;

use serde::de::DeserializeOwned;

use super::Reader;
use crate::error::Kind;
use crate::{Error, InputFile, InputFormat, RecordReader, Result};

/// What a mapper can take from jetmill's own input formats. The trait is sealed.
///
/// - `[u8]`: a line without its ending, whatever its bytes.
/// - `str`: the same, where a line that is not UTF-8 is an error.
/// - Any type that serde can deserialize: a line of JSON.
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
        Ok(Box::new(Json { lines: super::open(file, range)?, parsed: None }))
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
            Error::of(
                Kind::BadRecord,
                format_args!("a line is not UTF-8 ({error}); a mapper of `[u8]` takes any bytes"),
            )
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
}

struct Json<T> {
    lines: Reader<[u8]>,
    parsed: Option<T>,
}

impl<T: DeserializeOwned> RecordReader for Json<T> {
    type Record = T;

    fn advance(&mut self) -> Result<bool> {
        while self.lines.advance()? {
            if self.lines.record().trim_ascii().is_empty() {
                continue;
            }
            self.parsed = Some(serde_json::from_slice(self.lines.record()).map_err(|error| {
                let wanted = std::any::type_name::<T>();
                Error::of(Kind::BadRecord, format_args!("a line is not the JSON of a `{wanted}`: {error}"))
            })?);
            return Ok(true);
        }
        Ok(false)
    }

    fn record(&self) -> &T {
        self.parsed.as_ref().expect("a record is asked for only after one was read")
    }

    fn offset(&self) -> Option<u64> {
        self.lines.offset()
    }
}
