//! An input file as a stream of bytes, wherever it is stored.

use std::io::{self, Read, Seek, SeekFrom};

use jetmill_storage::{ObjectStream, ReadAhead};

use super::Piece;
use crate::engine::budget::Budget;

/// An input file, as it was when the job was planned: once it has changed, reading fails.
///
/// Nothing is opened until the first read. Reads are not buffered, so make them large, or use a
/// [`BufReader`](std::io::BufReader). On S3 each seek costs a request.
pub struct InputFile {
    piece: Piece,
    pub(crate) budget: Budget,
    ahead: ReadAhead,
    position: u64,
    stream: Option<ObjectStream>,
}

impl InputFile {
    /// Stands at the start of `piece`. With `in_full`, all of the piece is expected to be read.
    pub(super) fn new(piece: &Piece, budget: Budget, in_full: bool) -> Self {
        let ahead = ReadAhead { memory: budget.transfer, until: if in_full { piece.range().end } else { 0 } };
        Self { piece: piece.clone(), budget, ahead, position: piece.range().start, stream: None }
    }

    /// Its absolute path, or its `s3://` URL.
    pub fn url(&self) -> &str {
        self.piece.url()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.piece.file_size()
    }
}

impl Read for InputFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let object = &self.piece.object;
        if self.position >= object.size {
            return Ok(0);
        }
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(object.stream(self.position..object.size, self.ahead)?),
        };
        let len = stream.read(buffer)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for InputFile {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.size().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        let position = position.ok_or_else(|| io::Error::other("cannot seek before the start of a file"))?;
        if position != self.position {
            (self.position, self.stream) = (position, None);
        }
        Ok(position)
    }
}
