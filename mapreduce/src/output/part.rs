//! One output file: its name, and the writer for its format.

use std::io::Write;

use jetmill_config::format::{OutputFormat, OutputKind};
use jetmill_protocol::StagedFile;

use super::Destination;
use super::compression::Compressor;
use super::csv::CsvWriter;
use crate::Result;

pub(super) enum Part {
    Lines(Box<Compressor>),
    Csv(Box<CsvWriter>),
    #[cfg(feature = "parquet")]
    Parquet(Box<super::parquet::ParquetWriter>),
}

/// Whether all the records of a part must fit one set of columns.
pub(super) fn has_columns(format: &OutputFormat) -> bool {
    matches!(format.kind, OutputKind::Csv(_) | OutputKind::Parquet)
}

/// Starts the task's part of the main output or of a named one, as the attempt's file number `index`.
/// `extension` is empty, or starts with a dot.
pub(super) fn stage(
    destination: &Destination,
    output: Option<&str>,
    extension: &str,
    index: usize,
) -> Result<Compressor> {
    let (attempt, format) = (&destination.attempt, destination.format());
    let codec = format.compression.filter(|_| format.kind != OutputKind::Parquet);
    let directory = output.map(|name| format!("{name}/")).unwrap_or_default();
    let suffix = codec.map(|codec| format!(".{}", codec.extension())).unwrap_or_default();
    let name = format!("{directory}part-{:05}{extension}{suffix}", attempt.id.task.index);
    let file = destination.directory.stage(attempt.id, index, &name, destination.budget.transfer)?;
    Compressor::new(file, codec, attempt.step.task.memory)
}

impl Part {
    pub(super) fn create(destination: &Destination, output: Option<&str>, index: usize) -> Result<Self> {
        let file = |extension| stage(destination, output, extension, index);
        Ok(match destination.format().kind {
            OutputKind::Text => Self::Lines(Box::new(file("")?)),
            OutputKind::Jsonl => Self::Lines(Box::new(file(".jsonl")?)),
            OutputKind::Csv(options) => {
                Self::Csv(Box::new(CsvWriter::new(file(".csv")?, options, destination)))
            }
            #[cfg(feature = "parquet")]
            OutputKind::Parquet => {
                Self::Parquet(Box::new(super::parquet::ParquetWriter::new(file(".parquet")?, destination)))
            }
            #[cfg(not(feature = "parquet"))]
            OutputKind::Parquet => return Err(crate::Error::without_parquet()),
        })
    }

    /// Takes any number of whole encoded records.
    pub(super) fn write(&mut self, encoded: &[u8]) -> Result<()> {
        match self {
            Self::Lines(file) => Ok(file.write_all(encoded)?),
            Self::Csv(writer) => writer.write(encoded),
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => writer.write(encoded),
        }
    }

    pub(super) fn finish(self, records: u64) -> Result<StagedFile> {
        let file = match self {
            Self::Lines(file) => *file,
            Self::Csv(writer) => writer.finish()?,
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => writer.finish()?,
        };
        file.finish(records)
    }
}
