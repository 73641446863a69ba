//! A job's id as a user types it: whole, or only its start.

use jetmill_protocol::JobId;

use crate::Result;
use crate::error::refusal;

/// How many ids are named when a prefix fits several.
pub(crate) const IDS_SHOWN: usize = 5;

pub(crate) struct JobPrefix(pub String);

impl JobPrefix {
    pub fn new(typed: &str) -> Result<Self> {
        match typed.trim() {
            "" => Err(refusal("the job id is empty")),
            prefix => Ok(Self(prefix.to_ascii_lowercase())),
        }
    }

    pub fn whole(&self) -> Option<JobId> {
        self.0.parse().ok()
    }

    pub fn matches(&self, job: JobId) -> bool {
        job.to_string().starts_with(&self.0)
    }

    /// The one job that it names. `jobs` are some of the `count` that it matches in `place`.
    pub fn choose(&self, jobs: &[JobId], count: usize, place: &str) -> Result<JobId> {
        let prefix = &self.0;
        match jobs {
            [job] => Ok(*job),
            [] => Err(refusal(format!(
                "no job id in {place} begins with `{prefix}`: `jetmill jobs` lists them"
            ))),
            several => {
                let ids: Vec<_> = several.iter().take(IDS_SHOWN).map(JobId::to_string).collect();
                Err(refusal(format!("{count} job ids begin with `{prefix}`, among them {}", ids.join(", "))))
            }
        }
    }
}
