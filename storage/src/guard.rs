//! The file lock that an embedded run holds on its job. The kernel lets go when the run dies, however it dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use jetmill_protocol::JobId;

use crate::{Location, Result, StorageError, Store};

pub struct RunGuard {
    path: PathBuf,
    _file: File,
}

impl RunGuard {
    /// Refused while another process runs the job.
    pub fn take(store: &Store, job: JobId) -> Result<Self> {
        let path = Self::path_for(store, job);
        let fail = |error| StorageError::io(&Location::Disk(path.clone()), error);
        fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(fail)?;
        let file = File::options().create(true).append(true).open(&path).map_err(fail)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { path, _file: file }),
                Err(TryLockError::Error(error)) => return Err(fail(error)),
                Err(TryLockError::WouldBlock) if Self::is_held_at(&path) == Some(true) => {
                    return Err(StorageError::Refused(format!("job {job} is running in another process")));
                }
                // Another process was only looking.
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether an embedded run has the job now, or `None` if none on this machine ever had it.
    pub fn is_held(store: &Store, job: JobId) -> Option<bool> {
        Self::is_held_at(&Self::path_for(store, job))
    }

    /// For a job that has been deleted. The file is empty, so one that cannot be removed does no harm.
    pub fn delete(store: &Store, job: JobId) {
        let _ = fs::remove_file(Self::path_for(store, job));
    }

    pub(crate) fn is_held_at(path: &Path) -> Option<bool> {
        Some(File::open(path).ok()?.try_lock_shared().is_err())
    }

    fn path_for(store: &Store, job: JobId) -> PathBuf {
        match store.job(job) {
            Location::Disk(directory) => directory.join("guard"),
            Location::Bucket(_) => std::env::temp_dir().join(format!("jetmill-{job}.guard")),
        }
    }
}
