//! Deciding whether a job may write a directory, and keeping other jobs out while it does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::try_join_all;
use futures::join;
use jetmill_protocol::{Format, JobId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Output, PRIVATE, SUCCESS};
use crate::runtime::unblock;
use crate::{Entry, Location, Result, RunGuard, StorageError};

/// How often the holder calls [`Output::renew`].
pub const LOCK_RENEWAL: Duration = Duration::from_secs(30);
/// A lock this old is taken to be a dead job's.
const LOCK_EXPIRY: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
struct LockFile {
    job: JobId,
    /// An embedded run's [`RunGuard`], which shows its death at once to jobs on the same machine.
    guard: Option<PathBuf>,
    /// How many levels of directories were made for the output, to be removed if they stay empty.
    made_directories: usize,
}

impl Format for LockFile {
    const NAME: &'static str = "output lock";
    const VERSION: u8 = 1;
}

struct Holder {
    number: u64,
    lock: LockFile,
    renewed: Timestamp,
}

impl Holder {
    fn is_alive(&self) -> bool {
        let guarded = self.lock.guard.as_deref().and_then(RunGuard::is_held_at);
        guarded.unwrap_or_else(|| Timestamp::now().since(self.renewed) < LOCK_EXPIRY)
    }
}

impl Output {
    /// Refuses a directory that this job may not write. Changes nothing.
    pub async fn check(&self, overwrite: bool) -> Result<()> {
        let (holder, contents) = self.inspect(overwrite).await?;
        self.check_holder(holder.as_ref()).and(contents)
    }

    /// Takes the directory for this job, or finds that the job has it already.
    pub async fn lock(&self, overwrite: bool, guard: Option<&Path>) -> Result<()> {
        let mut lock = LockFile {
            job: self.job,
            guard: guard.map(Path::to_owned),
            made_directories: self.missing_levels(),
        };
        loop {
            let (holder, contents) = self.inspect(overwrite).await?;
            if let Some(own) = holder.as_ref().filter(|holder| holder.lock.job == self.job) {
                lock.made_directories = own.lock.made_directories;
                self.lock_location(own.number).put(lock.encode()).await?;
                break;
            }
            self.check_holder(holder.as_ref()).and(contents)?;
            if self.lock_location(holder.map_or(0, |holder| holder.number + 1)).create(lock.encode()).await? {
                break;
            }
        }
        // Another job may have come and gone since the check.
        if let Err(refusal) = self.check_contents(overwrite).await {
            self.release(false).await?;
            return Err(refusal);
        }
        match self.staging() {
            Location::Disk(staging) => unblock(&self.directory, || std::fs::create_dir_all(staging)).await,
            Location::Bucket(_) => Ok(()),
        }
    }

    /// Keeps the directory, if this job has it.
    pub async fn renew(&self) -> Result<()> {
        let Some(own) = self.own_lock().await? else { return Ok(()) };
        self.lock_location(own.number).put(own.lock.encode()).await
    }

    /// Lets go of the directory, if this job has it. Unless the step is committed, staged files stay.
    pub async fn release(&self, committed: bool) -> Result<()> {
        let (holder, private) = self.holder_among(move |name| committed || is_lock(name)).await?;
        let Some(own) = holder.filter(|holder| holder.lock.job == self.job) else {
            // An earlier release may have been cut off just after it deleted the lock.
            return if committed { self.remove_empty_directories(0).await } else { Ok(()) };
        };
        // That includes what failed jobs staged: they cannot resume into a finished output.
        let leftovers =
            private.iter().filter(|it| lock_number(&it.location).is_none_or(|number| number < own.number));
        try_join_all(leftovers.map(async |leftover| match leftover.is_directory {
            true => leftover.location.delete_tree().await,
            false => leftover.location.delete().await,
        }))
        .await?;
        self.lock_location(own.number).delete().await?;
        self.remove_empty_directories(own.lock.made_directories).await
    }

    /// Deletes what a job that will never be resumed has staged.
    pub async fn abandon(&self) -> Result<()> {
        self.staging().delete_tree().await?;
        self.release(false).await?;
        self.remove_empty_directories(0).await
    }

    /// Like [`Self::abandon`], for a job that may have committed here without living to let go.
    pub async fn withdraw(&self) -> Result<()> {
        let is_publisher = self.publishing_marker().get().await?.is_some_and(|it| it == self.job.to_string());
        if is_publisher && self.directory.join(SUCCESS).file().await?.is_some() {
            self.release(true).await?;
        }
        self.abandon().await
    }

    /// Open uploads are not among them.
    pub async fn staged_files(&self) -> Result<Vec<Entry>> {
        self.staging().files().await
    }

