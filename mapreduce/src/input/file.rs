//! An input file as a stream of bytes, wherever it is stored.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use jetmill_config::InputSpec;
use jetmill_config::format::{Compression, InputFormat, InputKind};
use jetmill_storage::{ObjectStream, ReadAhead};

use super::{Piece, compression};
use crate::Result;
use crate::engine::budget::Budget;
use crate::task::Attempt;

/// An input file, as it was when the job was planned: once it has changed, reading fails.
///
/// Nothing is opened until the first read. Reads are not buffered, so make them large, or use a
/// [`BufReader`](std::io::BufReader). On S3 each seek costs a request.
pub struct InputFile {
    pub(super) piece: Piece,
    pub(super) attempt: Arc<Attempt>,
    pub(crate) budget: Budget,
    ahead: ReadAhead,
    position: u64,
    stream: Option<ObjectStream>,
}

impl InputFile {
    /// Stands at the start of `piece`. With `in_full`, all of the piece is expected to be read.
    pub(super) fn new(piece: &Piece, attempt: &Arc<Attempt>, budget: Budget, in_full: bool) -> Self {
        let ahead = ReadAhead { memory: budget.transfer, until: if in_full { piece.range().end } else { 0 } };
        let position = piece.range().start;
        Self { piece: piece.clone(), attempt: Arc::clone(attempt), budget, ahead, position, stream: None }
    }

    /// The same file, at its start. With `in_full`, all of it is expected to be read.
    pub(super) fn reopen(&self, in_full: bool) -> Self {
        Self::new(&self.piece.part(0..self.size()), &self.attempt, self.budget, in_full)
    }

    /// A second way into the file, which stands where this one does.
    pub(super) fn duplicate(&self) -> Self {
        Self { piece: self.piece.clone(), attempt: Arc::clone(&self.attempt), stream: None, ..*self }
    }

    /// The input that the file came from.
    pub(crate) fn input(&self) -> &InputSpec {
        self.attempt.input_of(&self.piece)
    }

    pub(super) fn format(&self) -> &InputFormat {
        &self.input().format
    }

    pub(super) fn compression(&self) -> Option<Compression> {
        // Parquet files that are compressed inside are often named as if they were compressed whole.
        let is_taken_as_it_is = matches!(self.format().kind, InputKind::Parquet { .. } | InputKind::File);
        Compression::of_file(self.url()).filter(|_| !is_taken_as_it_is)
    }

    /// What follows the last dot of its name, in lower case, once a compression's extension is taken off.
    pub(super) fn extension(&self) -> String {
        let name = self.url().rsplit('/').next().unwrap_or_default();
        let mut extensions = name.split_once('.').into_iter().flat_map(|(_, rest)| rest.rsplit('.'));
        extensions.nth(self.compression().is_some().into()).unwrap_or_default().to_ascii_lowercase()
    }

    /// Its absolute path, or its `s3://` URL.
    pub fn url(&self) -> &str {
        self.piece.url()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.piece.file_size()
    }

    /// The rest of the file, decompressed if its name ends in `.gz`, `.bz2`, `.zst`, `.xz` or `.deflate`.
    ///
    /// An error from damaged data fails the job without retries, when it is passed on with `?`.
    pub fn decompressed(self) -> Result<Box<dyn Read>> {
        compression::decompress(self)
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
        self.attempt.has_read_to(self.position);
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
