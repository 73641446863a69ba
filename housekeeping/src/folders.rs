//! Deleting the folders that the Python package keeps: items and results, and environments.
//!
//! A process that uses the folder `NAME` holds a shared lock on the file `NAME.in-use`, whose time is the last use.
//! `python/jetmill/_in_use.py` is the other side.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jetmill_protocol::Timestamp;
use jetmill_storage::{Entry, Location, Result, StorageError};

use crate::{Gc, Item, Subject, Survey};

const DATA_PREFIXES: [&str; 2] = ["items-", "records-"];
/// Such a file says which output a job left, for `configure(resume=True)`.
const STAMP_PREFIX: &str = "output-of-";
const IN_USE: &str = "in-use";

/// The names of the folders of items or results on this path.
pub(crate) fn python_data_in(url: &str) -> impl Iterator<Item = String> {
    url.split('/').filter(|name| is_python_data(name)).map(str::to_owned)
}

fn is_python_data(name: &str) -> bool {
    DATA_PREFIXES.iter().any(|prefix| name.strip_prefix(prefix).is_some_and(is_hash))
}

fn is_hash(text: &str) -> bool {
    text.len() >= 24 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Gc<'_> {
    /// Deletes the old environments in `directory` that no task is using. The next task that needs one builds it again.
    pub async fn collect_environments(&self, directory: PathBuf) -> Result<()> {
        self.collect_folders(Location::Disk(directory).children().await?, is_hash).await;
        Ok(())
    }

    pub(crate) async fn collect_python_data(&self, directory: PathBuf, survey: &Survey) -> Result<()> {
        let is_deleted_jobs_stamp = |file: &Entry| {
            let job = file.location.name().strip_prefix(STAMP_PREFIX).and_then(|job| job.parse().ok());
            job.is_some_and(|job| survey.is_deleted(job))
        };
        let (stamps, others) =
            Location::Disk(directory).children().await?.into_iter().partition(is_deleted_jobs_stamp);
        self.delete_files(stamps).await;
        let named: BTreeSet<_> = survey.kept().flat_map(|facts| facts.folders.iter().cloned()).collect();
        self.collect_folders(others, |name| is_python_data(name) && !named.contains(name)).await;
        Ok(())
    }

    /// A folder goes together with every `NAME.SOMETHING` beside it.
    async fn collect_folders(&self, entries: Vec<Entry>, may_go: impl Fn(&str) -> bool) {
        let mut families = BTreeMap::<PathBuf, Vec<Entry>>::new();
        for entry in entries {
            let folder = entry.location.as_path().map(|path| path.with_extension(""));
            if let Some(folder) =
                folder.filter(|it| may_go(&it.file_name().unwrap_or_default().to_string_lossy()))
            {
                families.entry(folder).or_default().push(entry);
            }
        }
        families.retain(|_, family| family.iter().all(|entry| self.is_old(entry.modified)));
        for (folder, family) in families {
            let paths =
                family.iter().filter_map(|entry| entry.location.as_path().map(Path::to_owned)).collect();
            if let Err(error) = self.collect_folder(folder.clone(), paths).await {
                self.fail(&StorageError::Failed {
                    location: Location::Disk(folder),
                    cause: error.to_string(),
                });
            }
        }
    }

    async fn collect_folder(&self, folder: PathBuf, family: Vec<PathBuf>) -> io::Result<()> {
        let marker = folder.with_extension(IN_USE);
        // A dry run makes no marker, and a folder that has none is in nobody's use.
        let (existed, mut lock) = (marker.exists(), None);
        if existed || !self.is_dry_run {
            let file = lock.insert(File::options().append(true).create(true).open(&marker)?);
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(()),
                locked => locked?,
            }
            // Since the listing, another collection may have had it, or a process may have used it.
            let found = file.metadata()?;
            if found.nlink() == 0 || existed && !self.is_old(Timestamp::from(found.modified()?)) {
                return Ok(());
            }
        }
        let (subject, is_dry_run) = (Subject::Folder(folder.clone()), self.is_dry_run);
        let bytes = tokio::task::spawn_blocking(move || {
            let bytes = family.iter().map(|path| size(path)).sum::<io::Result<_>>()?;
            if is_dry_run { Ok(bytes) } else { delete(&folder, &family).map(|()| bytes) }
        });
        let item = Item { subject, bytes: bytes.await?? };
        drop(lock);
        self.announce(&item);
        self.count(&item);
        Ok(())
    }
}

/// Follows no link.
fn size(path: &Path) -> io::Result<u64> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::read_dir(path)?.map(|child| size(&child?.path())).sum(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        found => Ok(found?.len()),
    }
}

fn delete(folder: &Path, family: &[PathBuf]) -> io::Result<()> {
    let (marker, aside) = (folder.with_extension(IN_USE), folder.with_extension("deleted"));
    for path in family.iter().filter(|&path| path != folder && *path != marker && path.exists()) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    if folder.exists() {
        // A deletion that is cut off must not leave half a folder under the name that is trusted.
        fs::rename(folder, &aside)?;
        fs::remove_dir_all(aside)?;
    }
    fs::remove_file(marker)
}
