//! Blocking writes of bulk data.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::runtime::block_on;
use crate::upload::Uploader;
use crate::{LargeParts, Location, Result, StorageError, disk};

/// What `tempfile` starts a name with. A writer that was killed leaves such a file.
pub const TEMPORARY_PREFIX: &str = ".tmp";

/// The object appears, whole, only when it is finished. Not buffered on disk: write to it in large pieces.
/// Its errors hold a [`StorageError`].
pub struct ObjectWriter {
    location: Location,
    sink: Sink,
    size: u64,
}

enum Sink {
    Disk(NamedTempFile, PathBuf),
    Upload(Box<Uploader>),
}

impl Location {
    /// For a bucket, the writer buffers about `memory` bytes, and at least 5 MiB.
    pub fn writer(&self, memory: u64) -> Result<ObjectWriter> {
        ObjectWriter::new(self.clone(), memory, None)
    }
}

impl ObjectWriter {
    pub(crate) fn new(location: Location, memory: u64, upload_record: Option<Location>) -> Result<Self> {
        let sink = match &location {
            Location::Disk(path) => {
                let file = temporary_beside(path).map_err(|error| StorageError::io(&location, error))?;
                Sink::Disk(file, path.clone())
            }
            Location::Bucket(address) => {
                Sink::Upload(Box::new(Uploader::new(address, memory, upload_record)?))
            }
        };
        Ok(Self { location, sink, size: 0 })
    }

    /// Has an upload go in these parts, if there are any.
    pub fn in_parts(mut self, parts: Option<LargeParts>) -> Result<Self> {
        if let (Sink::Upload(uploader), Some(parts)) = (&mut self.sink, parts) {
            uploader.use_large_parts(&parts)?;
        }
        Ok(self)
    }

    pub(crate) fn uploading(location: Location, uploader: Uploader) -> Self {
        Self { location, sink: Sink::Upload(Box::new(uploader)), size: 0 }
    }

    /// Returns the size. A power failure may still lose the bytes, which suits data that has checksums and
    /// can be made again.
    pub fn finish(self) -> Result<u64> {
        match self.sink {
            Sink::Disk(file, path) => {
                file.persist(path).map_err(|failure| StorageError::io(&self.location, failure.error))?;
            }
            Sink::Upload(uploader) => block_on(uploader.complete())?,
        }
        Ok(self.size)
    }

    /// Returns the size, once the bytes are safely stored.
    pub fn finish_durably(self) -> Result<u64> {
        let Sink::Disk(file, path) = self.sink else { return self.finish() };
        let persist = || {
            file.as_file().sync_all()?;
            file.persist(&path)?;
            disk::sync_directory(directory_of(&path))
        };
        persist().map_err(|error| StorageError::io(&self.location, error))?;
        Ok(self.size)
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = match &mut self.sink {
            Sink::Disk(file, _) => {
                file.as_file_mut()
                    .write_all(bytes)
                    .map_err(|error| StorageError::io(&self.location, error))?;
                bytes.len()
            }
            Sink::Upload(uploader) => uploader.write(bytes)?,
        };
        self.size += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // Subject to the umask, like any new file. The default would hide it from workers run by other users.
    builder.permissions(Permissions::from_mode(0o666));
    match builder.tempfile_in(directory_of(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(directory_of(path))?;
            builder.tempfile_in(directory_of(path))
        }
        result => result,
    }
}
