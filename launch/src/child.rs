//! Child processes: starting them, starting them again when they die, and ending them.

use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::time::{Duration, Instant};

use jetmill_client::note;
use jetmill_processes::{Host, Pid};
use rustix::process::{Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{LaunchError, Result};

const RESTART_PAUSE: Duration = Duration::from_millis(200);
/// A child that dies sooner than this after its start, so many times in a row, will never work.
const SHORT_LIFE: Duration = Duration::from_secs(2);
const MAX_SHORT_LIVES: u32 = 10;
/// How long a child has between SIGTERM and SIGKILL.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// How to start this jetmill again, on any machine that shares this one's files.
#[derive(Clone)]
pub struct Jetmill(Vec<OsString>);

impl Jetmill {
    pub fn new() -> Result<Self> {
        Ok(Self(Host::get().map_err(LaunchError::cannot("find jetmill's own executable"))?.command))
    }

    #[must_use]
    pub fn with(&self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self(self.0.iter().cloned().chain(arguments.into_iter().map(Into::into)).collect())
    }

    pub fn words(&self) -> &[OsString] {
        &self.0
    }

    /// Starts a child that gets SIGTERM if this process is killed.
    pub fn spawn(&self) -> Result<Child> {
        let mut command = self.command();
        jetmill_processes::end_with_parent(command.as_std_mut());
        command.spawn().map_err(LaunchError::cannot("start jetmill"))
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = command(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }
}

/// The child gets a process group of its own. Ctrl-C then reaches only this process, which ends its children in order.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

/// Runs a command to its end, and returns what it printed.
pub(crate) async fn output_of(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.map_err(LaunchError::cannot(format!("run `{program}`")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => {
            let log = String::from_utf8_lossy(&output.stderr);
            Err(LaunchError::from_log(&log, format_args!("`{program}` ended with {}", output.status)))
        }
    }
}

/// Quotes words for `sh`.
pub(crate) fn shell_line(words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| word.as_ref().display().to_string()).collect();
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument holds a zero byte")
}

/// Calls `start` whenever the child dies, until `stop`, and then ends the child.
pub async fn keep_running(
    name: &str,
    mut child: Child,
    start: impl Fn() -> Result<Child>,
    stop: CancellationToken,
) -> Result<()> {
    let mut short_lives = 0;
    loop {
        let started = Instant::now();
        let Some(status) = stop.run_until_cancelled(child.wait()).await else { break };
        let status = status.map_err(LaunchError::cannot(format!("wait for {name}")))?;
        short_lives = if started.elapsed() < SHORT_LIFE { short_lives + 1 } else { 0 };
        if short_lives == MAX_SHORT_LIVES {
            return Err(LaunchError(format!("{name} keeps ending as soon as it starts, with {status}")));
        }
        if stop.run_until_cancelled(sleep(RESTART_PAUSE)).await.is_none() {
            break;
        }
        note!("warning: {name} ended with {status}: starting it again");
        child = start()?;
    }
    // A child that has been reaped has no id, so no other process is ever signalled.
    if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process(id, Signal::TERM);
        if timeout(EXIT_TIMEOUT, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
    }
    Ok(())
}
