//! The worker's side of the conversation with one task process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use jetmill_config::{JobSpec, Program, Size, StepIndex, StepSpec};
use jetmill_processes::Pid;
use jetmill_protocol::task::{
    Hello, Order, PROTOCOL_VERSION, Seen, Setup, TRIALS, Update, frame, frame_length,
};
use jetmill_protocol::{
    AttemptId, Failure, FailureKind, Format, JobId, Outcome, Progress, Remedy, Success, TaskKind, Ticket,
};
use jetmill_storage::Store;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::gpus::GpuShare;
use crate::log::Log;
use crate::memory::{MEMORY_CHECK_INTERVAL, MemoryMeter};
use crate::secrets::SECRETS;
use crate::supervisor::TaskExit;
use crate::task_dir::TaskDir;
use crate::threads::unblock;
use crate::usage::{Measurement, UsageMeter};

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// A process stuck in the kernel, as on a dead network mount, must not keep its slot for ever.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 64 << 10;
/// The most that a pipe can be made to hold without privileges.
const MAX_PIPE_BYTES: usize = 1 << 20;

/// Which attempts a process can run. A resumed job has a new epoch, and its spec is read again.
#[derive(Clone, Copy, PartialEq)]
pub struct ReuseKey {
    job: JobId,
    pub step: StepIndex,
    epoch: u32,
    pub reduces: bool,
}

impl From<Ticket> for ReuseKey {
    fn from(ticket: Ticket) -> Self {
        let AttemptId { task, epoch, .. } = ticket.attempt;
        Self { job: ticket.job, step: task.step, epoch, reduces: task.kind == TaskKind::Reduce }
    }
}

/// Dropping this kills the process and all that it started. [`Self::end`] also waits for that.
pub struct TaskProcess {
    pub key: ReuseKey,
    pub spec: Arc<JobSpec>,
    pub gpus: GpuShare,
    pub usage: UsageMeter,
    task_dir: Arc<TaskDir>,
    supervisor: Child,
    supervisor_socket: UnixStream,
    connection: Connection,
    output: pipe::Receiver,
}

struct Connection {
    socket: UnixStream,
    greeted: bool,
    /// What the last trial told of its input.
    seen: Option<Seen>,
    /// What the last run told of its children.
    child_peak: Size,
}

/// Why an attempt has no result.
enum RunError {
    Failed(Failure),
    /// The socket closed. The supervisor knows why.
    Closed,
}

/// Where a running attempt's output, progress and usage go, and what holds it to its memory.
pub struct Observers<'a> {
    pub log: &'a Log,
    pub progress: &'a watch::Sender<Progress>,
    pub measurement: &'a watch::Sender<Measurement>,
    pub meter: &'a MemoryMeter,
}

impl TaskProcess {
    pub fn start(
        key: ReuseKey,
        spec: Arc<JobSpec>,
        gpus: GpuShare,
        task_dir: TaskDir,
        mut command: Command,
    ) -> io::Result<Self> {
        let (supervisor_socket, supervisors_end) = socket_pair()?;
        let (socket, tasks_end) = socket_pair()?;
        let (output, output_writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let supervisor = command.stdin(supervisors_end).stdout(tasks_end).stderr(output_writer).spawn()?;
        let connection = Connection { socket, greeted: false, seen: None, child_peak: Size(0) };
        Ok(Self {
            key,
            spec,
            gpus,
            usage: UsageMeter::default(),
            task_dir: Arc::new(task_dir),
            supervisor,
            supervisor_socket,
            connection,
            output,
        })
    }

    pub fn step(&self) -> &StepSpec {
        &self.spec.steps[usize::from(self.key.step)]
    }

    /// Maps and reduces share a process, unless some files are shipped for the reducer alone.
    pub fn can_run(&self, key: ReuseKey) -> bool {
        let has_same_files = self.key.reduces == key.reduces || self.step().reduce_files.is_empty();
        has_same_files && self.key == ReuseKey { reduces: self.key.reduces, ..key }
    }

    pub fn take_seen(&mut self) -> Option<Seen> {
        self.connection.seen.take()
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.supervisor.try_wait(), Ok(None))
    }

