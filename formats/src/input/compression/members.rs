//! Splitting a compressed file between its members: those of gzip, the frames of zstd, and the blocks of bzip2.
//!
//! A member's start is known by a signature that could also turn up by chance. The range that ends at a false one
//! then fails to decompress, and the step is planned again with the file whole.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use jetmill_config::format::Compression;
use jetmill_record::{Error, ErrorExt, ErrorKind, Result};
use memchr::memmem;

use super::background::InBackground;
use super::bzip2_blocks::Blocks;
use super::decoder::{self, Decoder};
use crate::input::file::InputFile;

/// How far a member is looked for. A file with none in so long a stretch is taken to have no more.
const MAX_SEARCH: u64 = 32 << 20;
const SEARCH_STEP: u64 = 256 << 10;

/// How much must decompress after a signature for it to be believed.
const TRIAL_BYTES: u64 = 64 << 10;

/// The offsets, about `size` bytes apart, at which the file can be cut.
pub(in crate::input) fn cut(file: &InputFile, size: u64) -> Result<Vec<u64>> {
    let (codec, signature): (_, &[u8]) = match file.compression() {
        Some(codec @ Compression::Gzip) => (codec, b"\x1f\x8b\x08"),
        Some(codec @ Compression::Zstd) => (codec, b"\x28\xb5\x2f\xfd"),
        // Each range finds its own blocks, since they start at any bit.
        Some(Compression::Bzip2) => {
            return Ok((1..file.size().div_ceil(size)).map(|index| index * size).collect());
        }
        Some(Compression::Xz | Compression::Deflate) | None => return Ok(Vec::new()),
    };
    let mut cuts = Vec::new();
    while let Some(next) = next_member(file, codec, signature, cuts.last().unwrap_or(&0) + size)? {
        cuts.push(next);
    }
    Ok(cuts)
}

fn next_member(file: &InputFile, codec: Compression, signature: &[u8], from: u64) -> Result<Option<u64>> {
    let mut window = Vec::new();
    for start in (from..file.size().min(from + MAX_SEARCH)).step_by(SEARCH_STEP as usize) {
        // Windows overlap, so that no signature falls between two.
        let len = SEARCH_STEP + signature.len() as u64 - 1;
        window.clear();
        at(file.reopen_until(start + len), start)?.take(len).read_to_end(&mut window)?;
        for candidate in memmem::find_iter(&window, signature).map(|found| start + found as u64) {
            match decoder::decode_start(codec, at(file.reopen(false), candidate)?, TRIAL_BYTES) {
                Ok(_) => return Ok(Some(candidate)),
                Err(error) if error.kind() == ErrorKind::Worker => return Err(error),
                Err(_) => {}
            }
        }
    }
    Ok(None)
}

fn at(mut file: InputFile, offset: u64) -> io::Result<InputFile> {
    file.seek(SeekFrom::Start(offset)).map(|_| file)
}

/// The members that start in `range`, decompressed, and then the rest of the line that follows or ends them. So
/// every range but the first starts with a line that is not its own.
pub(in crate::input) fn open_lines(file: InputFile, range: Range<u64>) -> Result<impl Read> {
    let following = decompress(file.reopen(false), range.end..file.size())?;
    let lines = decompress(file, range)?.chain(FirstLine(Some(BufReader::new(following))));
    Ok(InBackground::start(SuspectsTheCut(lines))?)
}

fn decompress(file: InputFile, range: Range<u64>) -> Result<Decoder<'static>> {
    let (context, len) = (&file.context.clone(), range.end - range.start);
    match file.compression().filter(|_| len > 0) {
        None => Ok(Box::new(io::empty())),
        Some(codec @ Compression::Bzip2) => {
            let blocks = Blocks::new(decoder::buffered(file.size(), at(file, range.start)?), range);
            decoder::open(codec, blocks, context)
        }
        Some(codec) => {
            decoder::open(codec, decoder::buffered(len, at(file, range.start)?.take(len)), context)
        }
    }
}

/// Its source, through the first line ending.
struct FirstLine<R>(Option<R>);

impl<R: BufRead> Read for FirstLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(source) = &mut self.0 else { return Ok(0) };
        let len = source.read(buffer)?;
        let Some(ending) = memchr::memchr2(b'\n', b'\r', &buffer[..len]) else { return Ok(len) };
        self.0 = None;
        Ok(ending + 1)
    }
}

/// Only reading the file whole can tell damage from a false cut.
struct SuspectsTheCut<R>(R);

impl<R: Read> Read for SuspectsTheCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match Error::from(error) {
            error if error.kind() == ErrorKind::Corrupt => Error::of(ErrorKind::Miscut, error).into_io(),
            error => error.into_io(),
        })
    }
}
