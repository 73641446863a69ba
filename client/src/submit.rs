//! Starting a job, and following it to its end.

use std::time::Duration;

use jetmill_config::{DEFAULT_POOL, JobSpec};
use jetmill_protocol::{Format, JobId, JobStatus, Request, Response, Welcome};
use tokio_util::sync::CancellationToken;

use crate::standard_streams::store_stdin;
use crate::{
    Blobs, ClientError, Result, Session, checks, delivery, fetch, hold, identity, note, origin_records, pack,
    upload,
};

const MARKER_TIMEOUT: Duration = Duration::from_secs(2);

/// A job as its user gave it: every URL is absolute, but nothing is checked or uploaded yet.
#[derive(Debug)]
pub struct Draft {
    pub id: JobId,
    pub spec: JobSpec,
    pub blobs: Blobs,
    /// The workers see this machine's paths, so nothing need be copied even if the store is not on disk.
    pub shared_disk: bool,
    /// What `resume --update-code` will need, encoded.
    pub(crate) origin: Option<Vec<u8>>,
}

impl Draft {
    pub fn new(spec: JobSpec, blobs: Blobs) -> Self {
        Self { id: JobId::random(), spec, blobs, shared_disk: false, origin: None }
    }
}

impl Session {
    /// Checks the job, uploads what it needs, and starts it. The coordinator's own refusals come back as a
    /// failed status.
    pub async fn submit(&self, draft: Draft) -> Result<JobStatus> {
        let job = draft.id;
        self.put_job(draft, &CancellationToken::new()).await?;
        self.start(job).await
    }

    pub(crate) async fn start(&self, job: JobId) -> Result<JobStatus> {
        self.ask_until_answered(&Request::Submit { job }).await
    }

    /// Shows `observe` the job's status a few times a second, up to and including the last. Then
    /// fetches any output that was meant for this machine.
    pub async fn follow(&self, job: JobId, mut observe: impl FnMut(&JobStatus)) -> Result<JobStatus> {
        let mut is_first = true;
        loop {
            let mut status = self.ask_until_answered(&Request::Watch { job }).await?;
            if std::mem::take(&mut is_first) {
                self.mark_awaited(&status).await;
            }
            observe(&status);
            if status.state.has_ended() {
                if !status.resumable {
                    origin_records::forget(job);
                }
                fetch::fetch(self.store(), &mut status).await?;
                return Ok(status);
            }
        }
    }

    /// Keeps `gc` from output that this command is going to take from the store.
    async fn mark_awaited(&self, status: &JobStatus) {
        let (store, job) = (self.store(), status.id);
        let directory = store.undelivered_outputs(job).to_string();
        if status.steps.iter().any(|step| step.output.starts_with(&directory)) {
            // Following a job takes no more than a reader's rights, and a store that is out of reach is reported later.
            let _ = tokio::time::timeout(MARKER_TIMEOUT, store.awaited_marker(job).put("")).await;
        }
    }

    /// Puts all that the job needs in the store. If that fails, or `stop` is cancelled, nothing is left there.
    pub(crate) async fn put_job(&self, mut draft: Draft, stop: &CancellationToken) -> Result<()> {
        draft.spec.submitter = Some(identity::submitter());
        if self.is_embedded() {
            draft.spec.pool = DEFAULT_POOL.to_owned();
        }
        let checked = stop.run_until_cancelled(checks::check(self, draft.id, &draft.spec)).await;
        checked.unwrap_or_else(|| Err(stopped())).map_err(ClientError::into_refusal)?;
        let uploaded = self.upload(&mut draft, stop).await;
        if uploaded.is_err() {
            self.withdraw(&draft).await;
        }
        uploaded.map_err(ClientError::into_refusal)
    }

    async fn upload(&self, draft: &mut Draft, stop: &CancellationToken) -> Result<()> {
        let (store, job) = (self.store(), draft.id);
        let newer: Vec<_> =
            draft.spec.steps.iter().flat_map(|step| step.output.format.newer_capabilities()).collect();
        if !newer.is_empty() || !pack::steps_to_pack(store, job, &draft.spec).is_empty() {
            if self.coordinator_can(|welcome| welcome.packs_outputs).await? {
                pack::add_pack_steps(store, job, &mut draft.spec)?;
            } else if let Some(missing) = newer.first() {
                return Err(ClientError::Refused(format!(
                    "the cluster lacks support for {missing}: upgrade it"
                )));
            } else {
                note!(
                    "note: each part will have its own columns: upgrade the cluster to give them one schema"
                );
            }
        }
        stop.run_until_cancelled(store_stdin(store, job, &draft.spec)).await.transpose()?;
        if self.copies_local_files(draft) {
            delivery::redirect_outputs(store, job, &mut draft.spec).await?;
            draft.blobs.lists.spell_out_local(&mut draft.spec);
            upload::upload_inputs(store, job, &mut draft.spec, stop).await?;
        }
        // An older coordinator would leave a held output where nobody sees it.
        let may_hold = draft.spec.overwrite && draft.spec.own_steps().len() > 1;
        if may_hold && self.coordinator_can(|welcome| welcome.holds_outputs).await? {
            hold::hold_outputs(store, job, &mut draft.spec, &draft.blobs).await?;
        }
        if !stop.is_cancelled() {
            draft.blobs.upload(store, job).await?;
            store.spec(job).put(draft.spec.encode()).await?;
            draft.origin.iter().for_each(|origin| origin_records::save(job, origin));
        }
        if stop.is_cancelled() { Err(stopped()) } else { Ok(()) }
    }

    /// Workers that share a store on disk share a file system. With any other store, they may be anywhere.
    fn copies_local_files(&self, draft: &Draft) -> bool {
        !self.is_embedded() && !draft.shared_disk && self.store().root().as_path().is_none()
    }

    pub(crate) async fn coordinator_can(&self, ability: fn(&Welcome) -> bool) -> Result<bool> {
        Ok(matches!(self.ask(&Request::Hello).await?, Response::Welcome(welcome) if ability(&welcome)))
    }

    /// Deletes what was stored for a job that will not be started.
    async fn withdraw(&self, draft: &Draft) {
        let (store, job) = (self.store(), draft.id);
        let mut deleted =
            store.delete_work(job).await.and(store.job(job).delete_tree().await).map_err(ClientError::from);
        if self.copies_local_files(draft) {
            deleted = deleted.and(delivery::forget(job).await);
        }
        if let Err(error) = deleted {
            note!("cannot delete what was uploaded: {error}");
        }
    }
}

fn stopped() -> ClientError {
    ClientError::Refused("the submission was stopped".into())
}
