//! A worker at the other end of a pipe: a child of this process, or one that `ssh` or `srun` has started.
//!
//! The worker reads its [`Connection`] from stdin, and prints [`READY`] once it takes tasks. It drains when it reads
//! [`DRAIN`], and stops at once when stdin closes. So it ends with the cluster however that ends, and it is never sent
//! a signal, which `ssh` would not pass on and `srun` would turn into SIGKILL.

use std::process::Stdio;
use std::time::Duration;

use jetmill_client::note;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader, Split};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Connection, Jetmill, LaunchError, Result};

pub const READY: &str = "jetmill worker: ready";
pub const DRAIN: &str = "drain";

const JOIN_TIMEOUT: Duration = Duration::from_secs(120);
/// The pause before a worker is started again. It doubles with each failed start, since hosts ban those who keep trying.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A place where a worker can be started.
pub trait Machine: Send + Sync + 'static {
    fn name(&self) -> &str;

    /// Starts a worker there, and sends it its connection.
    fn start_worker(&self) -> impl Future<Output = Result<WorkerPipe>> + Send;
}

pub struct ThisMachine {
    /// The worker's command, which reads its connection from stdin.
    pub worker: Jetmill,
    pub connection: Connection,
}

impl Machine for ThisMachine {
    fn name(&self) -> &str {
        "this machine"
    }

    async fn start_worker(&self) -> Result<WorkerPipe> {
        let mut pipe = WorkerPipe::spawn(self.worker.command())?;
        pipe.send(&self.connection.to_line()).await;
        Ok(pipe)
    }
}

/// Keeps a worker running on `machine` until `stop`, and then drains it. `first_start` learns whether the first one
/// joined. A machine that fails is named, and is tried again for as long as the cluster lasts.
pub async fn keep_worker(machine: impl Machine, first_start: oneshot::Sender<bool>, stop: CancellationToken) {
    let (name, mut first_start) = (machine.name(), Some(first_start));
    let (mut pause, mut last_failure) = (FIRST_PAUSE, None);
    let join = async || machine.start_worker().await?.joined(name).await;
    while let Some(joined) = stop.run_until_cancelled(join()).await {
        match &joined {
            Ok(_) => note!("the worker on {name} has joined"),
            Err(failure) if last_failure.as_ref() == Some(failure) => {}
            Err(failure) => note!("warning: no worker on {name}: {failure}"),
        }
        first_start.take().map(|sender| sender.send(joined.is_ok()));
        match joined {
            Ok(mut pipe) => {
                let Some(ending) = stop.run_until_cancelled(pipe.show_log(name)).await else {
                    pipe.send(&format!("{DRAIN}\n")).await;
                    pipe.show_log(name).await;
                    return;
                };
                note!("warning: the worker on {name} {ending}: starting it again");
                (pause, last_failure) = (FIRST_PAUSE, None);
            }
            Err(failure) => (pause, last_failure) = ((2 * pause).min(LONGEST_PAUSE), Some(failure)),
        }
        stop.run_until_cancelled(sleep(pause)).await;
    }
}

pub struct WorkerPipe {
    child: Child,
    stdin: ChildStdin,
    stdout: Split<BufReader<ChildStdout>>,
    stderr: Split<BufReader<ChildStderr>>,
    /// The starts of the lines on stderr that are not worth showing.
    pub(crate) noise: &'static [&'static str],
    /// What has come on stderr while the worker was starting.
    start_log: String,
}

impl WorkerPipe {
    pub(crate) fn spawn(mut command: Command) -> Result<Self> {
        let program = command.as_std().get_program().display().to_string();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(LaunchError::cannot(format!("run `{program}`")))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three are piped");
        let (stdout, stderr) = (BufReader::new(stdout).split(b'\n'), BufReader::new(stderr).split(b'\n'));
        Ok(Self { child, stdin, stdout, stderr, noise: &[], start_log: String::new() })
    }

    /// A process that cannot be written to has ended, and its log will say why.
    pub(crate) async fn send(&mut self, text: &str) {
        let _ = self.stdin.write_all(text.as_bytes()).await;
    }

    /// Reads stderr as far as the first line that `find` makes something of.
    pub(crate) async fn find_in_log<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        while let Some(line) = next_line(&mut self.stderr).await {
            match find(&line) {
                Some(found) => return Ok(found),
                None => self.remember(&line),
            }
        }
        Err(self.failure().await)
    }

    async fn joined(mut self, name: &str) -> Result<Self> {
        let ready = async {
            loop {
                tokio::select! {
                    // A login script may print something first, even with no newline.
                    Some(line) = next_line(&mut self.stdout) => if line.ends_with(READY) { return Ok(()) },
                    line = next_line(&mut self.stderr) => match line {
                        Some(line) => self.remember(&line),
                        None => return Err(self.failure().await),
                    },
                }
            }
        };
        let too_slow = format!("it did not join within {JOIN_TIMEOUT:?}");
        timeout(JOIN_TIMEOUT, ready)
            .await
            .map_err(|_| LaunchError::from_log(&self.start_log, too_slow))??;
        self.start_log.lines().for_each(|line| note!("{name}: {line}"));
        Ok(self)
    }

    /// Returns once the process has ended, and says how it did.
    async fn show_log(&mut self, name: &str) -> String {
        while let Some(line) = next_line(&mut self.stderr).await {
            if !self.is_noise(&line) {
                note!("{name}: {line}");
            }
        }
        self.ending().await
    }

    async fn failure(&mut self) -> LaunchError {
        let ending = self.ending().await;
        LaunchError::from_log(&self.start_log, format_args!("it {ending}"))
    }

    async fn ending(&mut self) -> String {
        self.child.wait().await.map_or_else(|_| "ended".into(), |status| format!("ended with {status}"))
    }

    fn remember(&mut self, line: &str) {
        if !self.is_noise(line) {
            self.start_log.extend([line, "\n"]);
        }
    }

    fn is_noise(&self, line: &str) -> bool {
        self.noise.iter().any(|start| line.starts_with(start))
    }
}

async fn next_line(lines: &mut Split<BufReader<impl AsyncRead + Unpin>>) -> Option<String> {
    Some(String::from_utf8_lossy(&lines.next_segment().await.ok()??).trim_end().to_owned())
}
