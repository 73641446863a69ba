//! A task process's side of the conversation with its worker.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{env, thread};

use jetmill_config::{Size, StepSpec};
use jetmill_protocol::task::{
    Hello, Order, PROTOCOL_VERSION, SOCKET_VARIABLE, TRIALS, Update, frame, read_frame,
};
use jetmill_protocol::{Failure, FailureKind, Outcome};
use jetmill_record::{Error, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group};

use crate::attempt::Attempt;
use crate::panic;
use crate::program::LoadProgram;
use crate::runner::Runner;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// Runs tasks for the worker that started this process, each attempt with the program that `load` makes.
/// Started by hand, the process says how to run it, and exits.
pub fn serve(load: impl LoadProgram) -> ExitCode {
    let Ok(descriptor) = env::var(SOCKET_VARIABLE) else {
        let program = env::args_os().next().unwrap_or_default();
        let program = program.display();
        eprintln!("This is a jetmill job. Run it on this machine, or on a cluster:\n");
        eprintln!("    jetmill run    {program} --input INPUT --output OUTPUT");
        eprintln!("    jetmill submit {program} --input INPUT --output OUTPUT");
        return ExitCode::from(2);
    };
    jetmill_processes::catch_ignored_stop_signals();
    let Err(error) = adopt_socket(&descriptor).and_then(|socket| talk_to_worker(socket, load));
    eprintln!("cannot talk to the jetmill worker: {error}");
    ExitCode::FAILURE
}

#[expect(unsafe_code, reason = "an inherited descriptor can only be named by its number")]
fn adopt_socket(descriptor: &str) -> Result<UnixStream> {
    let number = RawFd::from(descriptor.parse::<u16>()?);
    // SAFETY: the worker left this descriptor open for us, and nothing in this process closes it.
    let inherited = unsafe { BorrowedFd::borrow_raw(number) };
    // A child that held the socket would hide this process's death from the worker.
    fcntl_setfd(inherited, FdFlags::CLOEXEC)?;
    Ok(inherited.try_clone_to_owned()?.into())
}

/// The way to the worker. One lock keeps a progress report from following its attempt's outcome.
struct WorkerLink {
    socket: UnixStream,
    running: Option<Arc<Attempt>>,
    reported_activity: u64,
}

fn lock(link: &Mutex<WorkerLink>) -> MutexGuard<'_, WorkerLink> {
    link.lock().unwrap_or_else(PoisonError::into_inner)
}

fn talk_to_worker(mut socket: UnixStream, load: impl LoadProgram) -> Result<std::convert::Infallible> {
    panic::record_locations();
    socket.set_nonblocking(false)?;
    socket.write_all(&frame(&Hello { protocol: PROTOCOL_VERSION, capabilities: capabilities() }))?;

    let orders = listen(socket.try_clone()?)?;
    let link = Arc::new(Mutex::new(WorkerLink { socket, running: None, reported_activity: 0 }));
    report_progress(Arc::clone(&link))?;

    let Order::Setup(mut setup) = orders.recv()? else {
        return Err(Error::new("it sent work before the job"));
    };
    if let Some(access) = setup.access.take() {
        jetmill_storage::set_access(access);
    }
    let wants_child_peak = setup.wants_child_peak;
    let mut runner = Runner::new(*setup, env::current_dir()?, load);
    loop {
        let order = orders.recv()?;
        let outcome = match &mut runner {
            Ok(runner) => {
                let (attempt, assignment) = match order {
                    Order::Run(assignment) => (runner.attempt(assignment.ticket.attempt), assignment),
                    Order::Try(trial) => (runner.trial(&trial), trial.assignment),
                    Order::Setup(_) => return Err(Error::new("it sent a second job")),
                };
                lock(&link).running = Some(Arc::clone(&attempt));
                runner.run(&attempt, &assignment.work)
            }
            Err(error) => Outcome::Failed(Failure::new(FailureKind::Worker, error.to_string())),
        };
        // What the job printed belongs in this attempt's log, not the next one's.
        let _ = io::stdout().flush();
        let mut link = lock(&link);
        link.reported_activity = 0;
        if let Some(seen) = link.running.take().and_then(|attempt| attempt.take_seen()) {
            link.socket.write_all(&frame(&Update::Seen(seen)))?;
        }
        if wants_child_peak && let Some(bytes) = jetmill_processes::take_child_peak() {
            link.socket.write_all(&frame(&Update::ChildPeak(Size(bytes))))?;
        }
        link.socket.write_all(&frame(&Update::Finished(outcome)))?;
    }
}

/// The optional features of a step that this program can run.
fn capabilities() -> BTreeSet<String> {
    let of_steps = StepSpec::CAPABILITIES.iter().copied().chain([TRIALS]);
    jetmill_formats::capabilities().chain(of_steps).map(str::to_owned).collect()
}

/// Reads orders on a thread of its own, which sees the socket close even in the middle of an attempt.
fn listen(mut socket: UnixStream) -> io::Result<mpsc::Receiver<Order>> {
    let (sender, orders) = mpsc::channel();
    thread::Builder::new().name("orders".into()).spawn(move || {
        loop {
            match read_frame(&mut socket) {
                Ok(order) => drop(sender.send(order)),
                Err(error) => {
                    if error.kind() == io::ErrorKind::Other {
                        let _ = writeln!(io::stderr(), "cannot understand the jetmill worker: {error}");
                    }
                    end_process_group();
                }
            }
        }
    })?;
    Ok(orders)
}

fn end_process_group() -> ! {
    // A group that this process does not lead holds processes that it did not start.
    if getpgrp() == getpid() {
        let _ = kill_current_process_group(Signal::KILL);
    }
    std::process::exit(1)
}

fn report_progress(link: Arc<Mutex<WorkerLink>>) -> io::Result<()> {
    let report = move || {
        loop {
            thread::sleep(PROGRESS_INTERVAL);
            let WorkerLink { socket, running: Some(attempt), reported_activity } = &mut *lock(&link) else {
                continue;
            };
            let activity = attempt.activity();
            if std::mem::replace(reported_activity, activity) != activity {
                // If the worker is gone, the thread that listens ends the process.
                let _ = socket.write_all(&frame(&Update::Progress(attempt.progress())));
            }
        }
    };
    thread::Builder::new().name("progress".into()).spawn(report).map(drop)
}
