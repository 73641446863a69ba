//! Writing records to a task's output files.
//!
//! A record is encoded as soon as it is emitted: as its final line for text and JSON Lines, and as a `row`
//! for the formats that have columns. A `part` takes encoded records, straight away or, for a named output,
//! from the `spool` once the task is done.

mod columns;
mod compression;
mod csv;
mod fields;
mod format;
pub(crate) mod formula;
mod jsonl;
#[cfg(feature = "parquet")]
mod parquet;
mod part;
mod row;
mod spool;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use jetmill_config::format::OutputKind;
use jetmill_protocol::StagedFile;
use serde::Serialize;

use self::fields::Fields;
pub(crate) use self::format::write_own_format;
pub use self::format::{OutputFile, OutputFormat, RecordWriter};
use self::part::Part;
use self::row::RowEncoder;
use self::spool::Spool;
use self::text::Line;
use crate::Result;
use crate::engine::budget::Budget;
use crate::task::Attempt;

/// Lines are handed to the file once there are this many bytes of them.
const BUFFER: usize = 256 << 10;

const MAX_DESCRIPTION_BYTES: usize = 80;

/// Where an attempt's output goes.
pub(crate) struct Destination {
    pub directory: jetmill_storage::Output,
    pub attempt: Arc<Attempt>,
    pub budget: Budget,
}

impl Destination {
    fn format(&self) -> &jetmill_config::format::OutputFormat {
        &self.attempt.step.output.format
    }
}

/// Writes records as the step's spec says.
pub(crate) struct Output {
    destination: Destination,
    /// Text needs none.
    rows: Option<Box<RowEncoder>>,
    /// Encoded records that the part has yet to get.
    buffer: Vec<u8>,
    flush_at: usize,
    records: u64,
    part: Option<Part>,
    named: Spool,
}

impl Output {
    pub(crate) fn create(destination: Destination) -> Result<Self> {
        let format = destination.format();
        let rows = (format.kind != OutputKind::Text).then(|| Box::new(RowEncoder::new(format)));
        // A row that does not fit the columns should fail while its input is still the current record.
        let flush_at = if part::has_columns(format) { 0 } else { BUFFER };
        let named = Spool::new(&destination);
        Ok(Self { destination, rows, buffer: Vec::new(), flush_at, records: 0, part: None, named })
    }

    #[inline]
    pub(crate) fn write(&mut self, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        encode(&mut self.rows, key, value, &mut self.buffer)?;
        self.end_record()
    }

    /// Writes the line that `pieces` make up. Other formats than text take its fields, or its JSON object.
    #[inline]
    pub(crate) fn write_line(&mut self, pieces: &[&[u8]]) -> Result<()> {
        if self.rows.as_ref().is_some_and(|rows| rows.is_spacing(pieces)) {
            return Ok(());
        }
        encode_line(&mut self.rows, pieces, &mut self.buffer)?;
        self.end_record()
    }

    /// Like [`write`](Self::write), to the named output.
    pub(crate) fn write_to(
        &mut self,
        name: &[u8],
        key: &impl Serialize,
        value: &impl Serialize,
    ) -> Result<()> {
        self.named.add(name, |out| encode(&mut self.rows, key, value, out))
    }

    /// Like [`write_line`](Self::write_line), to the named output.
    pub(crate) fn write_line_to(&mut self, name: &[u8], pieces: &[&[u8]]) -> Result<()> {
        self.named.add(name, |out| encode_line(&mut self.rows, pieces, out))
    }

    pub(crate) fn finish(mut self) -> Result<Vec<StagedFile>> {
        let format = self.destination.format();
        // Readers stumble over a table that has no columns.
        let lacks_columns = part::has_columns(format) && format.columns.is_empty();
        if self.records > 0 || !(format.lazy || lacks_columns) {
            self.flush()?;
        }
        let mut files = Vec::from_iter(self.part.map(|part| part.finish(self.records)).transpose()?);
        self.named.write_parts(&self.destination, &mut files)?;
        Ok(files)
    }

    #[inline]
    fn end_record(&mut self) -> Result<()> {
        self.records += 1;
        if self.buffer.len() >= self.flush_at { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let part = match &mut self.part {
            Some(part) => part,
            none => none.insert(Part::create(&self.destination, None, 0)?),
        };
        part.write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

#[inline]
fn encode(
    rows: &mut Option<Box<RowEncoder>>,
    key: &impl Serialize,
    value: &impl Serialize,
    out: &mut Vec<u8>,
) -> Result<()> {
    if let Some(rows) = rows {
        return rows.encode(key, value, out);
    }
    as_text(key, value, out)?;
    out.push(b'\n');
    Ok(())
}

#[inline]
fn encode_line(rows: &mut Option<Box<RowEncoder>>, pieces: &[&[u8]], out: &mut Vec<u8>) -> Result<()> {
    if let Some(rows) = rows {
        return rows.encode_line(pieces, out);
    }
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    out.push(b'\n');
    Ok(())
}

/// Appends a record as a line of text, without its ending.
#[inline]
pub(crate) fn as_text(key: &impl Serialize, value: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    let mut line = Line::new(out);
    line.append(key)?;
    line.append(value)
}

/// The start of a key as text, for people.
pub(crate) fn describe(key: &impl Serialize) -> String {
    let mut text = Vec::new();
    // Keys have no part that text cannot hold.
    let _ = as_text(key, &(), &mut text);
    text.truncate(MAX_DESCRIPTION_BYTES);
    String::from_utf8_lossy(&text).into_owned()
}
