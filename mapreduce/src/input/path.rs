//! The `file` format, whose one record is a path to the whole file on this machine.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Error, InputFile, RecordReader, Result};

const COPY_BUFFER: usize = 1 << 20;

pub(super) struct LocalPath {
    path: PathBuf,
    is_read: bool,
}

impl LocalPath {
    /// A file in S3 is copied, under its own name, and the copy lasts as long as the attempt.
    pub(super) fn fetch(mut file: InputFile) -> Result<Self> {
        let path = match file.piece.object.location.as_path().map(PathBuf::from) {
            // Reading a byte checks that it is still the file that was planned.
            Some(path) => file.read(&mut [0]).map(|_| path)?,
            None => {
                let on_disk = |error| Error::worker(format_args!("cannot make a local copy: {error}"));
                let directory = TempDir::new_in(&file.attempt.scratch).map_err(on_disk)?;
                let path = directory.path().join(file.url().rsplit('/').next().unwrap_or_default());
                file.attempt.keep(directory);
                let mut copy = File::create(&path).map_err(on_disk)?;
                io::copy(&mut BufReader::with_capacity(COPY_BUFFER, file), &mut copy)?;
                path
            }
        };
        if path.as_os_str().as_bytes().iter().any(|byte| b"\n\r".contains(byte)) {
            return Err(Error::permanent(
                "a path with a line break in it cannot be a record: rename the file",
            ));
        }
        Ok(Self { path, is_read: false })
    }
}

impl RecordReader for LocalPath {
    type Record = [u8];

    fn advance(&mut self) -> Result<bool> {
        Ok(!std::mem::replace(&mut self.is_read, true))
    }

    fn record(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }

    fn text(&self) -> Option<Cow<'_, [u8]>> {
        Some(self.record().into())
    }
}
