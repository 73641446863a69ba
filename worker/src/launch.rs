//! Gets a task process ready to start: its directories, its shipped files and its environment.
//!
//! ```text
//! HOME/work/      the working directory, with the shipped files
//! HOME/tmp/       TMPDIR
//! HOME/scratch/   spills
//! HOME/bin/NAME   the job's own executable, if it has one
//! ```

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, io};

use jetmill_config::{FileKind, Program, ShippedFile, StepSpec};
use jetmill_protocol::task::SUBCOMMAND;
use jetmill_protocol::{Failure, FailureKind};
use jetmill_storage::Store;
use tempfile::TempDir;
use tokio::process::Command;

use crate::blobs::{Blob, BlobCache, CACHE_BYTES};
use crate::work_dir::WorkDir;
use crate::{SUPERVISE, archive, unblock};

/// Variables that start like this hold the worker's secrets, or lead to them.
const WITHHELD: [&str; 4] = ["JETMILL_NATS", "NATS_", "JETMILL_HTTP", "JETMILL_CONFIG"];

pub struct Launcher {
    jetmill: PathBuf,
    directory: PathBuf,
    blobs: BlobCache,
    homes_made: AtomicU64,
}

/// One task process's directories. Its supervisor removes them, or failing that, dropping this does.
pub struct Home {
    root: TempDir,
    shipped: BTreeMap<OsString, Stamp>,
}

/// Changes when a file is written or replaced. A folder's changes only when it is replaced, so that an
/// interpreter may keep compiled files in an unpacked archive.
#[derive(PartialEq)]
struct Stamp(u64, Option<(u64, i64, i64)>);

impl Launcher {
    pub fn new(jetmill: PathBuf, work_dir: &WorkDir) -> Self {
        let blobs = BlobCache::new(work_dir.blobs(), CACHE_BYTES);
        Self { jetmill, directory: work_dir.path().to_owned(), blobs, homes_made: AtomicU64::new(0) }
    }

    /// A furnished home, and the command that starts a supervised task process in it.
    pub async fn prepare(
        &self,
        store: &Store,
        step: &StepSpec,
        reduces: bool,
    ) -> Result<(Home, Command), Failure> {
        let fetch = |file| self.fetch(store, file);
        let files = step.files.iter().chain(step.reduce_files.iter().filter(|_| reduces));
        let files = futures::future::try_join_all(files.map(fetch)).await?;
        let executable = match &step.program {
            Program::Executable { name, blob } => {
                let file_name = Path::new(name).file_name().unwrap_or("job".as_ref());
                Some((Path::new("bin").join(file_name), self.blobs.get(store, blob, name).await?))
            }
            _ => None,
        };
        let own_program = executable.as_ref().map(|(path, _)| path.clone());
        let (parent, name) = (self.directory.clone(), self.homes_made.fetch_add(1, Ordering::Relaxed));
        let home = unblock(move || Home::furnish(&parent, name, &files, executable)).await?;

        let mut command = Command::new(&self.jetmill);
        command.arg(SUPERVISE).arg(home.root.path()).current_dir(home.work());
        match own_program {
            Some(path) => command.arg(home.root.path().join(path)),
            None => command.arg(&self.jetmill).arg(SUBCOMMAND),
        };
        for (name, _) in env::vars_os() {
            if WITHHELD.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.env("JETMILL_STORE", store.root().to_string()).env("JETMILL_BIN", &self.jetmill);
        command.env("PWD", home.work()).env("TMPDIR", home.tmp()).envs(&step.env);
        Ok((home, command))
    }

    async fn fetch(&self, store: &Store, file: &ShippedFile) -> Result<(ShippedFile, Arc<Blob>), Failure> {
        Ok((file.clone(), self.blobs.get(store, &file.blob, &file.name).await?))
    }
}

impl Home {
    fn furnish(
        parent: &Path,
        name: u64,
        files: &[(ShippedFile, Arc<Blob>)],
        executable: Option<(PathBuf, Arc<Blob>)>,
    ) -> Result<Self, Failure> {
        let disk_failure = |error: io::Error| {
            let message = format!("cannot write in the worker's directory {}: {error}", parent.display());
            Failure::new(FailureKind::Worker, message)
        };
        let root = tempfile::Builder::new().prefix(&name.to_string()).rand_bytes(0).tempdir_in(parent);
        let mut home = Self { root: root.map_err(disk_failure)?, shipped: BTreeMap::new() };
        for directory in [home.work(), home.tmp(), home.scratch(), home.root.path().join("bin")] {
            fs::create_dir(directory).map_err(disk_failure)?;
        }
        if let Some((path, blob)) = executable {
            // The kernel lets nobody write to a program while it runs, so this one needs no copy.
            let path = home.root.path().join(path);
            let linked = fs::hard_link(&blob.path, &path);
            linked.or_else(|_| fs::copy(&blob.path, &path).map(drop)).map_err(disk_failure)?;
        }
        for (file, blob) in files {
            let path = home.work().join(&file.name);
            // Each process gets its own copy, so that no task can spoil a file for another.
            match file.kind {
                FileKind::Plain => fs::copy(&blob.path, &path).map(drop).map_err(disk_failure)?,
                kind => archive::unpack(&blob.path, kind, &path).map_err(|error| {
                    if is_the_archives_fault(&error) {
                        Failure::new(FailureKind::Refused, format!("cannot unpack `{}`: {error}", file.name))
                    } else {
                        disk_failure(error)
                    }
                })?,
            }
            let stamp = Stamp::of(&fs::symlink_metadata(&path).map_err(disk_failure)?);
            home.shipped.insert(file.name.clone().into(), stamp);
        }
        Ok(home)
    }

    fn work(&self) -> PathBuf {
        self.root.path().join("work")
    }

    fn tmp(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.path().join("scratch")
    }

    /// Deletes what an attempt left behind, so that the next one's result cannot depend on it. Says whether
    /// the shipped files are as they were.
    pub fn tidy(&self) -> io::Result<bool> {
        let remove = |entry: fs::DirEntry| match entry.file_type()?.is_dir() {
            true => fs::remove_dir_all(entry.path()),
            false => fs::remove_file(entry.path()),
        };
        let mut intact = 0;
        for entry in fs::read_dir(self.work())? {
            let entry = entry?;
            match self.shipped.get(&entry.file_name()) {
                Some(stamp) => intact += usize::from(*stamp == Stamp::of(&entry.metadata()?)),
                None => remove(entry)?,
            }
        }
        fs::read_dir(self.tmp())?.try_for_each(|entry| remove(entry?))?;
        Ok(intact == self.shipped.len())
    }
}

impl Stamp {
    fn of(file: &fs::Metadata) -> Self {
        Self(file.ino(), (!file.is_dir()).then(|| (file.len(), file.ctime(), file.ctime_nsec())))
    }
}

/// Entries that clash with one another fail in the file system, but would on any worker.
fn is_the_archives_fault(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
    error.raw_os_error().is_none() || matches!(error.kind(), AlreadyExists | InvalidFilename | NotADirectory)
}
