//! `run`, `submit`, `resume`, `wait` and `cancel`.

use std::pin::pin;
use std::process::ExitCode;

use jetmill_protocol::{JobId, JobState, JobStatus};
use tokio_util::sync::CancellationToken;

use super::interrupts::{INTERRUPTED, Interrupts};
use crate::advice::command;
use crate::progress::Progress;
use crate::resume::rerun::{EarlierJob, Rerun};
use crate::terminal::{print, print_json};
use crate::{ClientError, Draft, Result, ResumeFlags, Session, delivery, note, report, standard_streams};

/// The Python package asks for this, and shows progress itself: `--json` then prints every status, not only the last.
pub fn prints_every_status() -> bool {
    std::env::var_os("JETMILL_STATUS_LINES").is_some()
}

#[derive(Debug, clap::Args)]
pub struct OneJob {
    /// The job's id, or a unique prefix of it
    pub job: String,
    /// Print the job's status as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl OneJob {
    pub async fn wait(&self, session: &Session, fetch_to: &[String]) -> Result<ExitCode> {
        let mut interrupts = Interrupts::listen()?;
        let job = session.find(&self.job).await?;
        if !fetch_to.is_empty() {
            delivery::set_destinations(session.store(), &session.status(job).await?, fetch_to).await?;
        }
        match interrupts.unless_received(follow(session, job, self.json)).await {
            Some(ended) => ended,
            None => Ok(leave_running(job)),
        }
    }

    pub async fn cancel(&self, session: &Session) -> Result<()> {
        let status = session.cancel(session.find(&self.job).await?).await?;
        match status.state {
            JobState::Cancelled => note!("{}", report::headline(&status)),
            _ if status.interrupted => note!("{}", report::headline(&status)),
            state => note!("{} had already {}", report::title(&status), state.name()),
        }
        if self.json { print_json(&status) } else { Ok(()) }
    }

    pub async fn resume(
        &self,
        session: &Session,
        changes: &ResumeFlags,
        built_in: &[&str],
        detach: bool,
    ) -> Result<ExitCode> {
        let job = session.find(&self.job).await?;
        let revision = changes.revise(session, job, built_in).await.map_err(ClientError::into_refusal)?;
        let launch = Launch { json: self.json, detach };
        launch.start(session, job, session.resume(job, revision), Interrupts::listen()?).await
    }
}

/// How a job is started.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub json: bool,
    pub detach: bool,
}

impl Launch {
    pub async fn submit(self, session: &Session, draft: Draft) -> Result<ExitCode> {
        self.submit_new(session, draft, None).await
    }

    /// Like [`Self::submit`], unless an earlier run of the same command has left a job that can be continued.
    pub async fn submit_or_continue(self, session: &Session, draft: Draft) -> Result<ExitCode> {
        let rerun = Rerun::of(session.store(), &draft).await.map_err(ClientError::into_refusal)?;
        let Some(rerun) = rerun else { return self.submit(session, draft).await };
        let (job, code) = match rerun.earlier_job(session).await? {
            Some(EarlierJob::Done(status)) => {
                note!("{} has done this already", report::title(&status));
                (status.id, report_ending(&status, self.json)?)
            }
            Some(EarlierJob::Unfinished(job, revision)) => {
                note!("continuing job {job} from its finished tasks");
                let resume = session.resume(job, revision.map(|revision| *revision));
                (job, self.start(session, job, resume, Interrupts::listen()?).await?)
            }
            None => (draft.id, self.submit_new(session, draft, Some(&rerun)).await?),
        };
        if code == ExitCode::SUCCESS {
            rerun.remember(session.store(), job, true).await?;
        }
        Ok(code)
    }

    async fn submit_new(self, session: &Session, draft: Draft, rerun: Option<&Rerun>) -> Result<ExitCode> {
        if self.json
            && !self.detach
            && standard_streams::writes_stdout(session.store(), draft.id, &draft.spec)
        {
            return Err(ClientError::Refused(
                "--json and --output - would both write to stdout: leave one out".into(),
            ));
        }
        let (job, mut interrupts) = (draft.id, Interrupts::listen()?);
        let stop = CancellationToken::new();
        let mut put = pin!(session.put_job(draft, &stop));
        let Some(outcome) = interrupts.unless_received(&mut put).await else {
            note!("interrupted: the job was not submitted");
            // The upload deletes what it has written, unless a second signal comes.
            stop.cancel();
            interrupts.unless_received(put).await;
            return Ok(INTERRUPTED.into());
        };
        outcome?;
        if let Some(rerun) = rerun {
            rerun.remember(session.store(), job, false).await?;
        }
        self.start(session, job, session.start(job), interrupts).await
    }

    async fn start(
        self,
        session: &Session,
        job: JobId,
        request: impl Future<Output = Result<JobStatus>>,
        mut interrupts: Interrupts,
    ) -> Result<ExitCode> {
        let run = async {
            let status = request.await?;
            if matches!(status.state, JobState::Failed | JobState::Cancelled) {
                return report_ending(&status, self.json);
            }
            if self.detach {
                if self.json { print_json(&status) } else { print(&job.to_string()) }?;
                return Ok(ExitCode::SUCCESS);
            }
            note!("{} has started", report::title(&status));
            follow(session, job, self.json).await
        };
        match interrupts.unless_received(run).await {
            Some(ended) => ended,
            None if session.is_embedded() => {
                note!("interrupted. To continue from the finished tasks: {}", command("resume", job));
                Ok(INTERRUPTED.into())
            }
            None => Ok(leave_running(job)),
        }
    }
}

async fn follow(session: &Session, job: JobId, json: bool) -> Result<ExitCode> {
    let mut progress = Progress::new();
    let wants_lines = json && prints_every_status();
    let show = move |status: &JobStatus| match wants_lines {
        true => drop(print_json(status)),
        false => progress.show(status),
    };
    let mut status = session.follow(job, show).await?;
    if !json {
        standard_streams::print_output(session.store(), &mut status).await?;
    }
    report_ending(&status, json)
}

fn report_ending(status: &JobStatus, json: bool) -> Result<ExitCode> {
    note!("{}", report::ending(status, !json));
    match if json { print_json(status) } else { Ok(()) } {
        // A reader that has gone must not turn a failed job into a success.
        Ok(()) | Err(ClientError::PipeClosed) => {}
        Err(error) => return Err(error),
    }
    Ok(ExitCode::from(match status.state {
        JobState::Succeeded => 0,
        _ if report::is_refused(status) => 2,
        _ => 1,
    }))
}

fn leave_running(job: JobId) -> ExitCode {
    let (wait, cancel) = (command("wait", job), command("cancel", job));
    note!("job {job} goes on.\n  To follow it: {wait}\n  To stop it:   {cancel}");
    INTERRUPTED.into()
}
