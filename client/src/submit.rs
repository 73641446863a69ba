//! Starting a job, and following it to its end.

use jetmill_config::{DEFAULT_POOL, JobSpec};
use jetmill_protocol::{Format, JobId, JobStatus, Request};

use crate::{Blobs, ClientError, Result, Session, checks};

/// A job as its user gave it: every URL is absolute, but nothing is checked or uploaded yet.
#[derive(Debug)]
pub struct Draft {
    pub id: JobId,
    pub spec: JobSpec,
    pub blobs: Blobs,
    /// The workers see this machine's paths, so nothing need be copied even if the store is in S3.
    pub shared_disk: bool,
}

impl Draft {
    pub fn new(spec: JobSpec, blobs: Blobs) -> Self {
        Self { id: JobId::random(), spec, blobs, shared_disk: false }
    }
}

impl Session {
    /// Checks the job, uploads what it needs, and starts it. The coordinator's own refusals come back as a
    /// failed status.
    pub async fn submit(&self, draft: Draft) -> Result<JobStatus> {
        let job = draft.id;
        self.put_job(draft).await.map_err(ClientError::into_refusal)?;
        self.insist(&Request::Submit { job }).await
    }

    /// Shows `observe` the job's status a few times a second, up to and including the last.
    pub async fn follow(&self, job: JobId, mut observe: impl FnMut(&JobStatus)) -> Result<JobStatus> {
        loop {
            let status = self.insist(&Request::Watch { job }).await?;
            observe(&status);
            if status.state.has_ended() {
                return Ok(status);
            }
        }
    }

    async fn put_job(&self, mut draft: Draft) -> Result<()> {
        if self.is_embedded() {
            draft.spec.pool = DEFAULT_POOL.to_owned();
        }
        checks::check(self, draft.id, &draft.spec).await?;
        draft.blobs.upload(self.store()).await?;
        Ok(self.store().spec(draft.id).put(draft.spec.encode()).await?)
    }
}