    pub(super) async fn check_still_locked(&self) -> Result<()> {
        self.own_lock().await?.map(drop).ok_or_else(|| {
            self.refusal("is no longer locked by this job: it was deleted, or taken over by another job")
        })
    }

    async fn own_lock(&self) -> Result<Option<Holder>> {
        Ok(self.holder().await?.filter(|holder| holder.lock.job == self.job))
    }

    /// Refuses a place that cannot be an output. Returns who holds it, and the verdict on its contents.
    async fn inspect(&self, overwrite: bool) -> Result<(Option<Holder>, Result<()>)> {
        let (place, holder, contents) =
            join!(self.check_place(), self.holder(), self.check_contents(overwrite));
        Ok((place.and(holder)?, contents))
    }

    async fn holder(&self) -> Result<Option<Holder>> {
        Ok(self.holder_among(is_lock).await?.0)
    }

    /// Lists the `wanted` names of the private folder, which must include the locks.
    async fn holder_among(
        &self,
        wanted: impl Fn(&str) -> bool + Copy + Send + 'static,
    ) -> Result<(Option<Holder>, Vec<Entry>)> {
        // The lock is nearly always the first, so that is read without waiting for the listing.
        let (private, first) = (self.private(), self.lock_location(0));
        loop {
            let (entries, first_lock) = join!(private.children_named(wanted), first.get_decoded());
            let entries = entries?;
            let files = entries.iter().filter(|entry| !entry.is_directory);
            let numbered = files.filter_map(|entry| Some((lock_number(&entry.location)?, entry.modified)));
            let Some((number, renewed)) = numbered.max() else { return Ok((None, entries)) };
            let lock = if number == 0 { first_lock } else { self.lock_location(number).get_decoded().await };
            if let Some(lock) = lock? {
                return Ok((Some(Holder { number, lock, renewed }), entries));
            }
        }
    }

    async fn check_place(&self) -> Result<()> {
        if self.store.is_reserved(&self.directory, self.job) {
            return Err(self.refusal(format_args!("lies among the files of the store {}", self.store.root())));
        }
        match self.directory.stat().await? {
            Some(entry) if !entry.is_directory => Err(self.refusal("already exists, and is a file")),
            _ => Ok(()),
        }
    }

    fn check_holder(&self, holder: Option<&Holder>) -> Result<()> {
        match holder {
            Some(holder) if holder.lock.job != self.job && holder.is_alive() => {
                Err(self.refusal(format_args!("is being written by job {}", holder.lock.job)))
            }
            _ => Ok(()),
        }
    }

    async fn check_contents(&self, overwrite: bool) -> Result<()> {
        let children = self.directory.children_named(|name| name != PRIVATE).await?;
        if children.is_empty() {
            return Ok(());
        }
        let finished = children.iter().any(|child| child.location.name() == SUCCESS);
        let publisher = self.publishing_marker().get().await?;
        if publisher.as_ref().is_some_and(|publisher| *publisher == self.job.to_string()) {
            return Ok(());
        }
        let cut_off = publisher.is_some() && !finished;
        if !overwrite && !cut_off {
            return Err(self.refusal("already exists: choose another, or replace it with --overwrite"));
        }
        if !finished && !cut_off {
            return Err(
                self.refusal("is not a job's output (it has no _SUCCESS), so it will not be overwritten")
            );
        }
        match self.contents().await?.others.first() {
            Some(path) => Err(self.refusal(format_args!(
                "is not just a job's output (it holds {path}), so it will not be overwritten"
            ))),
            None => Ok(()),
        }
    }

    fn missing_levels(&self) -> usize {
        self.directory.as_path().map_or(0, |path| path.ancestors().take_while(|path| !path.exists()).count())
    }

    async fn remove_empty_directories(&self, made_directories: usize) -> Result<()> {
        let Location::Disk(staging) = self.staging() else { return Ok(()) };
        unblock(&self.directory, move || {
            for directory in staging.ancestors().take(2 + made_directories) {
                // Fails, as it should, on any that holds something.
                let _ = std::fs::remove_dir(directory);
            }
            Ok(())
        })
        .await
    }

    fn lock_location(&self, number: u64) -> Location {
        self.private().join(format_args!("lock-{number}"))
    }

    fn refusal(&self, problem: impl std::fmt::Display) -> StorageError {
        StorageError::Refused(format!("the output {} {problem}", self.directory))
    }
}

fn is_lock(name: &str) -> bool {
    name.starts_with("lock-")
}

fn lock_number(lock: &Location) -> Option<u64> {
    let name = lock.name();
    name.strip_prefix("lock-")?.parse().ok().filter(|number| name == format!("lock-{number}"))
}
