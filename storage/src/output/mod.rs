//! A step's output directory: locked, staged by attempts, and published by the coordinator.
//!
//! While a job has the directory, `_jetmill/` in it holds:
//!
//! ```text
//! lock-N              the claim with the highest number holds the directory
//! publishing          the visible files are a commit that was cut off, not somebody's output
//! JOB/ATTEMPT.FILE    staged files, on disk. In S3 they are uploads that are not yet completed.
//! ```
//!
//! These live here rather than in the store, since jobs on other stores must see them and a rename cannot
//! cross file systems.

mod lock;
mod publish;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;

use jetmill_protocol::JobId;

pub use lock::LOCK_RENEWAL;
pub use publish::{SuccessFile, SuccessPart};
pub use stage::StagedWriter;

use crate::{Location, Result, Store};

/// The folder of an output directory that holds the records which the job set aside.
pub const BAD_RECORDS: &str = "_bad-records";

const PRIVATE: &str = "_jetmill";
const SUCCESS: &str = "_SUCCESS";

#[derive(Clone, Debug)]
pub struct Output {
    directory: Location,
    store: Store,
    job: JobId,
    staging: Staging,
}

/// What becomes of the bytes of a staged file.
#[derive(Clone, Debug)]
enum Staging {
    Plain,
    /// They also go to a file in this directory, named by the staged file's position.
    Copied(PathBuf),
    Discarded,
}

impl Output {
    /// Touches nothing.
    pub fn new(store: &Store, job: JobId, url: &str) -> Result<Self> {
        Ok(Self { directory: Location::parse(url)?, store: store.clone(), job, staging: Staging::Plain })
    }

    /// Keeps a copy of each staged file at `directory/POSITION`, since an open upload cannot be read.
    #[must_use]
    pub fn copied_to(self, directory: PathBuf) -> Self {
        Self { staging: Staging::Copied(directory), ..self }
    }

    /// Stages nothing, for an attempt that is run only to see whether it fails.
    #[must_use]
    pub fn discarded(self) -> Self {
        Self { staging: Staging::Discarded, ..self }
    }

    pub fn directory(&self) -> &Location {
        &self.directory
    }

    fn private(&self) -> Location {
        self.directory.join(PRIVATE)
    }

    fn staging(&self) -> Location {
        self.private().join(self.job)
    }

    fn publishing_marker(&self) -> Location {
        self.private().join("publishing")
    }

    async fn contents(&self) -> Result<Contents> {
        let files = self.directory.files_named(|name| name == SUCCESS || !crate::is_hidden(name)).await?;
        let mut paths: BTreeSet<_> =
            files.iter().filter_map(|it| it.location.below(&self.directory)).collect();
        paths.remove(SUCCESS);
        // The parts in a folder with a `_SUCCESS` of its own, or behind a link, are another output's.
        let mut foreign: BTreeSet<_> = paths.iter().flat_map(|path| folders_above(path)).collect();
        foreign.retain(|folder| {
            paths.contains(&format!("{folder}/{SUCCESS}"))
                || self.directory.as_path().is_some_and(|directory| directory.join(folder).is_symlink())
        });
        let is_own = |path: &String| is_part(path) && !folders_above(path).any(|it| foreign.contains(it));
        let (parts, others) = paths.iter().cloned().partition(is_own);
        Ok(Contents { parts, others })
    }
}

/// The paths of the files that readers of an output directory would see.
struct Contents {
    /// What a job that writes this directory may replace.
    parts: Vec<String>,
    others: Vec<String>,
}

fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Whether a job could have written the file at this path. No other file is ever deleted.
fn is_part(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("part-"))
}