    /// After a failure, or if the call is dropped, the process must be ended.
    pub async fn run(
        &mut self,
        order: &Order,
        store: &Store,
        observers: Observers<'_>,
    ) -> Result<Box<Success>, Failure> {
        let Observers { log, progress, measurement, meter } = observers;
        let supervisor = self.supervisor_id();
        self.usage.begin_run(measurement);
        let step = &self.spec.steps[usize::from(self.key.step)];
        let exchange = async {
            if !self.connection.greeted {
                let (job, store, scratch) = (self.key.job, store.root().to_string(), self.task_dir.scratch());
                let access = Some(jetmill_storage::access());
                let setup = Setup { job, store, step: step.clone(), scratch, access, wants_child_peak: true };
                self.connection.greet(setup, order).await?;
            }
            self.connection.run(order, self.spec.task_timeout, progress).await
        };
        let result = tokio::select! {
            biased;
            result = exchange => result,
            failure = watch_memory(meter, supervisor, step.limits().memory) => Err(RunError::Failed(failure)),
            never = self.usage.follow(supervisor, measurement) => match never {},
            never = copy_output(&mut self.output, log) => match never {},
            // Normally the socket closes too, but not if the supervisor itself was killed.
            _ = self.supervisor.wait() => Err(RunError::Closed),
        };
        let child_peak = std::mem::take(&mut self.connection.child_peak);
        self.usage.end_run(self.supervisor_id(), child_peak, measurement).await;
        self.collect_output(log);
        match result {
            Ok(success) => Ok(success),
            Err(RunError::Failed(failure)) => Err(failure),
            Err(RunError::Closed) => Err(self.explain_exit().await),
        }
    }

    /// `None` once it has been reaped.
    fn supervisor_id(&self) -> Option<Pid> {
        Pid::from_raw(self.supervisor.id()?.cast_signed())
    }

    /// Logs what is in the pipe now. It reads directly, since the runtime may not yet know that there is data.
    pub fn collect_output(&self, log: &Log) {
        let mut buffer = [0; 4096];
        for _ in 0..MAX_PIPE_BYTES / buffer.len() {
            match rustix::io::read(&self.output, &mut buffer) {
                Ok(length @ 1..) => log.append(&buffer[..length]),
                _ => break,
            }
        }
    }

    /// Undoes what an attempt wrote. If that fails, the process must not run another.
    pub async fn reset(&self) -> io::Result<()> {
        let task_dir = Arc::clone(&self.task_dir);
        unblock(move || task_dir.reset()).await
    }

    pub async fn end(mut self) {
        drop(self.supervisor_socket);
        drop(self.connection);
        if timeout(EXIT_TIMEOUT, self.supervisor.wait()).await.is_err() {
            tracing::warn!(job = %self.key.job, "a task process was killed, but has not ended");
        }
        unblock(|| drop(self.task_dir)).await;
    }

    async fn explain_exit(&mut self) -> Failure {
        let mut text = String::new();
        let _ = timeout(EXIT_TIMEOUT, self.supervisor_socket.read_to_string(&mut text)).await;
        let name = program_name(self.step());
        let is_compiled_job = matches!(self.step().program, Program::Executable { .. });
        match TaskExit::parse(&text) {
            None => Failure::new(FailureKind::Worker, "the task process's supervisor ended unexpectedly"),
            Some(TaskExit::FailedToStart(error)) => explain_failed_start(name, is_compiled_job, &error),
            Some(TaskExit::Exited(status)) if status.signal() == Some(libc::SIGKILL) => Failure::new(
                FailureKind::Task,
                "the task process was killed (SIGKILL), perhaps because its machine ran out of memory",
            ),
            Some(TaskExit::Exited(status)) if self.connection.greeted => {
                Failure::new(FailureKind::Task, format!("the task process ended unexpectedly ({status})"))
            }
            Some(TaskExit::Exited(status)) => {
                not_a_job(name, &format!("ended ({status}) without greeting the worker"))
            }
        }
    }
}

impl Connection {
    async fn greet(&mut self, setup: Setup, first: &Order) -> Result<(), RunError> {
        let name = program_name(&setup.step);
        let unsupported = |message| RunError::Failed(Failure::new(FailureKind::Unsupported, message));
        let hello: Hello = match timeout(GREETING_TIMEOUT, self.receive()).await {
            Ok(Ok(hello)) => hello,
            Ok(Err(RunError::Closed)) => return Err(RunError::Closed),
            Ok(Err(RunError::Failed(failure))) => {
                return Err(unsupported(format!("cannot run `{name}`: {}", failure.message)));
            }
            Err(_) => {
                let what = format!("did not greet the worker within {GREETING_TIMEOUT:?}");
                return Err(RunError::Failed(not_a_job(name, &what)));
            }
        };
        if !(1..=PROTOCOL_VERSION).contains(&hello.protocol) {
            return Err(unsupported(format!(
                "`{name}` speaks task protocol version {}, and this worker speaks up to version \
                 {PROTOCOL_VERSION}: upgrade the workers, or build the job with their version of jetmill",
                hello.protocol
            )));
        }
        let mut needed = setup.capabilities();
        needed.extend(matches!(first, Order::Try(_)).then_some(TRIALS));
        let missing: Vec<_> = needed.into_iter().filter(|&need| !hello.capabilities.contains(need)).collect();
        if !missing.is_empty() {
            return Err(unsupported(format!(
                "`{name}` was built without support for {}: build it with a version of jetmill, and the \
                 features, that have it",
                missing.join(", ")
            )));
        }
        self.greeted = true;
        self.send(&Order::Setup(Box::new(setup))).await
    }

