//! The programs and files that a job ships. They are hashed first, and uploaded only once the job has passed
//! its checks.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::{BlobId, FileKind, ShippedFile};
use jetmill_protocol::JobId;
use jetmill_storage::{Location, Object, ReadAhead, Store, block_on};
use tempfile::TempPath;
use tokio::task::spawn_blocking;

use crate::input_lists::InputLists;
use crate::{ClientError, Result, note};

const READ_AHEAD: ReadAhead = ReadAhead::within(24 << 20);
const CONCURRENT_UPLOADS: usize = 4;
const REMOVAL_POLL: Duration = Duration::from_millis(250);
const MAX_SCRIPT: u64 = 16 << 20;
const ARCHIVES: [(&str, FileKind); 6] = [
    (".tar.gz", FileKind::TarGz),
    (".tgz", FileKind::TarGz),
    (".tar", FileKind::Tar),
    (".zip", FileKind::Zip),
    (".jar", FileKind::Zip),
    (".whl", FileKind::Zip),
];

#[derive(Debug, Default)]
pub struct Blobs {
    sources: BTreeMap<Location, (BlobId, Object)>,
    /// The archive that each shipped directory was packed into.
    packed: BTreeMap<Location, TempPath>,
    pub(crate) lists: InputLists,
}

impl Blobs {
    /// Hashes a file, and keeps it for [`Self::upload`].
    pub async fn add(&mut self, file: &Location) -> Result<BlobId> {
        if let Some((blob, _)) = self.sources.get(file) {
            return Ok(blob.clone());
        }
        let source = file.clone();
        let hashed = spawn_blocking(move || hash(&source)).await;
        let (blob, object) = hashed.map_err(io::Error::from)?.map_err(ClientError::into_refusal)?;
        self.sources.insert(file.clone(), (blob.clone(), object));
        Ok(blob)
    }

    /// Makes a file or directory appear as `name` in each task's working directory. With `unpack`, the file
    /// is an archive, and `name` the folder that holds its contents.
    pub async fn ship(&mut self, source: &Location, name: &str, unpack: bool) -> Result<ShippedFile> {
        let (file, kind) = if source.stat().await?.is_some_and(|entry| entry.is_directory) {
            (self.pack(source).await?, FileKind::Tar)
        } else if unpack {
            let (_, kind) = split_archive_name(&source.name()).ok_or_else(|| {
                ClientError::Refused(format!(
                    "the archive {source} is not a .tar, .tar.gz, .tgz or .zip file"
                ))
            })?;
            (source.clone(), kind)
        } else {
            (source.clone(), FileKind::Plain)
        };
        Ok(ShippedFile { name: name.to_owned(), blob: self.add(&file).await?, kind })
    }

    async fn pack(&mut self, directory: &Location) -> Result<Location> {
        if !self.packed.contains_key(directory) {
            let source = directory.clone();
            let archive = spawn_blocking(move || pack(&source)).await.map_err(io::Error::from)??;
            self.packed.insert(directory.clone(), archive);
        }
        Ok(Location::from_path(&self.packed[directory])?)
    }

    /// Each file and directory as its user named it, with its hash.
    pub(crate) fn sources(&self) -> Vec<(Location, BlobId)> {
        let directory_in =
            |file: &Location| self.packed.iter().find(|(_, archive)| file.as_path() == Some(archive));
        let source = |(file, (blob, _)): (&Location, &(BlobId, _))| {
            (directory_in(file).map_or(file, |(directory, _)| directory).clone(), blob.clone())
        };
        self.sources.iter().map(source).collect()
    }

    /// The text of a file that is small enough to be a script, or a folder of them.
    pub(crate) async fn script(&self, blob: &BlobId) -> Result<Option<String>> {
        let is_wanted = |(_, (id, object)): &(_, &(BlobId, Object))| id == blob && object.size <= MAX_SCRIPT;
        let Some((file, _)) = self.sources.iter().find(is_wanted) else { return Ok(None) };
        Ok(file.get().await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub async fn upload(&self, store: &Store, job: JobId) -> Result<()> {
        self.claim(store, job).await?;
        self.lists.upload(store).await?;
        let upload = async |(blob, object): &(BlobId, Object)| {
            if store.blob(blob).file().await?.is_none() {
                object.copy_to(&store.blob(blob)).await?;
            }
            Ok(())
        };
        stream::iter(self.sources.values()).map(Ok).try_for_each_concurrent(CONCURRENT_UPLOADS, upload).await
    }

    /// After this, no `gc` deletes a blob of the job's.
    async fn claim(&self, store: &Store, job: JobId) -> Result<()> {
        let files = self.sources.values().map(|(blob, _)| blob);
        let blobs: BTreeSet<_> = files.chain(self.lists.blobs()).cloned().collect();
        if blobs.is_empty() {
            return Ok(());
        }
        store.claim_blobs(job, &blobs).await?;
        if store.is_removing_any(&blobs).await? {
            note!("waiting for a `jetmill gc` that is deleting files which this job ships");
            while store.is_removing_any(&blobs).await? {
                tokio::time::sleep(REMOVAL_POLL).await;
            }
        }
        Ok(())
    }
}

/// Also returns the version of the file that was read, so that what is uploaded is what was hashed.
fn hash(file: &Location) -> Result<(BlobId, Object)> {
    let refusal = |problem| ClientError::Refused(format!("cannot ship {file}: {problem}"));
    let entry = block_on(file.stat())?.ok_or_else(|| refusal("it does not exist"))?;
    if entry.is_directory {
        return Err(refusal("it is a directory"));
    }
    let object = entry.into_object();
    let hash = blake3::Hasher::new().update_reader(object.stream(0..object.size, READ_AHEAD)?)?.finalize();
    Ok((BlobId(hash.to_hex().to_string()), object))
}

/// Packs a directory as a tar file without times or owners, so that the same files give the same blob.
fn pack(directory: &Location) -> Result<TempPath> {
    let (file, path) = tempfile::NamedTempFile::new()?.into_parts();
    let mut archive = tar::Builder::new(BufWriter::new(file));
    for entry in block_on(directory.files())? {
        let name = entry.location.below(directory).unwrap_or_default();
        // Python writes there whenever the code is tried, and trusts it only while the sources keep their times.
        if name.split('/').any(|folder| folder == "__pycache__") {
            continue;
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(entry.size);
        header.set_mode(0o755);
        archive.append_data(&mut header, name, entry.into_object().stream(0..u64::MAX, READ_AHEAD)?)?;
    }
    archive.into_inner()?.flush()?;
    Ok(path)
}

/// Keeps the first of each set of equal files, since a job may name a file more than once.
pub(crate) fn without_repeats(mut files: Vec<ShippedFile>) -> Vec<ShippedFile> {
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    files
}

/// An archive's name without its extension, and what the extension says.
pub(crate) fn split_archive_name(name: &str) -> Option<(&str, FileKind)> {
    let lower = name.to_ascii_lowercase();
    ARCHIVES.iter().find_map(|&(extension, kind)| Some((&name[..lower.strip_suffix(extension)?.len()], kind)))
}
