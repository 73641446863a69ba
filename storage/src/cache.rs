//! The results of tasks, kept for later jobs.
//!
//! ```text
//! cache/KEY          a `CacheEntry`, then a checksum. Each use writes it again, so its time is the last use.
//! cache/KEY.DIGEST   one of the entry's objects
//! ```
//!
//! A job never reads the cache but to copy from it, so anything here can be deleted at any moment.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::Size;
use jetmill_protocol::{Counters, Format, Profile, TaskId, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::store::CONCURRENCY;
use crate::{Entry, Location, Object, Result, StorageError, TEMPORARY_PREFIX};

/// A hash of everything that decides a task's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CacheKey(pub blake3::Hash);

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CacheEntry {
    /// The name of the step that made it, for people.
    pub step: String,
    pub task: TaskId,
    /// The job's code asked for its task's number, so the entry is good for that number alone.
    pub knows_index: bool,
    pub product: CachedProduct,
    pub counters: Counters,
    pub profile: Profile,
    /// The records that the task set aside, as `_bad-records/` shows them.
    pub bad_records: ByteBuf,
}

impl Format for CacheEntry {
    const NAME: &'static str = "cache entry";
    const VERSION: u8 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CachedProduct {
    /// Those of a partitioning by range.
    Boundaries(Vec<ByteBuf>),
    Shuffle {
        size: u64,
        digest: u64,
    },
    Files(Vec<CachedFile>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CachedFile {
    /// Its path below the output directory.
    pub name: String,
    pub size: u64,
    pub records: u64,
    /// The BLAKE3 hash of its bytes, in hex.
    pub digest: String,
}

/// An entry with its objects, as a listing shows them. Either may be missing.
#[derive(Debug)]
pub struct CacheItem {
    pub key: Option<CacheKey>,
    pub size: u64,
    pub last_used: Timestamp,
    files: Vec<Location>,
}

#[derive(Clone, Debug)]
pub struct Cache {
    pub(crate) directory: Location,
}

impl Cache {
    /// An entry that is damaged, or of a later format, is as good as none.
    pub async fn get(&self, key: CacheKey) -> Result<Option<CacheEntry>> {
        let stored = self.directory.join(key).get().await?.unwrap_or_default();
        let intact = stored.split_last_chunk().filter(|(body, sum)| checksum(key, body) == **sum);
        Ok(intact.and_then(|(body, _)| CacheEntry::decode(body).ok()))
    }

    /// Stores an entry whose objects are in place, or marks one as just used. It blocks.
    pub fn put(&self, key: CacheKey, entry: &CacheEntry) -> Result<()> {
        let (location, mut bytes) = (self.directory.join(key), entry.encode());
        bytes.extend(checksum(key, &bytes));
        let mut writer = location.writer(0)?;
        writer.write_all(&bytes).map_err(|error| StorageError::io(&location, error))?;
        writer.finish().map(drop)
    }

    pub fn object(&self, key: CacheKey, digest: impl fmt::Display, size: u64) -> Object {
        Object { location: self.directory.join(format_args!("{key}.{digest}")), size, etag: None }
    }

    /// The most recently used come first.
    pub async fn list(&self) -> Result<Vec<CacheItem>> {
        let mut by_key = BTreeMap::<String, Vec<Entry>>::new();
        for file in self.directory.children().await? {
            let name = file.location.name();
            let key = name.split('.').next().unwrap_or_default();
            // A store may be rooted where its user already has a folder of this name.
            if !file.is_directory
                && (key.parse::<blake3::Hash>().is_ok() || name.starts_with(TEMPORARY_PREFIX))
            {
                by_key.entry(key.to_owned()).or_default().push(file);
            }
        }
        let item = |(key, files): (String, Vec<Entry>)| CacheItem {
            key: key.parse().ok().map(CacheKey),
            size: files.iter().map(|file| file.size).sum(),
            last_used: files.iter().map(|file| file.modified).max().unwrap_or_default(),
            files: files.into_iter().map(|file| file.location).collect(),
        };
        let mut items: Vec<_> = by_key.into_iter().map(item).collect();
        items.sort_by_key(|item| std::cmp::Reverse(item.last_used));
        Ok(items)
    }

    /// Deletes what was used least recently until the rest fits in `limit`. Returns what it deleted.
    pub async fn trim(&self, limit: Size) -> Result<Vec<CacheItem>> {
        let (mut items, mut room) = (self.list().await?, Some(limit.0));
        items.retain(|item| {
            room = room.and_then(|room| room.checked_sub(item.size));
            room.is_none() || limit.0 == 0
        });
        let files: Vec<_> = items.iter().flat_map(|item| item.files.clone()).collect();
        let delete = |file: Location| async move { file.delete().await };
        stream::iter(files).map(Ok).try_for_each_concurrent(CONCURRENCY, delete).await?;
        Ok(items)
    }
}

fn checksum(key: CacheKey, body: &[u8]) -> [u8; blake3::OUT_LEN] {
    blake3::keyed_hash(key.0.as_bytes(), body).into()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::block_on;

    fn key(number: u8) -> CacheKey {
        CacheKey([number; 32].into())
    }

    fn entry() -> CacheEntry {
        CacheEntry {
            step: "count".into(),
            task: "s0-map-00003".parse().unwrap(),
            knows_index: false,
            product: CachedProduct::Shuffle { size: 10_000, digest: 7 },
            counters: Counters::default(),
            profile: Profile::default(),
            bad_records: ByteBuf::new(),
        }
    }

    #[test]
    fn no_damaged_or_misplaced_entry_is_believed() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { directory: Location::Disk(root.path().into()) };
        cache.put(key(1), &entry()).unwrap();
        assert_eq!(block_on(cache.get(key(1))).unwrap(), Some(entry()));

        let stored = fs::read(root.path().join(key(1).to_string())).unwrap();
        fs::write(root.path().join(key(2).to_string()), &stored).unwrap();
        assert_eq!(block_on(cache.get(key(2))).unwrap(), None);
        for at in 0..stored.len() {
            let mut flipped = stored.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &stored[..at]] {
                fs::write(root.path().join(key(1).to_string()), damaged).unwrap();
                assert_eq!(block_on(cache.get(key(1))).unwrap(), None);
            }
        }
    }

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { directory: Location::Disk(root.path().into()) };
        for number in 1..=4 {
            block_on(cache.object(key(number), 7, 0).location.put(vec![0; 10_000])).unwrap();
            cache.put(key(number), &entry()).unwrap();
            for name in [key(number).to_string(), format!("{}.7", key(number))] {
                let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
                fs::File::open(root.path().join(name)).unwrap().set_modified(long_ago).unwrap();
            }
        }
        cache.put(key(1), &entry()).unwrap();

        assert_eq!(block_on(cache.trim(Size(25_000))).unwrap().len(), 2);
        let kept: Vec<_> = block_on(cache.list()).unwrap().iter().map(|item| item.key).collect();
        assert_eq!(kept, [Some(key(1)), Some(key(4))]);
        fs::write(root.path().join("notes.txt"), "not the cache's").unwrap();
        block_on(cache.trim(Size(0))).unwrap();
        let left: Vec<_> = fs::read_dir(root.path()).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(left, ["notes.txt"]);
    }
}
