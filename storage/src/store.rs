//! The store's layout.
//!
//! ```text
//! id                              tells this store from another at the same URL
//! blobs/HASH                      programs and shipped files
//! blobs/inputs/HASH               see `kept_inputs.rs`
//! blobs/claims/, blobs/removals/  see `blob_claims.rs`
//! cache/                          see `cache.rs`
//! active/JOB                      names the cluster whose coordinator must take the job up
//! history/JOB                     the job's status when it was last started or ended
//! jobs/JOB/spec
//! jobs/JOB/journal/               see `journal/mod.rs`
//! jobs/JOB/logs/ATTEMPT
//! jobs/JOB/keys/TASK              see `key_parts.rs`
//! jobs/JOB/cancel                 asks an embedded run to stop
//! jobs/JOB/output/STEP/           output that the client has yet to fetch
//! jobs/JOB/output/stdout/         output that the client has yet to print
//! jobs/JOB/delivery               where the client will put it
//! jobs/JOB/awaited                says that a client is waiting for that output
//! jobs/JOB/guard                  see `guard.rs`
//! work/JOB/proposed-spec          the spec that `resume` asks for
//! work/JOB/input/PATH             local input that the client uploaded
//! work/JOB/data/ATTEMPT           a plan or a shuffle object
//! work/JOB/data/XX/ATTEMPT        a shuffle object of a large step: see `shuffle_objects.rs`
//! work/JOB/segment-index/         the same
//! work/JOB/bad-records/ATTEMPT    what a map set aside, on its way to the output
//! work/JOB/digests/FILE/DIGEST    says what a cached step wrote to an output file
//! work/JOB/manifests/EPOCH-SERIAL
//! work/JOB/uploads/ATTEMPT.FILE   an open multipart upload
//! work/JOB/steps/STEP/            output that only later steps read
//! work/write-check-N              see `write_check.rs`
//! ```
//!
//! `work/JOB` goes when the job succeeds or expires. The `housekeeping` crate deletes the rest.

use std::collections::BTreeSet;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream, try_join};
use jetmill_config::{BlobId, StepIndex};
use jetmill_protocol::{AttemptId, JobId, ManifestId, random_bits};

use crate::remote::SHORT_RETRY_TIME;
use crate::runtime::unblock;
use crate::upload::UploadRecord;
use crate::{Cache, Entry, Location, Object, ObjectWriter, Result, ShuffleLayout, StorageError, disk};

/// How many small requests are made at once.
pub(crate) const CONCURRENCY: usize = 32;

/// The folder of an output directory that jetmill keeps for itself: see `output/mod.rs`.
pub const PRIVATE: &str = "_jetmill";

/// The top level of the layout.
const OWN_NAMES: [&str; 7] = ["id", "blobs", "cache", "active", "history", "jobs", "work"];

#[derive(Clone, Debug)]
pub struct Store {
    root: Location,
}

