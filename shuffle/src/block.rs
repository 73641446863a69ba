//! Blocks: how sorted records lie in spills and shuffle objects.
//!
//! ```text
//! u32 stored length   of the payload
//! u32 plain length    of the frames; the payload is LZ4 if this is the larger, and else the frames
//! u64 checksum        XXH3 of the payload, seeded with the two lengths
//! payload
//! ```
//!
//! Numbers are little-endian. A block holds whole records of one partition; the blocks of a partition
//! are a segment.

use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;

use jetmill_record::{Error, ErrorExt, ErrorKind, Result, Tally};
use lz4_flex::block::{CompressTable, compress_into_with_table, decompress_into, get_maximum_output_size};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::{Collect, frame, hint};

/// The most that a block of several records holds. A longer record has a block to itself, uncompressed.
const BLOCK: usize = 63 << 10;

const HEADER: usize = 16;

/// The most memory that a [`BlockReader`] needs, unless it meets a record longer than a block.
pub const USUAL_READER_MEMORY: usize = size_of::<BlockReader>() + 2 * BLOCK;

/// How many blocks are stored as they are after one that compressed badly.
const UNCOMPRESSED_STREAK: u32 = 31;

/// Where the blocks of one partition are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub offset: u64,
    pub len: u64,
    /// The length of its frames, before they were compressed.
    pub plain_len: u64,
    /// The plain length of its largest block.
    pub largest_block: u32,
}

impl Segment {
    /// Whether one of its records is longer than a block.
    pub fn has_long_record(&self) -> bool {
        self.largest_block as usize > BLOCK
    }

    /// The memory that a [`BlockReader`] of it needs.
    pub fn reader_memory(&self) -> usize {
        let largest = self.largest_block as usize;
        size_of::<BlockReader>() + largest + largest.min(BLOCK)
    }
}

fn lengths(stored: usize, plain: usize) -> u64 {
    stored as u64 | (plain as u64) << 32
}

fn header(lengths: u64, checksum: u64) -> [u8; HEADER] {
    (u128::from(lengths) | u128::from(checksum) << 64).to_le_bytes()
}

/// Writes segments, one after another.
pub struct BlockWriter<'a, W: Write> {
    out: BufWriter<W>,
    /// Room for a header, then the frames of the current block. It grows only as far as it is used.
    plain: Vec<u8>,
    filled: usize,
    packed: Vec<u8>,
    table: CompressTable,
    skip_compression: u32,
    segment: Segment,
    digest: Xxh3,
    written: &'a Tally,
}

impl<'a, W: Write> BlockWriter<'a, W> {
    /// `out` already holds `offset` bytes. Those written to it are added to `written`.
    pub fn new(out: W, offset: u64, written: &'a Tally) -> Self {
        Self {
            out: BufWriter::new(out),
            plain: Vec::new(),
            filled: HEADER,
            packed: Vec::new(),
            table: CompressTable::small(),
            skip_compression: 0,
            segment: Segment { offset, ..Segment::default() },
            digest: Xxh3::new(),
            written,
        }
    }

    /// Stores every block from here on as it is.
    pub(crate) fn stop_compressing(&mut self) {
        self.skip_compression = u32::MAX;
    }

    /// Ends the current segment, which may be empty, and starts the next.
    pub fn end_segment(&mut self) -> Result<Segment> {
        self.end_block()?;
        let next = Segment { offset: self.segment.offset + self.segment.len, ..Segment::default() };
        Ok(std::mem::replace(&mut self.segment, next))
    }

    /// Appends `trailer`, and returns a digest of everything written.
    pub fn finish(mut self, trailer: &[u8]) -> Result<u64> {
        self.digest.update(trailer);
        self.out.write_all(trailer).map_err(Error::worker)?;
        self.out.into_inner().map_err(|error| Error::worker(error.into_error()))?;
        self.written.add(trailer.len() as u64);
        Ok(self.digest.digest())
    }

    fn end_block(&mut self) -> Result<()> {
        let plain_len = self.filled - HEADER;
        if plain_len == 0 {
            return Ok(());
        }
        let block = match self.compress()? {
            Some(packed_len) => &mut self.packed[..HEADER + packed_len],
            None => &mut self.plain[..self.filled],
        };
        let stored_len = block.len() - HEADER;
        let lengths = lengths(stored_len, plain_len);
        let header = header(lengths, xxh3_64_with_seed(&block[HEADER..], lengths));
        block[..HEADER].copy_from_slice(&header);
        self.out.write_all(block).map_err(Error::worker)?;
        self.filled = HEADER;
        self.account(&header, stored_len, plain_len);
        Ok(())
    }

    /// Compresses the block if that saves a quarter. Less is not worth the time at both ends.
    fn compress(&mut self) -> Result<Option<usize>> {
        if self.skip_compression > 0 {
            self.skip_compression -= 1;
            return Ok(None);
        }
        let plain = &self.plain[HEADER..self.filled];
        let room = HEADER + get_maximum_output_size(plain.len());
        self.packed.resize(room.max(self.packed.len()), 0);
        let packed_len = compress_into_with_table(plain, &mut self.packed[HEADER..], &mut self.table)?;
        let worthwhile = packed_len < plain.len() / 4 * 3;
        // The short block that ends a segment says little about the rest.
        if !worthwhile && plain.len() > BLOCK / 2 {
            self.skip_compression = UNCOMPRESSED_STREAK;
        }
        Ok(worthwhile.then_some(packed_len))
    }

