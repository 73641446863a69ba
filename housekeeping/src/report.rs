//! What a collection tells of its work.

use std::fmt;
use std::path::PathBuf;

use jetmill_config::Size;
use jetmill_protocol::JobId;
use jetmill_storage::{Location, StorageError};

use crate::Obstacle;

pub enum Event<'a> {
    /// It is about to go or, in a dry run, would.
    Deleting(&'a Item),
    /// The job is old enough, and stays all the same.
    Kept(JobId, &'a Obstacle),
    /// The collection goes on without what this concerns.
    Failed(&'a StorageError),
}

pub struct Item {
    pub subject: Subject,
    pub bytes: u64,
}

pub enum Subject {
    Job {
        id: JobId,
        name: String,
        state: &'static str,
        is_resumable: bool,
        /// The bytes of output that exist only in the store, if there is such output.
        unfetched: Option<u64>,
    },
    /// What is left of a job that was deleted, or never started.
    Remains(JobId),
    File(Location),
    Folder(PathBuf),
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub jobs: u64,
    /// The items that are not jobs.
    pub others: u64,
    pub bytes: u64,
    pub failures: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, item: &Item) {
        match item.subject {
            Subject::Job { .. } => self.jobs += 1,
            _ => self.others += 1,
        }
        self.bytes += item.bytes;
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job { id, name, state, is_resumable, unfetched } => {
                write!(f, "job {id} ({name}), {state}")?;
                if *is_resumable {
                    f.write_str(", with the work that `resume` needs")?;
                }
                match unfetched {
                    Some(bytes) => write!(f, ", with {} of output that was never fetched", Size(*bytes)),
                    None => Ok(()),
                }
            }
            Self::Remains(job) => write!(f, "the remains of job {job}"),
            Self::File(location) => location.fmt(f),
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}
