//! A running cluster's private folder in its user's state directory: `clusters/HOST/NAME/`.
//!
//! ```text
//! lock           held by the process that runs the cluster. The kernel lets go however that process dies
//! connection     see `connection.rs`
//! nats           a link to NATS's temporary directory
//! slurm-RANDOM/  the connection again, and the log of each worker in a Slurm job
//! ```
//!
//! Machines may share a home directory, so each has its own `HOST`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jetmill_client::state_directory;
use jetmill_processes::host_name;
use jetmill_protocol::random_bits;

use crate::{Connection, LaunchError, Result};

/// The name of the one cluster that commands find by themselves.
const DISCOVERABLE: &str = "up";
const LOCK: &str = "lock";
const CONNECTION: &str = "connection";
const NATS: &str = "nats";
const STOP_POLL: Duration = Duration::from_millis(500);
/// Keeps a cluster's name within its limit of 64 letters.
const MAX_HOST_IN_NAME: usize = 40;

/// Dropping it deletes the folder.
pub struct ClusterDirectory {
    path: PathBuf,
    _lock: File,
}

impl ClusterDirectory {
    /// Refused while this user has another such cluster on this machine.
    pub fn discoverable() -> Result<Self> {
        Self::create(DISCOVERABLE)
    }

    /// For a cluster that serves one script.
    pub fn private() -> Result<Self> {
        Self::create(&format!("{:016x}", random_bits()))
    }

    /// The connection file of the discoverable cluster, while that runs. Makes nothing.
    pub fn discover() -> Option<PathBuf> {
        let path = parent().ok()?.join(DISCOVERABLE);
        is_locked(&path).then(|| path.join(CONNECTION)).filter(|file| file.exists())
    }

    /// Returns once the cluster whose `connection` was read from `file` has stopped, or another has its place.
    pub async fn stopped(file: &Path, connection: &Connection) {
        while file.parent().is_some_and(is_locked)
            && Connection::read(file).is_ok_and(|it| it.token == connection.token)
        {
            tokio::time::sleep(STOP_POLL).await;
        }
    }

    /// A name that no other running cluster has, and that the next one in this folder has again.
    pub fn cluster_name(&self) -> String {
        let host: String = host_name()
            .chars()
            .take_while(|it| it.is_ascii_alphanumeric() || *it == '-')
            .take(MAX_HOST_IN_NAME)
            .collect();
        format!("up-{host}-{}", &blake3::hash(self.path.as_os_str().as_encoded_bytes()).to_hex()[..8])
    }

    /// Makes the folder for Slurm jobs, and returns the connection file in it. No later cluster has the same path, so
    /// a job that is still queued when this one is killed joins none.
    pub fn connection_file_for_slurm(&self) -> Result<PathBuf> {
        let folder = self.path.join(format!("slurm-{:016x}", random_bits()));
        let file = folder.join(CONNECTION);
        let copied = fs::create_dir(&folder).and_then(|()| fs::copy(self.connection_file(), &file));
        copied.map(|_| file).map_err(LaunchError::cannot(format!("write to {}", folder.display())))
    }

    pub fn connection_file(&self) -> PathBuf {
        self.path.join(CONNECTION)
    }

    /// Records how to join the cluster, and where its NATS keeps files that must not outlast it.
    pub fn record(&self, connection: &Connection, nats_directory: &Path) -> Result<()> {
        let write = || -> io::Result<()> {
            symlink(nats_directory, self.path.join(NATS))?;
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(connection.to_line().as_bytes())?;
            Ok(file.persist(self.connection_file()).map(drop)?)
        };
        write().map_err(LaunchError::cannot(format!("write to {}", self.path.display())))
    }

    fn create(name: &str) -> Result<Self> {
        let parent = parent()?;
        let create = || {
            state_directory::make_private(&parent)?;
            for sibling in fs::read_dir(&parent)? {
                let sibling = sibling?.path();
                // A cluster that was killed has left its folder, unlocked. One that is just starting has no link yet.
                if sibling.join(NATS).is_symlink() {
                    drop(Self::lock(sibling));
                }
            }
            Self::lock(parent.join(name))
        };
        create().map_err(LaunchError::cannot(format!("write to {}", parent.display())))?.ok_or_else(|| {
            LaunchError(
                "you have a `jetmill up` running on this machine already: use it, or stop it first".into(),
            )
        })
    }

    /// `None` if a running cluster has the folder.
    fn lock(path: PathBuf) -> io::Result<Option<Self>> {
        loop {
            fs::create_dir_all(&path)?;
            let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
            match lock.try_lock() {
                Ok(()) if lock.metadata()?.nlink() > 0 => return Ok(Some(Self { path, _lock: lock })),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if is_locked(&path) => return Ok(None),
                // The last owner has just deleted the folder, or another process was only looking.
                _ => std::thread::yield_now(),
            }
        }
    }
}

impl Drop for ClusterDirectory {
    fn drop(&mut self) {
        // Whatever cannot be deleted now is left to the next cluster.
        let _ = fs::read_link(self.path.join(NATS)).and_then(fs::remove_dir_all);
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn parent() -> Result<PathBuf> {
    let state = state_directory::default_store().map_err(|error| LaunchError(error.to_string()))?;
    Ok(state.join("clusters").join(host_name()))
}

fn is_locked(directory: &Path) -> bool {
    File::open(directory.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}
