//! Compressed files: decompressing them, and splitting those that are made of independent members.

mod background;
mod bzip2_blocks;
mod concatenated;
mod decoder;
mod members;

use std::io::{BufRead, Read};

use jetmill_config::format::Compression;
use jetmill_record::Result;

use self::background::InBackground;
pub(super) use self::members::{cut, open_lines};
use super::file::InputFile;
use super::signature::{self, Binary};

/// A smaller file is decompressed sooner than a thread starts to pay.
const MIN_FOR_THREAD: u64 = 256 << 10;

/// How much of a file is decompressed, at most, to learn how far it expands. It is about one block of bzip2.
const SAMPLE: u64 = 850_000;

/// Every member of the file, decompressed. Other files come back as they are.
pub fn decompress(file: InputFile) -> Result<Box<dyn Read>> {
    decompress_as(file.compression(), file)
}

/// The compression that the file's first bytes announce, whatever its name.
pub(super) fn by_signature(file: &InputFile) -> Result<Option<Compression>> {
    Ok(signature::compression(&signature::head_of(file)?))
}

pub(super) fn decompress_as(codec: Option<Compression>, file: InputFile) -> Result<Box<dyn Read>> {
    let Some(codec) = codec.filter(|_| file.size() > 0) else { return Ok(Box::new(file)) };
    let (is_worth_a_thread, context) =
        (file.is_read_in_full() && file.size() >= MIN_FOR_THREAD, file.context.clone());
    let mut input = decoder::buffered(file.size(), file.duplicate());
    let head = input.fill_buf()?;
    refuse_misnamed(&file, codec, &head[..head.len().min(signature::HEAD_BYTES)])?;
    let decoder = decoder::open(codec, input, &context)?;
    Ok(if is_worth_a_thread { Box::new(InBackground::start(decoder)?) } else { decoder })
}

/// Refuses a sound file whose name announces a compression that it does not have, as a browser may save it.
fn refuse_misnamed(file: &InputFile, named: Compression, head: &[u8]) -> Result<()> {
    let (found, remedy) = match (signature::compression(head), signature::binary(head)) {
        (Some(codec), _) if codec == named => return Ok(()),
        (Some(codec), _) => (codec.name(), format!("end its name with .{}", codec.extension())),
        (None, Some(Binary { name: signature::ZLIB, .. })) if named == Compression::Deflate => return Ok(()),
        (None, Some(Binary { name, remedy })) => (name, remedy.to_owned()),
        (None, None) if signature::is_text(head) => {
            ("plain text", "take the extension off its name".to_owned())
        }
        (None, None) => return Ok(()),
    };
    Err(signature::wrong_format(file, found, named.name(), &remedy))
}

/// How many bytes each of the file's first bytes decompresses to.
pub(super) fn expansion(file: &InputFile) -> Result<f64> {
    expansion_as(file.compression(), file)
}

pub(super) fn expansion_as(codec: Option<Compression>, file: &InputFile) -> Result<f64> {
    let Some(codec) = codec else { return Ok(1.0) };
    let sample = decoder::decode_start(codec, file.reopen(false), SAMPLE)?;
    Ok(sample.decoded as f64 / sample.stored.max(1) as f64)
}
