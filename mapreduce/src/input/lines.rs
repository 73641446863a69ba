//! Lines of text. LF, CRLF and a lone CR each end one, and a line belongs to the range in which it starts.

use std::io::{ErrorKind, Read};
use std::ops::Range;

use crate::engine::budget::record_too_long;
use crate::{RecordReader, Result};

const MAX_READ: usize = 256 << 10;

/// How much is read past the end of the range, at first, to finish its last line.
const OVERSHOOT: usize = 4 << 10;

pub(super) struct LineReader<R> {
    source: R,
    buffer: Vec<u8>,
    /// Where the buffer starts in the file.
    buffer_offset: u64,
    /// The part of the buffer that is filled and not yet returned.
    unread: Range<usize>,
    line: Range<usize>,
    /// The last line ended with a CR, so an LF may follow that belongs to it.
    after_cr: bool,
    /// The source starts inside a line of an earlier range, or on its ending.
    mid_line: bool,
    end: u64,
    max_line: usize,
}

/// Where a reader's source must start: only the byte before a range tells whether a line starts with it.
pub(super) fn first_byte(range: &Range<u64>) -> u64 {
    range.start.saturating_sub(1)
}

impl<R: Read> LineReader<R> {
    /// Reads the lines that start in `range`, from a source that runs from [`first_byte`] to the end.
    pub(super) fn new(source: R, range: Range<u64>, max_line: usize) -> Self {
        let capacity = (range.end - range.start).min((MAX_READ - OVERSHOOT) as u64) as usize + OVERSHOOT;
        Self {
            source,
            buffer: vec![0; capacity],
            buffer_offset: first_byte(&range),
            unread: 0..0,
            line: 0..0,
            after_cr: false,
            mid_line: range.start > 0,
            end: range.end,
            max_line,
        }
    }

    fn position(&self) -> u64 {
        self.buffer_offset + self.unread.start as u64
    }

    /// Consumes through the first line ending that is `from` or more into the unread bytes, if any.
    #[inline]
    fn take_line(&mut self, from: usize) -> bool {
        let from = self.unread.start + from;
        let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[from..self.unread.end]) else {
            return false;
        };
        self.line = self.unread.start..from + found;
        self.after_cr = self.buffer[self.line.end] == b'\r';
        self.unread.start = self.line.end + 1;
        true
    }

    /// Drops the line that an earlier range reads, without holding it or looking past this range.
    #[cold]
    fn skip_partial_line(&mut self) -> Result<()> {
        while !self.take_line(0) {
            self.unread.start = self.unread.end;
            if self.position() >= self.end || !self.fill()? {
                break;
            }
        }
        self.mid_line = false;
        Ok(())
    }

    /// Reads more, keeping the unread bytes. Returns false at the end of the file.
    fn fill(&mut self) -> Result<bool> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.buffer_offset = self.position();
            (self.unread, self.line) = (0..self.unread.len(), 0..0);
        }
        if self.unread.end == self.buffer.len() {
            // Only the part that is resized into becomes resident.
            self.buffer.resize(self.buffer.len() + self.buffer.len().min(MAX_READ), 0);
        }
        let room_end = self.buffer.len().min(self.unread.end + MAX_READ);
        loop {
            match self.source.read(&mut self.buffer[self.unread.end..room_end]) {
                Ok(len) => {
                    self.unread.end += len;
                    return Ok(len > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl<R: Read> RecordReader for LineReader<R> {
    type Record = [u8];

    fn advance(&mut self) -> Result<bool> {
        if self.mid_line {
            self.skip_partial_line()?;
        }
        if std::mem::take(&mut self.after_cr) && (!self.unread.is_empty() || self.fill()?) {
            self.unread.start += usize::from(self.buffer[self.unread.start] == b'\n');
        }
        if self.position() >= self.end {
            return Ok(false);
        }
        let mut searched = 0;
        while !self.take_line(searched) {
            searched = self.unread.len();
            if searched > self.max_line || !self.fill()? {
                self.line = self.unread.clone();
                self.unread.start = self.unread.end;
                if searched == 0 {
                    return Ok(false);
                }
                break;
            }
        }
        if self.line.len() > self.max_line { Err(record_too_long(self.max_line)) } else { Ok(true) }
    }

    fn record(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    fn offset(&self) -> Option<u64> {
        Some(self.buffer_offset + self.line.start as u64)
    }
}
