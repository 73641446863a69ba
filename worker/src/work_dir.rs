//! The worker's private directory, and the clearing away of those that killed workers left.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const PREFIX: &str = "jetmill-worker-";
const BLOBS: &str = "blobs";

/// Removed when dropped.
pub struct WorkDir {
    directory: TempDir,
    /// Tells other workers, and systemd's cleaner of /tmp, that the directory is in use.
    _lock: File,
}

impl WorkDir {
    pub fn create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        let private = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&parent)?;
        let lock = File::open(directory.path())?;
        lock.lock()?;
        fs::create_dir(directory.path().join(BLOBS))?;
        std::thread::Builder::new().name("leftovers".into()).spawn(move || remove_abandoned(&parent))?;
        Ok(Self { directory, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn blobs(&self) -> PathBuf {
        self.path().join(BLOBS)
    }
}

/// Whether `home` lies directly in some worker's directory.
pub fn holds(home: &Path) -> bool {
    home.parent().is_some_and(has_prefix)
}

fn has_prefix(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

fn remove_abandoned(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        // A worker makes `blobs` only once it has the lock, so one that is just starting is left alone.
        if has_prefix(&path)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            && path.join(BLOBS).exists()
            && let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
        {
            // `blobs` goes last, so that a removal which is cut off is taken up again.
            let homes = fs::read_dir(&path).into_iter().flatten().flatten();
            homes
                .filter(|home| home.file_name() != BLOBS)
                .for_each(|home| drop(fs::remove_dir_all(home.path())));
            let _ = fs::remove_dir_all(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_directories_of_dead_workers_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let [dead, starting, other] = ["jetmill-worker-dead/blobs", "jetmill-worker-starting", "other/blobs"]
            .map(|name| parent.path().join(name));
        let alive = WorkDir::create(parent.path()).unwrap();
        for path in [&dead, &starting, &other] {
            fs::create_dir_all(path).unwrap();
        }
        // The new worker's own sweep may hold the dead one's lock for a moment.
        while dead.parent().unwrap().exists() {
            remove_abandoned(parent.path());
        }
        remove_abandoned(parent.path());
        assert!(alive.blobs().exists() && starting.exists() && other.exists());
    }
}
