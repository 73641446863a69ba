//! Writing records to a task's output files.

mod format;
mod text;

use std::io::Write;

use jetmill_protocol::{AttemptId, StagedFile};
use jetmill_storage::StagedWriter;
use serde::Serialize;

pub(crate) use self::format::write_own_format;
pub use self::format::{OutputFile, OutputFormat, RecordWriter};
use self::text::Line;
use crate::Result;

/// Lines are handed to the file once there are this many bytes of them.
const BUFFER: usize = 256 << 10;

const MAX_DESCRIPTION_BYTES: usize = 80;

/// Where an attempt's output goes.
pub(crate) struct Destination {
    pub directory: jetmill_storage::Output,
    pub attempt: AttemptId,
    /// How much may be held on its way to S3.
    pub memory: u64,
}

impl Destination {
    /// Stages the task's part. `extension` is empty, or starts with a dot.
    fn create_part(&self, extension: &str) -> Result<StagedWriter> {
        let name = format!("part-{:05}{extension}", self.attempt.task.index);
        Ok(self.directory.stage(self.attempt, 0, &name, self.memory)?)
    }
}

/// Writes records as the step's spec says.
pub(crate) struct Output {
    file: StagedWriter,
    buffer: Vec<u8>,
    records: u64,
}

impl Output {
    pub(crate) fn create(destination: Destination) -> Result<Self> {
        Ok(Self { file: destination.create_part("")?, buffer: Vec::new(), records: 0 })
    }

    #[inline]
    pub(crate) fn write(&mut self, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let mut line = Line::new(&mut self.buffer);
        line.append(key)?;
        line.append(value)?;
        self.buffer.push(b'\n');
        self.records += 1;
        if self.buffer.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Vec<StagedFile>> {
        self.flush()?;
        Ok(vec![self.file.finish(self.records)?])
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

/// The start of a key as text, for people.
pub(crate) fn describe(key: &impl Serialize) -> String {
    let mut text = Vec::new();
    // Keys have no part that text cannot hold.
    let _ = Line::new(&mut text).append(key);
    text.truncate(MAX_DESCRIPTION_BYTES);
    String::from_utf8_lossy(&text).into_owned()
}
