//! Whole small objects and listings, the same on disk and in S3.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jetmill_protocol::{Format, Timestamp};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use crate::error::optional;
use crate::runtime::unblock;
use crate::s3::{BRIEF, PATIENCE, S3Object};
use crate::{Location, Object, Result, StorageError, disk};

/// A file or directory as a listing found it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub location: Location,
    pub is_directory: bool,
    pub size: u64,
    pub modified: Timestamp,
    pub etag: String,
}

impl Entry {
    /// Pins the file as it was when listed.
    pub fn into_object(self) -> Object {
        Object { location: self.location, size: self.size, etag: Some(self.etag) }
    }

    fn from_s3(bucket: &str, meta: ObjectMeta) -> Self {
        Self {
            location: Location::S3 { bucket: bucket.to_owned(), key: meta.location.to_string() },
            is_directory: false,
            size: meta.size,
            modified: Timestamp(meta.last_modified.timestamp_millis().unsigned_abs()),
            etag: meta.e_tag.unwrap_or_default(),
        }
    }

    fn s3_directory(location: Location) -> Self {
        Self { location, is_directory: true, size: 0, modified: Timestamp::default(), etag: String::new() }
    }
}

impl Location {
    /// Checks within seconds that S3 answers and accepts this process's credentials. Other calls retry for
    /// minutes, which suits a running job but not a person who mistyped an endpoint.
    pub async fn probe(&self) -> Result<()> {
        let Self::S3 { bucket, key } = self else { return Ok(()) };
        let s3 = S3Object::with_patience(bucket, key, BRIEF)?;
        s3.request(|| async { s3.client.list(Some(&s3.path)).try_next().await }).await.map(drop)
    }

    pub async fn get(&self) -> Result<Option<Bytes>> {
        optional(self.call(|store, path| Box::pin(async move { store.get(path).await?.bytes().await })).await)
    }

    pub async fn get_decoded<T: Format>(&self) -> Result<Option<T>> {
        let decoded = self.get().await?.map(|bytes| T::decode(&bytes)).transpose();
        decoded.map_err(|cause| StorageError::Unreadable { location: self.clone(), cause })
    }

    /// Like [`Self::get_decoded`], for an object that must be there.
    pub async fn load<T: Format>(&self) -> Result<T> {
        self.get_decoded().await?.ok_or_else(|| StorageError::NotFound(self.clone()))
    }

    /// Atomic and durable.
    pub async fn put(&self, bytes: impl Into<Bytes>) -> Result<()> {
        let bytes = bytes.into();
        self.call(|store, path| Box::pin(store.put(path, bytes.clone().into()))).await.map(drop)
    }

    /// Writes the object unless it exists, and says whether it now holds these bytes. A retried write can
    /// collide with itself, so rivals must write different bytes.
    pub async fn create(&self, bytes: impl Into<Bytes>) -> Result<bool> {
        self.create_within(bytes.into(), PATIENCE).await
    }

    pub(crate) async fn create_within(&self, bytes: Bytes, patience: Duration) -> Result<bool> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            let written = self.call_within(patience, |store, path| {
                let write = store.put_opts(path, bytes.clone().into(), PutMode::Create.into());
                Box::pin(async {
                    match write.await {
                        Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                        result => result.map(|_| true),
                    }
                })
            });
            if written.await? {
                return Ok(true);
            }
            // S3 also reports a conflict with a write that is still in flight, and may yet fail.
            match self.get().await? {
                Some(winner) => return Ok(winner == bytes),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        let cause = "the name is taken, but not by a file that can be read".to_owned();
        Err(StorageError::Failed { location: self.clone(), cause })
    }

    /// Succeeds if there is no such file.
    pub async fn delete(&self) -> Result<()> {
        let result = match self.clone() {
            Self::Disk(path) => unblock(self, || std::fs::remove_file(path)).await,
            Self::S3 { .. } => self.call(|store, path| Box::pin(store.delete(path))).await,
        };
        optional(result).map(drop)
    }

    /// Deletes a directory and all below it. Succeeds if there is none.
    pub async fn delete_tree(&self) -> Result<()> {
        let result = match self.clone() {
            Self::Disk(path) => unblock(self, move || disk::delete_tree(&path)).await,
            Self::S3 { bucket, key } => {
                let s3 = S3Object::new(&bucket, &key)?;
                s3.request(|| async {
                    let paths: Vec<_> =
                        s3.client.list(Some(&s3.path)).map_ok(|meta| meta.location).try_collect().await?;
                    s3.client
                        .delete_stream(stream::iter(paths).map(Ok).boxed())
                        .map_ok(drop)
                        .try_collect()
                        .await
                })
                .await
            }
        };
        optional(result).map(drop)
    }

