//! `logs`: what a job's attempts printed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use bytes::Bytes;
use jetmill_protocol::{AttemptFilter, AttemptId, AttemptState, AttemptStatus, JobId, MAX_PAGE, TaskId};
use serde::Serialize;

use crate::terminal::{block, print_json};
use crate::{ClientError, Result, Session, note};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// What a worker writes around the number of bytes that it has cut from a log.
const GAP_START: &str = "\n[jetmill left out ";
const GAP_END: &str = " bytes here]\n";

#[derive(Debug, clap::Args)]
pub struct LogsArgs {
    /// The job's id, or a unique prefix of it
    pub job: String,
    /// One task (s0-map-00012) or attempt (s0-map-00012-e1-a0) [default: the attempt that failed, or else all]
    #[arg(value_parser = parse_selection)]
    task: Option<Selection>,
    /// Every attempt, even if one failed
    #[arg(long, conflicts_with = "task")]
    all: bool,
    /// Keep printing logs as they are written, until the job ends
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object, whose `attempts` each have a `log`
    #[arg(long, conflicts_with = "follow")]
    json: bool,
}

#[derive(Clone, Copy, Debug)]
enum Selection {
    Task(TaskId),
    Attempt(AttemptId),
}

fn parse_selection(text: &str) -> std::result::Result<Selection, &'static str> {
    let selection = text.parse().map(Selection::Task).or_else(|_| text.parse().map(Selection::Attempt));
    selection.map_err(|_| "name a task such as s0-map-00012, or an attempt such as s0-map-00012-e1-a0")
}

#[derive(Serialize)]
struct AttemptLog {
    #[serde(flatten)]
    attempt: AttemptStatus,
    log: String,
}

impl LogsArgs {
    pub async fn run(&self, session: &Session) -> Result<()> {
        let job = session.find(&self.job).await?;
        session.check_store().await?;
        let mut printer = Printer::default();
        let status = session.status(job).await?;
        if self.follow && !status.state.has_ended() {
            return self.follow(session, job, &mut printer).await;
        }
        let selection = match self.task {
            None if !self.all => match status.error.and_then(|error| error.attempt) {
                Some(attempt) => Some(Selection::Attempt(attempt)),
                None if status.state.has_ended() => None,
                None => session
                    .attempts(job, AttemptFilter::Failed)
                    .await?
                    .first()
                    .map(|last| Selection::Attempt(last.id)),
            },
            selection => selection,
        };
        let attempts = attempts(session, job, selection).await?;
        if attempts.is_empty() && self.task.is_some() {
            return Err(no_such_task(job));
        }
        if attempts.len() >= MAX_PAGE as usize {
            note!("only the newest attempts are shown: name a task to see an older one");
        }
        let mut logged = Vec::new();
        for attempt in attempts {
            let log = read_log(session, job, &attempt).await?;
            match self.json {
                true => logged.push(AttemptLog { attempt, log: String::from_utf8_lossy(&log).into_owned() }),
                false => printer.print(&attempt, log)?,
            }
        }
        if self.json {
            print_json(&BTreeMap::from([("attempts", logged)]))?;
        } else if printer.current.is_none() {
            note!("nothing has been logged");
        }
        Ok(())
    }