    async fn run(
        &mut self,
        order: &Order,
        task_timeout: Duration,
        progress: &watch::Sender<Progress>,
    ) -> Result<Box<Success>, RunError> {
        self.send(order).await?;
        let stalled = |_| {
            let (remedy, task_timeout) =
                (Remedy::more_time(task_timeout), humantime::format_duration(task_timeout));
            let message = format!(
                "the task made no progress for {task_timeout}: report status or a counter while it works, or \
                 raise --task-timeout"
            );
            RunError::Failed(Failure { remedy, ..Failure::new(FailureKind::Task, message) })
        };
        let task_timeout = if task_timeout.is_zero() { Duration::MAX } else { task_timeout };
        loop {
            match timeout(task_timeout, self.receive()).await.map_err(stalled)?? {
                Update::Progress(mut latest) => {
                    SECRETS.mask_progress(&mut latest);
                    progress.send_replace(latest);
                }
                Update::Seen(seen) => self.seen = Some(seen),
                Update::ChildPeak(peak) => self.child_peak = peak,
                Update::Finished(Outcome::Succeeded(success)) => return Ok(success),
                Update::Finished(Outcome::Failed(failure)) => return Err(RunError::Failed(failure)),
            }
        }
    }

    async fn send(&mut self, order: &Order) -> Result<(), RunError> {
        self.socket.write_all(&frame(order)).await.map_err(|_| RunError::Closed)
    }

    async fn receive<T: Format>(&mut self) -> Result<T, RunError> {
        let malformed = |cause: String| RunError::Failed(Failure::new(FailureKind::Task, cause));
        let mut header = [0; 4];
        self.socket.read_exact(&mut header).await.map_err(|_| RunError::Closed)?;
        let length = frame_length(header);
        let mut body =
            vec![0; length.map_err(|error| malformed(format!("the {} is malformed: {error}", T::NAME)))?];
        self.socket.read_exact(&mut body).await.map_err(|_| RunError::Closed)?;
        T::decode(&body).map_err(|error| malformed(error.to_string()))
    }
}

/// This process's end, and the end for a child, which blocks as a child expects.
fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (near, far) = std::os::unix::net::UnixStream::pair()?;
    near.set_nonblocking(true)?;
    Ok((UnixStream::from_std(near)?, far.into()))
}

async fn copy_output(output: &mut pipe::Receiver, log: &Log) -> std::convert::Infallible {
    let mut buffer = Vec::with_capacity(READ_BYTES);
    while let Ok(1..) = output.read_buf(&mut buffer).await {
        log.append(&buffer);
        buffer.clear();
    }
    std::future::pending().await
}

async fn watch_memory(meter: &MemoryMeter, supervisor: Option<Pid>, limit: Size) -> Failure {
    loop {
        sleep(MEMORY_CHECK_INTERVAL).await;
        if let Some(supervisor) = supervisor
            && let Some(used) = meter.excess(supervisor, limit).await
        {
            let message =
                format!("the task used {used} of memory, over its limit of {limit}: raise --task-memory");
            return Failure {
                remedy: Remedy::more_memory(limit, used),
                ..Failure::new(FailureKind::Task, message)
            };
        }
    }
}

fn program_name(step: &StepSpec) -> &str {
    match &step.program {
        Program::Executable { name, .. } => name,
        _ => "jetmill",
    }
}

fn not_a_job(name: &str, what: &str) -> Failure {
    let message = format!(
        "`{name}` {what}: either it cannot run there, or it is not a jetmill job. A Rust job's `main` calls \
         `jetmill_mapreduce::serve`; other programs are run with --map and --reduce"
    );
    Failure::new(FailureKind::Unsupported, message)
}

fn explain_failed_start(name: &str, is_compiled_job: bool, error: &io::Error) -> Failure {
    use std::env::consts::{ARCH, OS};
    let cause = match error.raw_os_error() {
        Some(libc::ENOEXEC) if is_compiled_job => format!(
            "it is built for another architecture or system, or is not a program. Build it for {ARCH} {OS}"
        ),
        Some(libc::ENOENT) if is_compiled_job => {
            "the dynamic loader or interpreter that it names is not on the worker. Link it statically"
                .to_owned()
        }
        Some(libc::EACCES) if is_compiled_job => {
            return Failure::new(
                FailureKind::Worker,
                format!("cannot run `{name}`: {error}. Is the worker's directory mounted noexec?"),
            );
        }
        _ => return Failure::new(FailureKind::Worker, format!("cannot start `{name}`: {error}")),
    };
    Failure::new(FailureKind::Unsupported, format!("cannot run `{name}`: {cause}"))
}