    /// The file or directory here. In S3, a directory is a prefix with something below it.
    pub async fn stat(&self) -> Result<Option<Entry>> {
        match self.clone() {
            Self::Disk(path) => optional(unblock(self, || disk::stat(path)).await),
            Self::S3 { bucket, key } => {
                let s3 = S3Object::new(&bucket, &key)?;
                if !key.is_empty()
                    && let Some(meta) = optional(s3.request(|| s3.client.head(&s3.path)).await)?
                {
                    return Ok(Some(Entry::from_s3(&bucket, meta)));
                }
                let first = s3.request(|| async { s3.client.list(Some(&s3.path)).try_next().await }).await?;
                Ok((first.is_some() || key.is_empty()).then(|| Entry::s3_directory(self.clone())))
            }
        }
    }

    /// The files and directories directly below here, in order. A missing directory has none.
    pub async fn children(&self) -> Result<Vec<Entry>> {
        self.children_named(|_| true).await
    }

    pub(crate) async fn children_named(
        &self,
        wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Vec<Entry>> {
        let entries = match self.clone() {
            Self::Disk(path) => {
                optional(unblock(self, move || disk::children(&path, &wanted)).await)?.unwrap_or_default()
            }
            Self::S3 { bucket, key } => {
                let s3 = S3Object::new(&bucket, &key)?;
                let listing = s3.request(|| s3.client.list_with_delimiter(Some(&s3.path))).await?;
                let directory = |path: Path| Location::S3 { bucket: bucket.clone(), key: path.to_string() };
                let directories = listing.common_prefixes.into_iter().map(directory).map(Entry::s3_directory);
                let files = listing.objects.into_iter().map(|meta| Entry::from_s3(&bucket, meta));
                directories.chain(files).filter(|entry| wanted(&entry.location.name())).collect()
            }
        };
        Ok(self.in_order(entries))
    }

    /// The files at any depth below here, in order. A missing directory has none.
    pub async fn files(&self) -> Result<Vec<Entry>> {
        self.files_named(|_| true).await
    }

    /// Leaves out the files and directories whose names are not `wanted`.
    pub(crate) async fn files_named(&self, wanted: fn(&str) -> bool) -> Result<Vec<Entry>> {
        let entries = match self.clone() {
            Self::Disk(path) if !path.exists() => Vec::new(),
            Self::Disk(path) => {
                let mut files = Vec::new();
                unblock(self, move || disk::walk(&path, &wanted, &mut Vec::new(), &mut files).map(|()| files))
                    .await?
            }
            Self::S3 { bucket, key } => {
                let s3 = S3Object::new(&bucket, &key)?;
                let listing: Vec<_> = s3.request(|| s3.client.list(Some(&s3.path)).try_collect()).await?;
                let is_wanted = |entry: &Entry| {
                    entry.location.below(self).is_some_and(|path| path.split('/').all(wanted))
                };
                listing.into_iter().map(|meta| Entry::from_s3(&bucket, meta)).filter(is_wanted).collect()
            }
        };
        Ok(self.in_order(entries))
    }

    /// S3 consoles mark a directory with an empty object, which lists as a file of the directory's name.
    fn in_order(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        entries.retain(|entry| entry.location != *self);
        entries.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        entries.dedup_by(|next, entry| {
            let is_marker =
                !entry.is_directory && entry.size == 0 && next.location.below(&entry.location).is_some();
            if is_marker {
                std::mem::swap(entry, next);
            }
            is_marker
        });
        entries
    }

    async fn call<T>(
        &self,
        request: impl for<'a> Fn(&'a dyn ObjectStore, &'a Path) -> Call<'a, T>,
    ) -> Result<T> {
        self.call_within(PATIENCE, request).await
    }

    async fn call_within<T>(
        &self,
        patience: Duration,
        request: impl for<'a> Fn(&'a dyn ObjectStore, &'a Path) -> Call<'a, T>,
    ) -> Result<T> {
        match self {
            Self::Disk(path) => {
                let fail = |error| StorageError::object_store(self, error);
                let path = Path::from_absolute_path(path).map_err(|error| fail(error.into()))?;
                request(&LocalFileSystem::new().with_fsync(true), &path).await.map_err(fail)
            }
            Self::S3 { bucket, key } => {
                let s3 = S3Object::with_patience(bucket, key, patience)?;
                s3.request(|| request(&*s3.client, &s3.path)).await
            }
        }
    }
}

type Call<'a, T> = futures::future::BoxFuture<'a, object_store::Result<T>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folder_markers_are_not_files() {
        let at = |key: &str| Location::S3 { bucket: "b".into(), key: key.into() };
        let empty_file = |key| Entry { is_directory: false, ..Entry::s3_directory(at(key)) };
        let listing = ["in", "in/a", "in/a.txt", "in/a/b", "in/a/b/c", "in/empty"].map(empty_file);
        assert_eq!(at("in").in_order(listing.into()), ["in/a/b/c", "in/a.txt", "in/empty"].map(empty_file));
    }
}
