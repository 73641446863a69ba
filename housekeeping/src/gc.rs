//! One collection: old jobs go first, and then whatever the remaining ones do not use.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use jetmill_protocol::{JobId, Timestamp};
use jetmill_storage::{Entry, Result, StorageError, Store};

use crate::survey::Readers;
use crate::{ABANDONED_AFTER, CONCURRENCY, Deletion, Event, Item, Obstacle, Plan, Subject, Survey, Totals};

/// How long a command that waited for a job is given to fetch its output.
const FETCH_TIME: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// No job goes.
    Leftovers,
    /// Jobs go this long after their end, but not while they can be resumed.
    Retention(Duration),
    OlderThan(Duration),
}

pub struct Gc<'a> {
    policy: Policy,
    pub(crate) is_dry_run: bool,
    observe: &'a (dyn Fn(Event) + Sync),
    began: Timestamp,
    totals: Mutex<Totals>,
}

impl<'a> Gc<'a> {
    pub fn new(policy: Policy, is_dry_run: bool, observe: &'a (dyn Fn(Event) + Sync)) -> Self {
        Self { policy, is_dry_run, observe, began: Timestamp::now(), totals: Mutex::default() }
    }

    /// `python` is the Python package's folder on this machine for stores in buckets. Returns the jobs that are
    /// deleted or, in a dry run, would be.
    pub async fn collect(&self, store: &Store, python: Option<PathBuf>) -> Result<Vec<JobId>> {
        let mut survey = Survey::of(store).await?;
        survey.errors.iter().for_each(|error| self.fail(error));
        for job in self.collect_jobs(store, &survey).await? {
            survey.jobs.entry(job).or_default().is_deleted = true;
        }
        if survey.errors.is_empty() {
            self.collect_blobs(store, &survey).await?;
            let of_bucket =
                python.map(|python| python.join(store.root().to_string().replacen("://", "/", 1)));
            if let Some(directory) = store.root().as_path().map(|root| root.join("python")).or(of_bucket) {
                self.collect_python_data(directory, &survey).await?;
            }
        }
        let kept_inputs = store.kept_input_files().await?;
        self.delete_files(kept_inputs.into_iter().filter(|file| self.is_old(file.modified)).collect()).await;
        Ok(survey.jobs.keys().copied().filter(|&job| survey.is_deleted(job)).collect())
    }

    pub fn totals(&self) -> Totals {
        *self.lock_totals()
    }

    /// Returns those that it has deleted.
    async fn collect_jobs(&self, store: &Store, survey: &Survey) -> Result<Vec<JobId>> {
        let may_go =
            survey.jobs.iter().filter(|(_, facts)| facts.earliest_end.is_none_or(|at| self.is_old(at)));
        let (jobs, readers): (Vec<_>, _) = (may_go.map(|(&job, _)| job).collect(), &survey.readers().await?);
        let collect = |job| async move {
            match self.collect_job(store, job, readers).await {
                Ok(is_deleted) => return is_deleted.then_some(job),
                Err(StorageError::Fenced) => (self.observe)(Event::Kept(job, &Obstacle::Overtaken)),
                // Another process is deleting the same job.
                Err(StorageError::NoSuchJob(_) | StorageError::NotFound(_)) => {}
                Err(error) => self.fail(&error),
            }
            None
        };
        let deleted: Vec<_> = stream::iter(jobs).map(collect).buffer_unordered(CONCURRENCY).collect().await;
        Ok(deleted.into_iter().flatten().collect())
    }

    async fn collect_job(&self, store: &Store, job: JobId, readers: &Readers) -> Result<bool> {
        let deletion = match Deletion::plan(store, job).await? {
            Plan::Delete(deletion) if self.is_due(&deletion) => deletion,
            Plan::Keep(obstacle) if self.policy != Policy::Leftovers => {
                (self.observe)(Event::Kept(job, &obstacle));
                return Ok(false);
            }
            _ => return Ok(false),
        };
        if deletion.has_unfetched_output() {
            let is_awaited =
                deletion.awaited_at.is_some_and(|at| self.age(at.max(deletion.idle_since)) < FETCH_TIME);
            if let Some(obstacle) = readers.obstacle(job).or(is_awaited.then_some(Obstacle::Awaited)) {
                (self.observe)(Event::Kept(job, &obstacle));
                return Ok(false);
            }
        }
        let troubles = self.delete(&deletion.item, deletion.carry_out()).await?;
        troubles.iter().flatten().for_each(|error| self.fail(error));
        Ok(true)
    }

    fn is_due(&self, deletion: &Deletion) -> bool {
        match (&deletion.item.subject, self.policy) {
            (Subject::Job { is_resumable: true, .. }, Policy::Retention(_)) => false,
            (Subject::Job { .. }, _) => self.is_old(deletion.idle_since),
            _ => deletion.is_begun() || self.age(deletion.idle_since) >= ABANDONED_AFTER,
        }
    }

    pub(crate) async fn delete_files(&self, files: Vec<Entry>) {
        let delete = |file: Entry| async move {
            if let Err(error) = self.delete(&Item::from(&file), file.location.delete()).await {
                self.fail(&error);
            }
        };
        stream::iter(files).for_each_concurrent(CONCURRENCY, delete).await;
    }

    /// Tells of the item, and deletes it unless this is a dry run.
    pub(crate) async fn delete<T>(
        &self,
        item: &Item,
        deletion: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.announce(item);
        let done = if self.is_dry_run { None } else { Some(deletion.await?) };
        self.count(item);
        Ok(done)
    }

    pub(crate) fn announce(&self, item: &Item) {
        (self.observe)(Event::Deleting(item));
    }

    pub(crate) fn count(&self, item: &Item) {
        self.lock_totals().add(item);
    }

    pub(crate) fn fail(&self, error: &StorageError) {
        self.lock_totals().failures += 1;
        (self.observe)(Event::Failed(error));
    }

    /// Whether it is past the policy's age. Without one, nothing is.
    pub(crate) fn is_old(&self, time: Timestamp) -> bool {
        match self.policy {
            Policy::Leftovers => false,
            Policy::Retention(limit) | Policy::OlderThan(limit) => time + limit <= self.began,
        }
    }

    pub(crate) fn age(&self, time: Timestamp) -> Duration {
        self.began.since(time)
    }

    fn lock_totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<&Entry> for Item {
    fn from(file: &Entry) -> Self {
        Self { subject: Subject::File(file.location.clone()), bytes: file.size }
    }
}
