//! Files on disk, cut and read as a job would.

mod csv;
#[cfg(feature = "parquet")]
mod parquet;
mod text;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use jetmill_config::Size;
use jetmill_config::format::{Compression, InputFormat, InputKind};
use jetmill_protocol::TaskKind;
use jetmill_storage::{Location, Object};
use tempfile::TempDir;

use super::{Piece, Record, Records, Split, StandardFormat};
use crate::Result;
use crate::engine::budget::Budget;
use crate::task::Attempt;
use crate::testing::local;

const MEMORY: Size = Size::mib(32);

struct Sample {
    file: Piece,
    format: InputFormat,
    _directory: TempDir,
}

impl Sample {
    fn new(name: &str, kind: InputKind, contents: impl AsRef<[u8]>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(name);
        fs::write(&path, &contents).unwrap();
        let object =
            Object { location: Location::Disk(path), size: contents.as_ref().len() as u64, etag: None };
        Self { file: Piece::whole(object, 0), format: InputFormat::of(kind), _directory: directory }
    }

    fn attempt(&self) -> Arc<Attempt> {
        let mut step = local::step("input", "output");
        (step.inputs[0].format, step.task.memory) = (self.format.clone(), MEMORY);
        let id = local::attempt_id(TaskKind::Map, 0);
        Arc::new(Attempt::new(local::JOB, id, Arc::new(step), PathBuf::new(), PathBuf::new()))
    }

    fn pieces(&self, split_size: u64) -> Result<Vec<Piece>> {
        let attempt = self.attempt();
        let ranges = super::cut(&mut split(&attempt).file(&self.file), split_size)?;
        Ok(ranges.into_iter().map(|range| self.file.part(range)).collect())
    }

    /// Each record with its offset. An error starts with its position.
    fn read_as<I: Record + ToOwned + ?Sized>(&self, split_size: u64) -> Result<Vec<(Option<u64>, I::Owned)>> {
        let (attempt, format, mut found) = (self.attempt(), StandardFormat::<I>::default(), Vec::new());
        attempt.set_split(self.pieces(split_size)?);
        let mut records = Records::of(split(&attempt), &format);
        while let Some(record) = records.next().map_err(|error| error.context(attempt.position().unwrap()))? {
            found.push((attempt.offset(), record.to_owned()));
        }
        Ok(found)
    }

    fn read(&self, split_size: u64) -> Result<Vec<String>> {
        let records = self.read_as::<[u8]>(split_size)?;
        Ok(records.iter().map(|(_, record)| String::from_utf8_lossy(record).into_owned()).collect())
    }

    /// The records, having checked that every split size gives the same ones at the same offsets.
    #[track_caller]
    fn records(&self) -> Vec<String> {
        let (size, whole) = (self.file.len(), self.read_as::<[u8]>(u64::MAX).unwrap());
        for split_size in (1..size.min(24)).chain([size / 3 + 1, size / 2 + 1]) {
            assert_eq!(self.read_as::<[u8]>(split_size).unwrap(), whole, "splits of {split_size}");
        }
        self.read(u64::MAX).unwrap()
    }

    #[track_caller]
    fn assert_fails_with(&self, problem: &str) {
        for split_size in [u64::MAX, self.file.len() / 3 + 1] {
            let error = self.read(split_size).unwrap_err().to_string();
            assert!(error.contains(problem), "splits of {split_size}: {error}");
        }
    }
}

fn split(attempt: &Arc<Attempt>) -> Split<'_> {
    Split { attempt, budget: Budget::new(MEMORY.0, false), sample: None }
}

fn compress(codec: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder: Box<dyn Write> = match codec {
        Compression::Gzip => Box::new(flate2::write::GzEncoder::new(&mut out, Default::default())),
        Compression::Bzip2 => Box::new(bzip2::write::BzEncoder::new(&mut out, Default::default())),
        Compression::Deflate => Box::new(flate2::write::ZlibEncoder::new(&mut out, Default::default())),
        Compression::Xz => return liblzma::encode_all(bytes, 1).unwrap(),
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(&mut out, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            Box::new(encoder.auto_finish())
        }
    };
    encoder.write_all(bytes).unwrap();
    drop(encoder);
    out
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}