impl Store {
    /// Touches nothing.
    pub fn at(url: &str) -> Result<Self> {
        Ok(Self { root: Location::parse(url)?.writable()? })
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Makes the store if it is new, and returns its id. A store that cannot fence a journal is refused.
    pub async fn initialize(&self) -> Result<String> {
        self.root.probe().await?;
        let (location, random) = (self.root.join("id"), || format!("{:016x}", random_bits()));
        let refusal = |detail: &str| {
            let root = &self.root;
            StorageError::Refused(format!(
                "the store {root} lacks create-if-absent, which the journal needs: {detail}"
            ))
        };
        // "501 Not Implemented" is retried like any server error, so these writes must give up early.
        let create = async || match location.create_within(random().into(), SHORT_RETRY_TIME).await {
            Err(StorageError::Failed { cause, .. }) if cause.to_lowercase().contains("implemented") => {
                Err(refusal(&cause))
            }
            result => result,
        };
        if self.id().await?.is_none() {
            create().await?;
        }
        let id = self.id().await?.ok_or_else(|| StorageError::NotFound(location.clone()))?;
        if create().await? {
            location.put(id).await?;
            return Err(refusal("a conditional write replaced an existing object"));
        }
        Ok(id)
    }

    pub async fn id(&self) -> Result<Option<String>> {
        Ok(self.root.join("id").get().await?.map(|id| String::from_utf8_lossy(&id).into_owned()))
    }

    /// Whether `place` is part of the layout, and not a part that is meant for this job's output.
    pub(crate) fn is_reserved(&self, place: &Location, job: JobId) -> bool {
        let place = place.canonical();
        let holds = |directory: Location| place.below(&directory.canonical()).is_some();
        OWN_NAMES.iter().any(|name| holds(self.root.join(name)))
            && !holds(self.undelivered_outputs(job))
            && !holds(self.work(job).join("steps"))
    }

    pub fn blobs(&self) -> Location {
        self.root.join("blobs")
    }

    pub fn blob(&self, blob: &BlobId) -> Location {
        self.blobs().join(&blob.0)
    }

    /// Uploads a file under its hash, unless it is there already.
    pub async fn put_blob(&self, path: &Path) -> Result<BlobId> {
        let (source, path) = (Location::Disk(path.to_owned()), path.to_owned());
        let (object, blob) = unblock(&source, move || {
            let object = disk::stat(path.clone())?.into_object();
            let hash = blake3::Hasher::new().update_reader(std::fs::File::open(path)?)?.finalize();
            Ok((object, BlobId(hash.to_hex().to_string())))
        })
        .await?;
        if self.blob(&blob).file().await?.is_none() {
            object.copy_to(&self.blob(&blob)).await?;
        }
        Ok(blob)
    }

    pub async fn get_blob(&self, blob: &BlobId, path: &Path) -> Result<()> {
        let entry = self.blob(blob).file().await?.ok_or_else(|| StorageError::NotFound(self.blob(blob)))?;
        // Two clients may upload the same bytes at once, so the ETag is no guide.
        Object { etag: None, ..entry.into_object() }.copy_to_scratch(path).await
    }

    pub fn cache(&self) -> Cache {
        Cache { directory: self.root.join("cache") }
    }

    pub fn active_marker(&self, job: JobId) -> Location {
        self.root.join("active").join(job)
    }

    /// The name of the cluster that has the job unfinished, if one does.
    pub async fn cluster_of(&self, job: JobId) -> Result<Option<String>> {
        Ok(self.active_marker(job).get().await?.map(|name| String::from_utf8_lossy(&name).into_owned()))
    }

    pub async fn active_jobs(&self, cluster: &str) -> Result<Vec<JobId>> {
        let if_own =
            |job| async move { Ok((self.cluster_of(job).await?.as_deref() == Some(cluster)).then_some(job)) };
        let jobs = stream::iter(self.jobs_in("active").await?).map(if_own).buffered(CONCURRENCY);
        jobs.filter_map(|job| std::future::ready(job.transpose())).try_collect().await
    }

    pub fn history(&self, job: JobId) -> Location {
        self.root.join("history").join(job)
    }

    /// Every job, with what a listing says of its history.
    pub async fn histories(&self) -> Result<Vec<(JobId, Entry)>> {
        let entries = self.root.join("history").children().await?;
        Ok(entries
            .into_iter()
            .filter_map(|entry| Some((entry.location.name().parse().ok()?, entry)))
            .collect())
    }

    pub fn spec(&self, job: JobId) -> Location {
        self.job(job).join("spec")
    }

    pub fn proposed_spec(&self, job: JobId) -> Location {
        self.work(job).join("proposed-spec")
    }

    /// Holds an object for each task that looked in the cache.
    pub fn key_parts(&self, job: JobId) -> Location {
        self.job(job).join("keys")
    }

    pub fn log(&self, job: JobId, attempt: AttemptId) -> Location {
        self.job(job).join("logs").join(attempt)
    }

    pub fn cancel_marker(&self, job: JobId) -> Location {
        self.job(job).join("cancel")
    }

    pub fn undelivered_outputs(&self, job: JobId) -> Location {
        self.job(job).join("output")
    }

    pub fn undelivered_output(&self, job: JobId, step: StepIndex) -> Location {
        self.undelivered_outputs(job).join(step)
    }

    pub fn unprinted_output(&self, job: JobId) -> Location {
        self.undelivered_outputs(job).join("stdout")
    }

    pub fn awaited_marker(&self, job: JobId) -> Location {
        self.job(job).join("awaited")
    }

    pub fn delivery(&self, job: JobId) -> Location {
        self.job(job).join("delivery")
    }

    /// Where the client puts the local input at this absolute path, for workers that cannot see it.
    pub fn uploaded_input(&self, job: JobId, path: &Path) -> Location {
        let uploads = self.work(job).join("input");
        path.iter().skip(1).fold(uploads, |above, name| above.join(name.display()))
    }

    /// Writes the `index`th file that the client uploads. If that is cut off, [`Self::delete_work`] aborts it.
    pub fn input_writer(
        &self,
        job: JobId,
        index: usize,
        target: Location,
        memory: u64,
    ) -> Result<ObjectWriter> {
        ObjectWriter::new(target, memory, Some(self.work(job).join(format_args!("uploads/input.{index}"))))
    }

    /// The file as its user knows it, if it is uploaded input or a held output. Any other stays as it is.
    pub fn original_input(&self, job: JobId, file: &Location) -> Location {
        if let Some(path) = file.below(&self.work(job).join("input")) {
            return Location::Disk(Path::new("/").join(path));
        }
        let held_in = |output: Location| Some(output.join(file.below(&held_directory(&output, job))?));
        let private = std::iter::successors(file.parent(), Location::parent).find(|it| it.name() == PRIVATE);
        private.and_then(|private| held_in(private.parent()?)).unwrap_or_else(|| file.clone())
    }

    /// What is kept about a job after it ends.
    pub fn job(&self, job: JobId) -> Location {
        self.jobs().join(job)
    }

    pub fn jobs(&self) -> Location {
        self.root.join("jobs")
    }

    /// Every job of which there is any trace, deleted ones included.
    pub async fn all_jobs(&self) -> Result<BTreeSet<JobId>> {
        let found = try_join!(
            self.jobs_in("jobs"),
            self.jobs_in("work"),
            self.jobs_in("history"),
            self.jobs_in("active")
        )?;
        Ok(<[_; 4]>::from(found).into_iter().flatten().collect())
    }

    /// What is needed only until the job succeeds or expires.
    pub fn work(&self, job: JobId) -> Location {
        self.root.join("work").join(job)
    }

    pub async fn jobs_with_work(&self) -> Result<Vec<JobId>> {
        self.jobs_in("work").await
    }

    /// What a failed attempt leaves for a client in the job's own language.
    pub fn exception(&self, job: JobId, attempt: AttemptId) -> Location {
        self.work(job).join("exceptions").join(attempt)
    }

    /// The one object that a prepare attempt leaves for other tasks, or a map or merge attempt in the flat layout.
    pub fn data(&self, job: JobId, attempt: AttemptId) -> Location {
        self.work(job).join("data").join(attempt)
    }

    /// For a bucket, the writer buffers about `memory` bytes, and at least 5 MiB.
    pub fn shuffle_writer(
        &self,
        job: JobId,
        attempt: AttemptId,
        layout: ShuffleLayout,
        memory: u64,
    ) -> Result<ObjectWriter> {
        let record = self.upload_record(job, attempt, "data");
        ObjectWriter::new(self.shuffle_location(job, attempt, layout), memory, Some(record))
    }

    pub fn manifest(&self, job: JobId, manifest: ManifestId) -> Location {
        self.work(job).join(format_args!("manifests/{}-{}", manifest.epoch, manifest.serial))
    }

    /// Oldest first.
    pub async fn manifests(&self, job: JobId) -> Result<Vec<ManifestId>> {
        let parse = |name: String| {
            let (epoch, serial) = name.split_once('-')?;
            Some(ManifestId { epoch: epoch.parse().ok()?, serial: serial.parse().ok()? })
        };
        let entries = self.work(job).join("manifests").children().await?;
        let mut manifests: Vec<_> = entries.iter().filter_map(|entry| parse(entry.location.name())).collect();
        manifests.sort_unstable();
        Ok(manifests)
    }

    /// An empty object, which says that a plan of this step guessed a cut wrong.
    pub fn miscut_marker(&self, job: JobId, step: StepIndex) -> Location {
        self.work(job).join(format_args!("miscut-{step}"))
    }

    /// Holds an object for each map or merge attempt that has bad records.
    pub fn bad_records(&self, job: JobId) -> Location {
        self.work(job).join("bad-records")
    }

    /// Holds an empty object, named by the digest, for each content that an attempt gave this output file.
    pub fn digests(&self, job: JobId, file: &Location) -> Location {
        self.work(job).join(format_args!("digests/{}", blake3::hash(file.to_string().as_bytes())))
    }

    pub fn intermediate_output(&self, job: JobId, step: StepIndex) -> Location {
        self.work(job).join(format_args!("steps/{step}"))
    }

    /// Aborts the job's open uploads and deletes its work area.
    pub async fn delete_work(&self, job: JobId) -> Result<()> {
        self.abort_uploads(job, String::new()).await?;
        self.work(job).delete_tree().await
    }

    pub(crate) fn upload_record(
        &self,
        job: JobId,
        attempt: AttemptId,
        file: impl std::fmt::Display,
    ) -> Location {
        self.work(job).join(format_args!("uploads/{attempt}.{file}"))
    }

    pub(crate) async fn abort_uploads(&self, job: JobId, prefix: String) -> Result<()> {
        // On disk, a `#` marks a record that was never finished.
        let wanted = move |name: &str| name.starts_with(&prefix) && !name.contains('#');
        let records = self.work(job).join("uploads").children_named(wanted).await?;
        stream::iter(records)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENCY, async |record| {
                UploadRecord::abort_recorded(&record.location).await
            })
            .await
    }

    async fn jobs_in(&self, directory: &str) -> Result<Vec<JobId>> {
        let entries = self.root.join(directory).children().await?;
        Ok(entries.iter().filter_map(|entry| entry.location.name().parse().ok()).collect())
    }
}

pub(crate) fn held_directory(output: &Location, job: JobId) -> Location {
    output.join(format_args!("{PRIVATE}/{job}/held"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uploaded_input_and_held_output_keep_their_own_names() {
        let (store, job) = (Store::at("s3://bucket/store").unwrap(), JobId::from_bits(1));
        let uploaded = store.uploaded_input(job, Path::new("/books/é 1.txt"));
        assert_eq!(uploaded.to_string(), "s3://bucket/store/work/000000000001/input/books/é 1.txt");
        assert_eq!(store.original_input(job, &uploaded).to_string(), "/books/é 1.txt");
        let held = held_directory(&Location::parse("s3://bucket/out").unwrap(), job).join("a/part-00000");
        assert_eq!(store.original_input(job, &held).to_string(), "s3://bucket/out/a/part-00000");
        assert_eq!(store.original_input(job, &store.spec(job)), store.spec(job));
    }
}
