//! The decoder of each codec, and what its errors mean.

use std::io::{self, BufRead, BufReader, Read, Seek};

use jetmill_config::Size;
use jetmill_config::format::Compression;
use jetmill_record::{Error, ErrorExt, ErrorKind, Result};
use jetmill_storage::StorageError;
use liblzma::stream::{self as xz, CONCATENATED};

use super::concatenated::Concatenated;
use crate::FormatContext;
use crate::input::file::InputFile;

pub(super) type Decoder<'a> = Box<dyn Read + Send + 'a>;

const MAX_READ: u64 = 128 << 10;

/// The step in which a sample is read, and so how closely its stored size is known.
const SAMPLE_READ: usize = 4 << 10;

/// What an xz decoder needs beyond its dictionary.
const XZ_OVERHEAD: u64 = 1 << 20;

/// Buffers a source of about `size` bytes.
pub(super) fn buffered<R: Read>(size: u64, source: R) -> BufReader<R> {
    BufReader::with_capacity(size.min(MAX_READ) as usize, source)
}

/// Decompresses every member of `input`.
pub(super) fn open<'a>(
    codec: Compression,
    input: impl BufRead + Send + 'a,
    context: &FormatContext,
) -> Result<Decoder<'a>> {
    // The file chooses how much history its decoder keeps, up to gigabytes.
    let window = Size(context.budget.total / 4);
    if matches!(codec, Compression::Xz | Compression::Zstd) {
        context.reporter.uses_a_window();
    }
    let decoder: Decoder<'a> = match codec {
        Compression::Gzip => Box::new(Concatenated(Some(flate2::bufread::GzDecoder::new(input)))),
        Compression::Bzip2 => Box::new(Concatenated(Some(bzip2::bufread::BzDecoder::new(input)))),
        Compression::Deflate => Box::new(Concatenated(Some(flate2::bufread::ZlibDecoder::new(input)))),
        Compression::Xz => {
            let stream = xz::Stream::new_stream_decoder(window.0 + XZ_OVERHEAD, CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
        }
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(window.0.ilog2().min(31))?;
            Box::new(decoder)
        }
    };
    Ok(Box::new(CheckedDecoder { decoder, codec, window }))
}

/// The sizes of the same data.
pub(super) struct Sample {
    pub stored: u64,
    pub decoded: u64,
}

/// Decompresses up to `limit` bytes from where `file` stands.
pub(super) fn decode_start(codec: Compression, mut file: InputFile, limit: u64) -> Result<Sample> {
    let (start, context) = (file.stream_position()?, file.context.clone());
    let decoder = open(codec, BufReader::with_capacity(SAMPLE_READ, &mut file), &context)?;
    let decoded = io::copy(&mut decoder.take(limit), &mut io::sink())?;
    Ok(Sample { stored: file.stream_position()? - start, decoded })
}

/// Tells damage, which no retry can mend, from a failure of the storage below.
struct CheckedDecoder<'a> {
    decoder: Decoder<'a>,
    codec: Compression,
    window: Size,
}

impl Read for CheckedDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            let (codec, window) = (self.codec.name(), self.window);
            if Error::is_carried_by(&error) || StorageError::inside(&error).is_some() {
                error
            } else if wants_memory(&error) {
                Error::permanent(format_args!(
                    "the {codec} data needs a window of over {window}, a quarter of the task's memory: \
                     raise --task-memory"
                ))
                .into_io()
            } else if error.kind() == io::ErrorKind::UnexpectedEof {
                Error::of(ErrorKind::Corrupt, format_args!("the {codec} file is truncated")).into_io()
            } else {
                Error::of(ErrorKind::Corrupt, format_args!("the file is corrupt, or is not {codec}: {error}"))
                    .into_io()
            }
        })
    }
}

fn wants_memory(error: &io::Error) -> bool {
    // The zstd crate keeps only the text of its errors.
    matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(xz::Error::MemLimit))
        || error.to_string().contains("too much memory")
}