    async fn follow(&self, session: &Session, job: JobId, printer: &mut Printer) -> Result<()> {
        if self.task.is_some() && attempts(session, job, self.task).await?.is_empty() {
            note!("{} yet: waiting for it", no_such_task(job));
        }
        loop {
            // The state is read before the logs, so that the last round sees every log.
            let has_ended = session.status(job).await?.state.has_ended();
            for attempt in attempts(session, job, self.task).await? {
                if !printer.finished.contains(&attempt.id) {
                    printer.print(&attempt, read_log(session, job, &attempt).await?)?;
                }
            }
            if has_ended {
                let never_ran = self.task.is_some() && printer.finished.is_empty();
                return if never_ran { Err(no_such_task(job)) } else { Ok(()) };
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn no_such_task(job: JobId) -> ClientError {
    ClientError::Refused(format!("job {job} has started no such task or attempt"))
}

/// Oldest first. With no selection, those that may have something to show.
async fn attempts(session: &Session, job: JobId, selection: Option<Selection>) -> Result<Vec<AttemptStatus>> {
    let filters = match selection {
        Some(Selection::Task(task) | Selection::Attempt(AttemptId { task, .. })) => {
            vec![AttemptFilter::Task(task)]
        }
        None => vec![AttemptFilter::Running, AttemptFilter::Logged, AttemptFilter::Failed],
    };
    let mut attempts = BTreeMap::new();
    for filter in filters {
        let found = session.attempts(job, filter).await?;
        attempts.extend(found.into_iter().map(|attempt| ((attempt.started_at, attempt.id), attempt)));
    }
    if let Some(Selection::Attempt(chosen)) = selection {
        attempts.retain(|_, attempt| attempt.id == chosen);
    }
    Ok(attempts.into_values().collect())
}

async fn read_log(session: &Session, job: JobId, attempt: &AttemptStatus) -> Result<Bytes> {
    let tail = || attempt.failure.as_ref().map(|failure| failure.log_tail.clone().into());
    Ok(session.store().log(job, attempt.id).get().await?.or_else(tail).unwrap_or_default())
}

/// Prints each byte of each log once, under a heading whenever the attempt changes.
#[derive(Default)]
struct Printer {
    current: Option<AttemptId>,
    /// How far each running attempt's output has been printed.
    printed: BTreeMap<AttemptId, usize>,
    finished: BTreeSet<AttemptId>,
}

impl Printer {
    fn print(&mut self, attempt: &AttemptStatus, mut log: Bytes) -> Result<()> {
        let is_running = attempt.state == AttemptState::Running;
        if is_running {
            log.truncate(whole_lines(&log));
        }
        let (mut text, position) = unseen(&log, self.printed.remove(&attempt.id).unwrap_or_default());
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        if let Some(failure) = attempt.failure.as_ref().filter(|_| attempt.state != AttemptState::Stopped) {
            writeln!(text, "error: {}", failure.message.trim_end())?;
        }
        if is_running {
            self.printed.insert(attempt.id, position);
        } else {
            self.finished.insert(attempt.id);
        }
        if !text.is_empty() && self.current.replace(attempt.id) != Some(attempt.id) {
            write(format!("==> {} on {} <==\n", attempt.id, attempt.worker).as_bytes())?;
        }
        write(&text)
    }
}

/// What `log` holds beyond the first `seen` bytes of the attempt's output, and how long that output now is.
/// The two differ once the worker has cut the middle out of a long log.
fn unseen(log: &[u8], seen: usize) -> (Vec<u8>, usize) {
    let Some((head, missing, tail)) = split_at_gap(log) else {
        return (log.get(seen..).unwrap_or_default().to_vec(), log.len().max(seen));
    };
    let tail_start = head.len() + missing;
    let text = match seen.checked_sub(tail_start) {
        Some(seen_of_tail) => tail.get(seen_of_tail..).unwrap_or_default().to_vec(),
        None => {
            let gap = format!("{GAP_START}{}{GAP_END}", tail_start - seen.max(head.len()));
            [head.get(seen..).unwrap_or_default(), gap.as_bytes(), tail].concat()
        }
    };
    (text, tail_start + tail.len())
}

fn split_at_gap(log: &[u8]) -> Option<(&[u8], usize, &[u8])> {
    let find =
        |bytes: &[u8], text: &str| bytes.windows(text.len()).position(|window| window == text.as_bytes());
    let (head, rest) = log.split_at(find(log, GAP_START)?);
    let (missing, rest) = rest[GAP_START.len()..].split_at(find(&rest[GAP_START.len()..], GAP_END)?);
    let missing: u64 = str::from_utf8(missing).ok()?.parse().ok()?;
    Some((head, missing.min(u64::MAX / 2) as usize, &rest[GAP_END.len()..]))
}

/// The length of `text` up to the end of its last complete line.
fn whole_lines(text: &[u8]) -> usize {
    text.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)
}

/// A file or a pipe gets the very bytes; a terminal gets nothing that it would obey.
fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.is_terminal() {
        true => Ok(stdout.write_all(block(&String::from_utf8_lossy(bytes)).as_bytes())?),
        false => Ok(stdout.write_all(bytes)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_keeps_its_place_when_the_middle_is_cut() {
        let cut = b"head\n[jetmill left out 10 bytes here]\ntail";
        assert_eq!(unseen(b"head", 1), (b"ead".to_vec(), 4));
        assert_eq!(unseen(cut, 0), (cut.to_vec(), 18));
        assert_eq!(unseen(cut, 7), (b"\n[jetmill left out 7 bytes here]\ntail".to_vec(), 18));
        assert_eq!(unseen(cut, 16), (b"il".to_vec(), 18));
    }
}
