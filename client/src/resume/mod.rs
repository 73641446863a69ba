//! Resuming a job with other limits, or with new code.
//!
//! `origin` remembers how a job was described, `update` describes it again and takes the new code from that, and
//! `script` does the describing for a Python job. The result is proposed to the coordinator as the job's next spec.

mod limits;
pub(crate) mod origin;
pub(crate) mod rerun;
mod script;
mod update;

use jetmill_config::JobSpec;
use jetmill_protocol::{Format, JobId, JobState, JobStatus, Request};

use self::limits::LimitFlags;
pub use self::origin::warn_of_changed_code;
pub use self::update::NewCode;
use crate::advice::command;
use crate::error::refusal;
use crate::{CodeArgs, Result, Session, checks, note};

#[derive(Debug, clap::Args)]
pub struct ResumeFlags {
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: LimitFlags,
    #[command(flatten)]
    code: CodeArgs,
}

/// A spec that is ready to be proposed.
pub(crate) struct Revision {
    spec: JobSpec,
    update: Option<NewCode>,
}

impl Revision {
    /// `None` if the two specs are the same.
    fn between(stored: &JobSpec, spec: JobSpec, update: Option<NewCode>) -> Option<Self> {
        (spec != *stored).then(|| Self { spec: JobSpec { revision: stored.revision + 1, ..spec }, update })
    }
}

impl ResumeFlags {
    /// The job's next spec, unless the flags change nothing. New code is uploaded, and nothing else is touched.
    pub(crate) async fn revise(
        &self,
        session: &Session,
        job: JobId,
        built_in: &[&str],
    ) -> Result<Option<Revision>> {
        if !self.code.update_code {
            warn_of_changed_code(job, "resume").await;
            if self.limits == LimitFlags::default() {
                return Ok(None);
            }
        }
        check_resumable(&session.status(job).await?)?;
        if !session.coordinator_can(|welcome| welcome.revises_jobs).await? {
            return Err(refusal("the cluster can resume a job only as it was submitted: upgrade it"));
        }
        session.check_store().await?;
        let stored: JobSpec = session.store().spec(job).load().await?;
        let (mut spec, mut update) = (stored.clone(), None);
        if self.code.update_code {
            let code = update.insert(NewCode::prepare(session.store(), job, &self.code, built_in).await?);
            code.apply(&mut spec);
        }
        self.limits.apply(&mut spec, session.is_embedded());
        spec.validate()?;
        Ok(Revision::between(&stored, spec, update))
    }
}

fn check_resumable(status: &JobStatus) -> Result<()> {
    let reason = match status.state {
        _ if status.resumable => return Ok(()),
        JobState::Succeeded => "it has succeeded".into(),
        JobState::Pending | JobState::Running => {
            format!("it is running. To stop it first: {}", command("cancel", status.id))
        }
        JobState::Failed | JobState::Cancelled => "it was refused or has expired, so run it again".into(),
    };
    Err(refusal(format!("job {} cannot be changed: {reason}", status.id)))
}

impl Session {
    pub(crate) async fn resume(&self, job: JobId, revision: Option<Revision>) -> Result<JobStatus> {
        let store = self.store();
        let Some(Revision { spec, update }) = revision else {
            if self.is_embedded()
                && let Some(spec) = store.spec(job).get_decoded().await?
            {
                checks::check_fit(self, &spec)?;
            }
            return self.ask_until_answered(&Request::Resume { job }).await;
        };
        checks::check_fit(self, &spec)?;
        store.proposed_spec(job).put(spec.encode()).await?;
        let answer = self.ask_until_answered(&Request::Resume { job }).await;
        store.proposed_spec(job).delete().await?;
        let status = answer?;
        if store.spec(job).load::<JobSpec>().await?.revision < spec.revision {
            return Err(refusal(format!(
                "another command has resumed job {job} first, without these changes"
            )));
        }
        if let Some(update) = update {
            update.remember(job);
        }
        // Whoever has finished with the job hears of this from its report.
        for mixed in
            status.findings.iter().filter(|finding| finding.kind == "mixed" && !status.state.has_ended())
        {
            note!("note: {}", crate::terminal::line(&mixed.message));
        }
        Ok(status)
    }
}
