//! How a client that reuses a blob and a `gc` that deletes one keep out of each other's way.
//!
//! ```text
//! blobs/claims/JOB.N   blobs that the job uses. It stays as long as the job does
//! blobs/removals/N     blobs that a `gc` is about to delete
//! ```
//!
//! Each side first writes its own list, and then reads the other's, so at least one sees the other. A `gc` that sees
//! a claim spares the blob. A client that sees a removal waits for its end, and then uploads what is missing.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::BlobId;
use jetmill_protocol::{Format, JobId, Timestamp, random_bits};
use serde::{Deserialize, Serialize};

use crate::store::CONCURRENCY;
use crate::{Entry, Location, Result, StorageError, Store};

/// A removal deletes nothing after this time.
const REMOVAL_LEASE: Duration = Duration::from_mins(1);
/// A removal this old is taken to be a dead process's. The difference allows for clocks that disagree.
const REMOVAL_EXPIRY: Duration = Duration::from_mins(3);

#[derive(Serialize, Deserialize)]
struct BlobList {
    blobs: BTreeSet<BlobId>,
}

impl Format for BlobList {
    const NAME: &'static str = "list of blobs";
    const VERSION: u8 = 1;
}

pub struct BlobClaim {
    pub job: JobId,
    pub file: Entry,
}

impl BlobClaim {
    pub async fn blobs(&self) -> Result<BTreeSet<BlobId>> {
        read_list(&self.file.location).await
    }
}

/// An announcement that some blobs are about to go.
pub struct BlobRemoval {
    store: Store,
    location: Location,
    began: Timestamp,
}

impl Store {
    /// Keeps these blobs for as long as the job is kept. Wait while [`Self::is_removing_any`] of them, and only then
    /// look which are there.
    pub async fn claim_blobs(&self, job: JobId, blobs: &BTreeSet<BlobId>) -> Result<()> {
        let claim = self.claims().join(format_args!("{job}.{:016x}", random_bits()));
        claim.put(BlobList { blobs: blobs.clone() }.encode()).await
    }

    pub async fn is_removing_any(&self, blobs: &BTreeSet<BlobId>) -> Result<bool> {
        for removal in self.removals().children_named(is_whole).await? {
            if !has_expired(&removal) && !read_list(&removal.location).await?.is_disjoint(blobs) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn blob_claims(&self) -> Result<Vec<BlobClaim>> {
        let claim = |file: Entry| {
            Some(BlobClaim { job: file.location.name().split_once('.')?.0.parse().ok()?, file })
        };
        Ok(self.claims().children_named(is_whole).await?.into_iter().filter_map(claim).collect())
    }

    /// Read the claims after this, and give [`BlobRemoval::finish`] the blobs that none of them has.
    pub async fn announce_removal(&self, blobs: BTreeSet<BlobId>) -> Result<BlobRemoval> {
        let (began, location) =
            (Timestamp::now(), self.removals().join(format_args!("{:016x}", random_bits())));
        location.put(BlobList { blobs }.encode()).await?;
        Ok(BlobRemoval { store: self.clone(), location, began })
    }

    pub async fn expired_removals(&self) -> Result<Vec<Entry>> {
        Ok(self.removals().children().await?.into_iter().filter(has_expired).collect())
    }

    fn claims(&self) -> Location {
        self.blobs().join("claims")
    }

    fn removals(&self) -> Location {
        self.blobs().join("removals")
    }
}

impl BlobRemoval {
    /// After a failure the announcement is left to expire, since a request may still be on its way.
    pub async fn finish(self, blobs: Vec<BlobId>) -> Result<()> {
        let deletions = stream::iter(blobs).map(|blob| self.delete(blob));
        deletions.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        self.location.delete().await
    }

    async fn delete(&self, blob: BlobId) -> Result<()> {
        let location = self.store.blob(&blob);
        // By the wall clock, which goes on while the machine sleeps.
        if let Some(time_left) = REMOVAL_LEASE.checked_sub(Timestamp::now().since(self.began))
            && let Ok(deleted) = tokio::time::timeout(time_left, location.delete()).await
        {
            return deleted;
        }
        Err(StorageError::Failed { location, cause: "it could not be deleted in time".into() })
    }
}

fn has_expired(removal: &Entry) -> bool {
    Timestamp::now().since(removal.modified) >= REMOVAL_EXPIRY
}

/// On disk, a `#` marks a file that is still being written.
fn is_whole(name: &str) -> bool {
    !name.contains('#')
}

/// A list that has just been deleted is empty.
async fn read_list(location: &Location) -> Result<BTreeSet<BlobId>> {
    Ok(location.get_decoded().await?.map(|list: BlobList| list.blobs).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_removal_that_was_frozen_past_its_lease_deletes_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let (store, blob) = (Store::at(directory.path().to_str().unwrap()).unwrap(), BlobId("a".repeat(64)));
        store.blob(&blob).put("code").await.unwrap();
        let removal = store.announce_removal([blob.clone()].into()).await.unwrap();
        assert!(store.is_removing_any(&[blob.clone()].into()).await.unwrap());
        assert!(!store.is_removing_any(&[BlobId("b".repeat(64))].into()).await.unwrap());

        BlobRemoval { began: Timestamp(0), ..removal }.finish(vec![blob.clone()]).await.unwrap_err();
        assert!(store.blob(&blob).file().await.unwrap().is_some());
    }
}
