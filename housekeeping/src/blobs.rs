//! Deleting the programs and shipped files that no job uses. `storage/src/blob_claims.rs` says why that is safe
//! beside a client that is about to use one.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jetmill_config::{BlobId, JobSpec};
use jetmill_protocol::JobId;
use jetmill_storage::{BlobClaim, Entry, Location, Result, Store, TEMPORARY_PREFIX};

use crate::{ABANDONED_AFTER, CONCURRENCY, Gc, Item, Survey};

/// A client of an earlier release claims nothing, so what it has just uploaded is known only by its age.
const UPLOAD_GRACE: Duration = Duration::from_hours(1);
/// Few enough to be deleted well within a removal's lease.
const BLOBS_PER_REMOVAL: usize = 1_000;

/// The blobs that are known to be in use, and where that was read.
struct Uses<'a> {
    store: &'a Store,
    blobs: BTreeSet<BlobId>,
    claims_read: BTreeSet<Location>,
    specs_read: BTreeSet<JobId>,
}

impl Gc<'_> {
    pub(crate) async fn collect_blobs(&self, store: &Store, survey: &Survey) -> Result<()> {
        let is_void = |claim: &BlobClaim| match survey.jobs.get(&claim.job) {
            Some(facts) => facts.is_deleted,
            None => self.age(claim.file.modified) >= ABANDONED_AFTER,
        };
        let mut litter: Vec<_> =
            store.blob_claims().await?.into_iter().filter(is_void).map(|it| it.file).collect();
        let mut uses = Uses {
            store,
            blobs: survey.kept().flat_map(|facts| facts.blobs.iter().cloned()).collect(),
            claims_read: litter.iter().map(|claim| claim.location.clone()).collect(),
            // A job without a history may have had no spec yet.
            specs_read: (survey.jobs.iter().filter(|(_, it)| it.is_deleted || it.earliest_end.is_some()))
                .map(|(&job, _)| job)
                .collect(),
        };
        uses.catch_up().await?;

        let mut unused = Vec::new();
        for file in store.blobs().children().await?.into_iter().filter(|file| !file.is_directory) {
            let (blob, age) = (BlobId(file.location.name()), self.age(file.modified));
            if blob.0.starts_with(TEMPORARY_PREFIX) && age >= ABANDONED_AFTER {
                litter.push(file);
            } else if blob.validate().is_ok()
                && !uses.blobs.contains(&blob)
                && (age >= UPLOAD_GRACE || self.is_old(file.modified))
            {
                unused.push((blob, file));
            }
        }
        for batch in unused.chunks(BLOBS_PER_REMOVAL) {
            self.remove(batch, &mut uses).await?;
        }
        litter.extend(store.expired_removals().await?);
        self.delete_files(litter).await;
        Ok(())
    }

    async fn remove(&self, batch: &[(BlobId, Entry)], uses: &mut Uses<'_>) -> Result<()> {
        let mut removal = None;
        if !self.is_dry_run {
            removal = Some(
                uses.store.announce_removal(batch.iter().map(|(blob, _)| blob.clone()).collect()).await?,
            );
            uses.catch_up().await?;
        }
        let unused = batch.iter().filter(|(blob, _)| !uses.blobs.contains(blob));
        let (blobs, items): (Vec<_>, Vec<_>) =
            unused.map(|(blob, file)| (blob.clone(), Item::from(file))).unzip();
        // Printing comes after deleting, since a slow pipe could otherwise outlast the time that the removal is valid.
        if let Some(removal) = removal {
            removal.finish(blobs).await?;
        }
        for item in &items {
            self.announce(item);
            self.count(item);
        }
        Ok(())
    }
}

impl Uses<'_> {
    /// Reads the claims and specs that have appeared. A client of the first release writes a spec, and no claim.
    async fn catch_up(&mut self) -> Result<()> {
        let store = self.store;
        let (mut claims, mut jobs) = (store.blob_claims().await?, store.all_jobs().await?);
        claims.retain(|claim| self.claims_read.insert(claim.file.location.clone()));
        jobs.retain(|job| !self.specs_read.contains(job));

        let claimed = stream::iter(claims).map(|claim| async move { claim.blobs().await });
        let claimed: Vec<_> = claimed.buffer_unordered(CONCURRENCY).try_collect().await?;
        let named = stream::iter(jobs).map(|job| async move {
            store
                .spec(job)
                .get_decoded::<JobSpec>()
                .await
                .map(|it| it.map(|it| it.blobs()).unwrap_or_default())
        });
        let named: Vec<_> = named.buffer_unordered(CONCURRENCY).try_collect().await?;
        self.blobs.extend(claimed.into_iter().chain(named).flatten());
        Ok(())
    }
}
