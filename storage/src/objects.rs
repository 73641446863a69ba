//! Reading, writing and deleting whole small objects, the same on disk and in a bucket.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jetmill_protocol::Format;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::error::optional;
use crate::listing::Extent;
use crate::remote::{RETRY_TIME, Remote};
use crate::runtime::unblock;
use crate::store::CONCURRENCY;
use crate::{Entry, Location, Result, StorageError, disk};

impl Location {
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
        self.create_within(bytes.into(), RETRY_TIME).await
    }

    pub(crate) async fn create_within(&self, bytes: Bytes, retry_for: Duration) -> Result<bool> {
        let deadline = Instant::now() + retry_for;
        while Instant::now() < deadline {
            let written = self.call_within(retry_for, |store, path| {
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
            Self::Bucket(_) => self.call(|store, path| Box::pin(store.delete(path))).await,
        };
        optional(result).map(drop)
    }

    /// Deletes a directory and all below it. Succeeds if there is none.
    pub async fn delete_tree(&self) -> Result<()> {
        let result = match self.clone() {
            Self::Disk(path) => unblock(self, move || disk::delete_tree(&path)).await,
            Self::Bucket(address) => delete_keys_below(&Remote::new(&address)?).await,
        };
        optional(result).map(drop)
    }

    /// Empties a directory but for the `kept` files and directories directly below it.
    pub async fn delete_children_except(&self, kept: &BTreeSet<Self>) -> Result<()> {
        let mut children = self.children().await?;
        children.retain(|child| !kept.contains(&child.location));
        let delete = |Entry { location, is_directory, .. }| async move {
            if is_directory { location.delete_tree().await } else { location.delete().await }
        };
        stream::iter(children).map(delete).buffer_unordered(CONCURRENCY).try_collect().await
    }

    async fn call<T>(
        &self,
        request: impl for<'a> Fn(&'a dyn ObjectStore, &'a Path) -> Call<'a, T>,
    ) -> Result<T> {
        self.call_within(RETRY_TIME, request).await
    }

    async fn call_within<T>(
        &self,
        retry_for: Duration,
        request: impl for<'a> Fn(&'a dyn ObjectStore, &'a Path) -> Call<'a, T>,
    ) -> Result<T> {
        match self {
            Self::Disk(path) => {
                let fail = |error| StorageError::object_store(self, error);
                let path = Path::from_absolute_path(path).map_err(|error| fail(error.into()))?;
                request(&LocalFileSystem::new().with_fsync(true), &path).await.map_err(fail)
            }
            Self::Bucket(address) => {
                let remote = Remote::retrying_for(address, retry_for)?;
                remote.request(|| request(&*remote.client.objects, &remote.path)).await
            }
        }
    }
}

type Call<'a, T> = futures::future::BoxFuture<'a, object_store::Result<T>>;

/// Folder markers go too.
async fn delete_keys_below(remote: &Remote) -> Result<()> {
    let mut pages = pin!(remote.pages(Extent::Tree));
    let mut paths = Vec::new();
    while let Some(page) = pages.try_next().await? {
        paths.extend(page.objects.into_iter().map(|object| object.location));
    }
    let delete = || remote.client.objects.delete_stream(stream::iter(paths.clone()).map(Ok).boxed());
    // Unlike S3, other services report a key that is gone already.
    let unless_missing = |deleted| match deleted {
        Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
        Err(error) => Err(error),
    };
    remote.request(|| delete().map(unless_missing).try_collect()).await
}
