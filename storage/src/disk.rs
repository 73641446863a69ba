//! Listing and deleting on disk. object_store's own listing silently leaves out names like `issue#12`, and
//! fails whole on one that is not UTF-8.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Entry, Location, StorageError};

/// Stands in for an ETag. A rename keeps it.
pub(crate) fn etag(metadata: &Metadata) -> String {
    format!("{:x}-{:x}.{:x}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

pub(crate) fn stat(path: PathBuf) -> io::Result<Entry> {
    let metadata = fs::metadata(&path)?;
    let location = Location::Disk(path);
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(
            StorageError::Refused(format!("{location} is neither a regular file nor a directory")).into()
        );
    }
    Ok(Entry {
        location,
        is_directory: metadata.is_dir(),
        size: if metadata.is_dir() { 0 } else { metadata.len() },
        modified: metadata.modified()?.into(),
        etag: etag(&metadata),
    })
}

pub(crate) fn children(directory: &Path, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
    let at = |path: &Path, error| StorageError::io(&Location::Disk(path.to_owned()), error);
    let mut entries = Vec::new();
    for child in fs::read_dir(directory).map_err(|error| at(directory, error))? {
        let child = child?;
        if !wanted(&child.file_name().to_string_lossy()) {
            continue;
        }
        let path = child.path();
        match stat(path.clone()) {
            Ok(entry) => entries.push(entry),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(at(&path, error).into()),
            Err(_) if path.is_symlink() => {
                return Err(StorageError::Refused(format!("{} is a broken link", path.display())).into());
            }
            // It was deleted a moment ago.
            Err(_) => {}
        }
    }
    Ok(entries)
}

/// Adds the files below `directory`, following links. `trail` holds the directories above it.
pub(crate) fn walk(
    directory: &Path,
    wanted: &dyn Fn(&str) -> bool,
    trail: &mut Vec<(u64, u64)>,
    files: &mut Vec<Entry>,
) -> io::Result<()> {
    let metadata = fs::metadata(directory)?;
    let identity = (metadata.dev(), metadata.ino());
    if trail.contains(&identity) {
        let problem = format!("{} links back to a directory above it", directory.display());
        return Err(StorageError::Refused(problem).into());
    }
    trail.push(identity);
    for entry in children(directory, wanted)? {
        match &entry.location {
            Location::Disk(path) if entry.is_directory => walk(path, wanted, trail, files)?,
            _ => files.push(entry),
        }
    }
    trail.pop();
    Ok(())
}

pub(crate) fn delete_tree(directory: &Path) -> io::Result<()> {
    // An attempt that is being stopped may still add a file or two.
    const TRIES: usize = 5;
    for _ in 1..TRIES {
        match fs::remove_dir_all(directory) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            result => return result,
        }
    }
    fs::remove_dir_all(directory)
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}
