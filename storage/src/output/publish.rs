//! The commit: making the winning attempts' files visible. Any step of it can be repeated.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_protocol::{AttemptId, StagedFile};
use serde::{Deserialize, Serialize};

use super::{BAD_RECORDS, Output, SUCCESS, is_part};
use crate::error::optional;
use crate::runtime::unblock;
use crate::store::CONCURRENCY;
use crate::upload::{UploadRecord, stamp_in_place};
use crate::{Journal, Location, Result, StorageError, disk};

/// How many files are published or deleted between checks of the fence.
const BATCH: usize = 256;

/// The JSON in `_SUCCESS`. It names no job or time, so that equal runs give equal directories.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SuccessFile {
    pub version: u32,
    pub parts: Vec<SuccessPart>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SuccessPart {
    pub name: String,
    pub size: u64,
    pub records: u64,
}

#[derive(Clone)]
struct Winner {
    attempt: AttemptId,
    stamp: String,
    /// The staged file on disk, or the record of the open upload.
    source: Location,
    target: Location,
}

impl Output {
    /// Replaces whatever parts the directory holds with these files, and writes `_SUCCESS` last. Stops with
    /// [`StorageError::Fenced`] if the journal has a new writer.
    pub async fn publish(&self, files: &[(AttemptId, Vec<StagedFile>)], journal: &Journal) -> Result<()> {
        let may_proceed = async || {
            journal.check_fence().await?;
            self.check_still_held().await
        };
        let success = success_file(files)?;
        // Everything is found before anything old is touched.
        let pending = self.unpublished(files).await?;
        let marker = self.directory.join(SUCCESS);
        if pending.is_empty() && marker.get().await?.is_some_and(|found| found == success) {
            return Ok(());
        }
        may_proceed().await?;
        self.publishing_marker().put(self.job.to_string()).await?;
        marker.delete().await?;
        self.sync_directories([marker.clone()]).await?;
        for batch in pending.chunks(BATCH) {
            may_proceed().await?;
            stream::iter(batch.to_vec())
                .map(Ok)
                .try_for_each_concurrent(CONCURRENCY, Winner::publish)
                .await?;
        }
        let names: BTreeSet<_> =
            files.iter().flat_map(|(_, files)| files).map(|file| file.name.as_str()).collect();
        let mut surplus = self.contents().await?.parts;
        let bad_records = self.directory.join(BAD_RECORDS).children().await?;
        surplus.extend(bad_records.iter().filter_map(|file| file.location.below(&self.directory)));
        surplus.retain(|path| is_part(path) && !names.contains(path.as_str()));
        for batch in surplus.chunks(BATCH) {
            may_proceed().await?;
            for path in batch {
                self.delete_surplus(path).await?;
            }
        }
        let changed = names.iter().copied().chain(surplus.iter().map(String::as_str));
        self.sync_directories(changed.map(|name| self.directory.join(name)).collect::<Vec<_>>()).await?;
        may_proceed().await?;
        marker.put(success).await
    }

    async fn unpublished(&self, files: &[(AttemptId, Vec<StagedFile>)]) -> Result<Vec<Winner>> {
        let mut winners = Vec::new();
        for &(attempt, ref files) in files {
            for (index, file) in files.iter().enumerate() {
                let source = match self.directory {
                    Location::Disk(_) => self.staged(attempt, index),
                    Location::S3 { .. } => self.store.upload_record(self.job, attempt, index),
                };
                winners.push(Winner {
                    attempt,
                    stamp: file.stamp.clone(),
                    source,
                    target: self.target(&file.name)?,
                });
            }
        }
        let mut found = stream::iter(winners).map(Winner::unless_published).buffered(CONCURRENCY);
        let (mut pending, mut lost) = (Vec::new(), Vec::new());
        while let Some(winner) = found.next().await {
            match winner {
                Err(StorageError::StagedFileLost(attempts)) => lost.extend(attempts),
                winner => pending.extend(winner?),
            }
        }
        lost.dedup();
        if lost.is_empty() { Ok(pending) } else { Err(StorageError::StagedFileLost(lost)) }
    }

    async fn delete_surplus(&self, path: &str) -> Result<()> {
        let file = self.directory.join(path);
        file.delete().await?;
        let Location::Disk(file) = file else { return Ok(()) };
        let depth = path.matches('/').count();
        // An old named output's folder goes with its last part.
        unblock(&self.directory, move || {
            Ok(file.ancestors().skip(1).take(depth).try_for_each(fs::remove_dir).is_ok())
        })
        .await
        .map(drop)
    }

    /// Syncs every directory between the output's own and these files.
    async fn sync_directories(&self, files: impl IntoIterator<Item = Location>) -> Result<()> {
        let Some(root) = self.directory.as_path() else { return Ok(()) };
        let mut directories = BTreeSet::new();
        for file in files {
            let above = file.as_path().into_iter().flat_map(|path| path.ancestors().skip(1));
            directories.extend(above.take_while(|path| path.starts_with(root)).map(PathBuf::from));
        }
        let sync = move || {
            directories.iter().filter(|path| path.exists()).try_for_each(|path| disk::sync_directory(path))
        };
        unblock(&self.directory, sync).await
    }
}

impl Winner {
    async fn unless_published(self) -> Result<Option<Self>> {
        let staged = self.source.stat().await?;
        if staged.is_some_and(|staged| self.target.as_path().is_none() || staged.etag == self.stamp) {
            return Ok(Some(self));
        }
        self.check_in_place().await.map(|()| None)
    }

    async fn check_in_place(&self) -> Result<()> {
        let found = match &self.target {
            Location::Disk(_) => self.target.stat().await?.map(|entry| entry.etag),
            Location::S3 { bucket, key } => stamp_in_place(bucket, key).await?,
        };
        if found.as_ref() == Some(&self.stamp) {
            Ok(())
        } else {
            Err(StorageError::StagedFileLost(vec![self.attempt]))
        }
    }

    async fn publish(self) -> Result<()> {
        let moved = match (self.source.clone(), self.target.clone()) {
            (Location::Disk(source), Location::Disk(target)) => {
                unblock(&self.target, || rename(source, target)).await
            }
            _ => async { self.source.load::<UploadRecord>().await?.complete().await }.await,
        };
        // An earlier try, or an earlier coordinator, may have got there first.
        if optional(moved)?.is_none() {
            self.check_in_place().await?;
        }
        if self.target.as_path().is_none() {
            self.source.delete().await?;
        }
        Ok(())
    }
}

fn rename(source: PathBuf, target: PathBuf) -> io::Result<()> {
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    fs::rename(source, target)
}

fn success_file(files: &[(AttemptId, Vec<StagedFile>)]) -> Result<Vec<u8>> {
    let part =
        |file: &StagedFile| SuccessPart { name: file.name.clone(), size: file.size, records: file.records };
    let mut parts: Vec<_> = files.iter().flat_map(|(_, files)| files).map(part).collect();
    parts.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    if let Some(pair) = parts.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Err(StorageError::Refused(format!("two tasks wrote the same output file, {}", pair[0].name)));
    }
    parts.retain(|part| part.name.split('/').next() != Some(BAD_RECORDS));
    let mut json =
        serde_json::to_vec_pretty(&SuccessFile { version: 1, parts }).expect("plain data is valid JSON");
    json.push(b'\n');
    Ok(json)
}