    /// Writes a record as a block of its own, without copying it.
    #[cold]
    fn write_long(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let (front, len) = (frame::Header::new(key, value), frame::len(key, value));
        let parts = [front.as_bytes(), key, value];
        let mut checksum = Xxh3::with_seed(lengths(len, len));
        parts.iter().for_each(|part| checksum.update(part));
        let header = header(lengths(len, len), checksum.digest());
        self.out.write_all(&header).map_err(Error::worker)?;
        parts.iter().try_for_each(|part| self.out.write_all(part)).map_err(Error::worker)?;
        self.account(&header, len, len);
        Ok(())
    }

    fn account(&mut self, header: &[u8], stored_len: usize, plain_len: usize) {
        self.digest.update(header);
        self.segment.len += (HEADER + stored_len) as u64;
        self.segment.plain_len += plain_len as u64;
        self.segment.largest_block = self.segment.largest_block.max(plain_len as u32);
        self.written.add((HEADER + stored_len) as u64);
    }
}

impl<W: Write> Collect for BlockWriter<'_, W> {
    #[inline]
    fn collect(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let len = frame::len(key, value);
        if self.filled + len > self.plain.len() {
            if self.filled + len > HEADER + BLOCK {
                self.end_block()?;
            }
            if len > BLOCK {
                return self.write_long(key, value);
            }
            let room = (2 * (self.filled + len)).clamp(self.plain.len(), HEADER + BLOCK);
            self.plain.resize(room, 0);
        }
        frame::write(&mut self.plain[self.filled..][..len], key, value);
        self.filled += len;
        Ok(())
    }
}

/// Reads the records of one segment.
pub struct BlockReader {
    source: Box<dyn Read + Send>,
    segment: Segment,
    unread: u64,
    /// Which of the task's shuffle sources this is. A spill is none of them.
    origin: Option<usize>,
    plain: Vec<u8>,
    plain_len: usize,
    packed: Vec<u8>,
    /// Where the current record starts in `plain`.
    frame: usize,
    key: Range<usize>,
    value: Range<usize>,
}

impl BlockReader {
    /// `source` starts at the segment's first byte.
    pub fn new(source: Box<dyn Read + Send>, segment: Segment, origin: Option<usize>) -> Self {
        let (plain, packed) = (Vec::new(), Vec::new());
        Self {
            source,
            segment,
            unread: segment.len,
            origin,
            plain,
            plain_len: 0,
            packed,
            frame: 0,
            key: 0..0,
            value: 0..0,
        }
    }

    /// Moves to the next record, if there is one. The bytes read are added to `read`.
    #[inline(always)]
    pub(crate) fn advance(&mut self, read: &Tally) -> Result<bool> {
        self.frame = self.value.end;
        if self.frame == self.plain_len {
            if self.unread == 0 {
                return Ok(false);
            }
            read.add(self.read_block().map_err(|error| read_error(error, self.origin))?);
            self.frame = 0;
        }
        (self.key, self.value) = frame::locate(&self.plain, self.frame);
        // A merge takes turns among more blocks than the processor follows by itself.
        hint::prefetch(&self.plain, self.value.end + hint::CACHE_LINE);
        Ok(true)
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        &self.plain[self.key.clone()]
    }

    #[inline]
    pub(crate) fn key_range(&self) -> Range<usize> {
        self.key.clone()
    }

    /// Whether the next record will replace the block that this one is in.
    #[inline]
    pub(crate) fn is_at_end_of_block(&self) -> bool {
        self.value.end == self.plain_len
    }

    #[inline]
    pub(crate) fn in_block(&self, place: Range<usize>) -> &[u8] {
        &self.plain[place]
    }

    #[inline]
    pub(crate) fn value(&self) -> &[u8] {
        &self.plain[self.value.clone()]
    }

    fn read_block(&mut self) -> io::Result<u64> {
        let mut header = [0; HEADER];
        self.source.read_exact(&mut header)?;
        let header = u128::from_le_bytes(header);
        let (lengths, checksum) = (header as u64, (header >> 64) as u64);
        let (stored_len, plain_len) = (lengths as u32 as usize, (lengths >> 32) as usize);
        let block_len = (HEADER + stored_len) as u64;
        let largest = self.segment.largest_block as usize;
        if !(1..=plain_len).contains(&stored_len) || plain_len > largest || block_len > self.unread {
            return Err(damaged("a block's header is damaged"));
        }

        let plain = room(&mut self.plain, plain_len);
        let compressed = stored_len < plain_len;
        let payload = if compressed { room(&mut self.packed, stored_len) } else { &mut *plain };
        self.source.read_exact(payload)?;
        if xxh3_64_with_seed(payload, lengths) != checksum {
            return Err(damaged("a block does not match its checksum"));
        }
        if compressed && decompress_into(&self.packed[..stored_len], plain).ok() != Some(plain_len) {
            return Err(damaged("a block does not decompress"));
        }
        self.plain_len = plain_len;
        self.unread -= block_len;
        Ok(block_len)
    }
}

fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        buffer.reserve_exact(len - buffer.len());
        buffer.resize(len, 0);
    }
    &mut buffer[..len]
}

pub(crate) fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

/// Blames the producer for a shuffle object that is gone, short or damaged, but not for a store that
/// cannot be reached.
pub fn read_error(error: io::Error, origin: Option<usize>) -> Error {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    match (origin, error.kind()) {
        (Some(source), NotFound | UnexpectedEof | InvalidData) => {
            Error::of(ErrorKind::SourceLost(source), error)
        }
        (Some(_), _) => Error::of(ErrorKind::Worker, format_args!("cannot read shuffle data: {error}")),
        (None, _) => Error::of(ErrorKind::Worker, format_args!("cannot read a spill: {error}")),
    }
}
