//! `status`.

use jetmill_history::{Archive, join_attempts};
use jetmill_protocol::{AttemptFilter, AttemptStatus, JobState, JobStatus};
use serde::Serialize;

use super::OneJob;
use crate::advice::command;
use crate::terminal::{print, print_json};
use crate::{Result, Session, delivery, note, report, status_sections};

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub job: OneJob,
    /// Also list every attempt, with its peak memory and CPU time
    #[arg(long)]
    attempts: bool,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    status: JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Vec<AttemptStatus>>,
}

impl StatusArgs {
    pub async fn run(&self, session: &Session) -> Result<()> {
        let mut status = session.status(session.find(&self.job.job).await?).await?;
        if delivery::is_pending(session.store(), &mut status).await? && status.state == JobState::Succeeded {
            note!("the output is still in the store. To fetch it: {}", command("wait", status.id));
        }
        let attempts = if self.attempts { Some(all_attempts(session, &status).await?) } else { None };
        if self.job.json {
            return print_json(&Answer { status, attempts });
        }
        print(&report::details(&status))?;
        attempts.map_or(Ok(()), |attempts| {
            print(&format!("\n{}", status_sections::attempts(&attempts).join("\n")))
        })
    }
}

/// They are read from the journal, since a large job's would not fit in a message.
async fn all_attempts(session: &Session, status: &JobStatus) -> Result<Vec<AttemptStatus>> {
    let running = match status.state.has_ended() {
        true => Vec::new(),
        false => session.attempts(status.id, AttemptFilter::Running).await?,
    };
    let archive = Archive::new(session.store().clone());
    let journalled = archive.read(status.id, |history| history.attempts().collect()).await?;
    Ok(join_attempts(journalled.unwrap_or_default(), running))
}
