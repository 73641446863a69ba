//! A running command, and the loop that moves lines through its three pipes.
//!
//! One thread polls all three, so a command may read and write in any order without deadlock, and records
//! never cross threads. Input goes in large batches, and output lines are lent straight from the read buffer.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use jetmill_processes::SignalWatch;
use jetmill_record::{Result, record_too_long};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use crate::diagnose::{self, CallContext};
use crate::launch::{Call, Launcher, Role};
use crate::lines::{LineBuffer, LineSink};
use crate::slow::{self, UnreadInput};
use crate::stderr::StderrLog;

/// Larger pipes would pass the kernel's limit for one user on a machine with many slots.
const PIPE_BYTES: usize = 256 << 10;

const BATCH_BYTES: usize = 128 << 10;

/// A longer line on stderr is broken.
const MAX_LOG_LINE: usize = 64 << 10;

/// How often to check for the end of a command whose pipes a background process keeps open.
const EXIT_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How long that background process may go on writing to stdout, as the end of `tee >(sort)` does.
const GRACE: Duration = Duration::from_secs(2);

/// Most programs read and write 4 KiB at a time, and waking for each costs more than moving the bytes. So once
/// a command has proved busy, a round that moves little is followed by a pause in which the pipes fill.
const PAUSE: Duration = Duration::from_micros(500);
const BUSY_BYTES: u64 = 1 << 20;
const SMALL_ROUND_BYTES: u64 = 32 << 10;

pub(crate) struct Pipe<'a> {
    context: CallContext<'a>,
    child: Child,
    signals: SignalWatch,
    /// How and when the command ended.
    ended: Option<(ExitStatus, Instant)>,
    stdin: Option<ChildStdin>,
    unread: Option<UnreadInput>,
    batch: Vec<u8>,
    left_input_unread: bool,
    /// Bytes through stdin and stdout so far, and when the last round began.
    moved: u64,
    moved_before_round: u64,
    stdout: Stream<ChildStdout>,
    stderr: Stream<ChildStderr>,
    log: StderrLog<'a>,
}

impl<'a> Pipe<'a> {
    pub(crate) fn start(launcher: &'a Launcher, call: Call<'a>) -> Result<Self> {
        let context = CallContext { launcher, paths: launcher.paths()?, call };
        let signals = SignalWatch::start();
        launcher.attempt.cursor.run_ahead_of_mapper();
        let variables = &slow::variables(&launcher.attempt, context.paths, call);
        let started = launcher.spawn(context.paths, Call { variables, ..call });
        let mut child = started.map_err(|error| context.could_not_start(&error))?;
        let pipe = Self {
            context,
            signals,
            ended: None,
            stdin: child.stdin.take(),
            unread: None,
            batch: Vec::new(),
            left_input_unread: false,
            moved: 0,
            moved_before_round: 0,
            stdout: Stream { source: child.stdout.take(), lines: LineBuffer::new(PIPE_BYTES) },
            stderr: Stream { source: child.stderr.take(), lines: LineBuffer::new(MAX_LOG_LINE) },
            log: StderrLog::new(Some(&launcher.attempt), &launcher.options.report_prefix),
            child,
        };
        for (descriptor, _) in pipe.open_ends() {
            ioctl_fionbio(descriptor, true)?;
        }
        #[cfg(target_os = "linux")]
        for (descriptor, _) in pipe.open_ends().take(2) {
            // If this is refused, the default size still works, more slowly.
            let _ = rustix::pipe::fcntl_setpipe_size(descriptor, PIPE_BYTES);
        }
        Ok(pipe)
    }

    pub(crate) fn ignore_reports(&mut self) {
        self.log = StderrLog::new(None, &self.context.launcher.options.report_prefix);
    }

    /// Writes a line made of `parts`. Meanwhile `sink` gets the lines that the command writes.
    #[inline]
    pub(crate) fn send<const N: usize>(&mut self, parts: [&[u8]; N], sink: &mut impl LineSink) -> Result<()> {
        for part in parts {
            match part {
                [] => {}
                [byte] => self.batch.push(*byte),
                _ if part.len() < BATCH_BYTES => self.batch.extend_from_slice(part),
                _ => self.flush(sink).and_then(|()| self.write(part, sink))?,
            }
        }
        self.batch.push(b'\n');
        if self.batch.len() >= BATCH_BYTES { self.flush(sink) } else { Ok(()) }
    }

    /// Ends the command's input, takes the rest of its output, and checks how it ended.
    pub(crate) fn finish(mut self, sink: &mut impl LineSink) -> Result<()> {
        self.flush(sink)?;
        self.unread = self.stdin.take().and_then(|stdin| UnreadInput::watch(&stdin));
        while self.stdout.source.is_some() && self.ended.is_none_or(|(_, at)| at.elapsed() < GRACE) {
            self.exchange(sink)?;
        }
        while self.stderr.source.is_some() && self.ended.is_none() {
            self.exchange(sink)?;
        }
        let status = match self.ended {
            Some((status, _)) => status,
            None => jetmill_processes::wait_and_measure(&mut self.child)?,
        };
        self.check(status)?;
        self.drain_stderr()?;

        let CallContext { launcher, call, .. } = self.context;
        if self.stdout.source.is_some() {
            // All that the command itself wrote fits in the pipe, and a spill may have used up the grace period.
            self.drain_stdout(sink)?;
        }
        if self.stdout.source.is_some() {
            self.stdout.lines.take_rest(sink).inspect_err(|_| self.forget_record())?;
            let advice = "to keep what it prints, end the command with `wait`";
            let message = format!("{call} left a process in the background, which was stopped: {advice}");
            launcher.attempt.reporter.note("background", message);
        }
        if self.stdout.lines.has_lone_cr {
            let advice = r"print JSON, or end the command with `| tr -d '\r'`";
            let message = format!("{call} printed a CR inside a line, which splits it in two: {advice}");
            launcher.attempt.reporter.note_once("stray_cr", message);
        }
        if self.left_input_unread {
            let input = call.piece.map_or("its input", |piece| piece.url());
            let message = format!("{call} ended without reading all of {input}");
            launcher.attempt.reporter.note("unread_input", message);
        }
        Ok(())
    }

    #[inline(never)]
    fn flush(&mut self, sink: &mut impl LineSink) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        self.write(&batch, sink)?;
        batch.clear();
        self.batch = batch;
        Ok(())
    }

    /// Input that the command no longer takes is dropped. It is still read, so that counters and faults in
    /// the input do not depend on when the command stopped.
    fn write(&mut self, mut bytes: &[u8], sink: &mut impl LineSink) -> Result<()> {
        while !bytes.is_empty() {
            let Some(stdin) = &mut self.stdin else {
                self.left_input_unread = true;
                return if self.ended.is_none() { self.notice_exit() } else { Ok(()) };
            };
            match stdin.write(bytes) {
                Ok(len) => {
                    bytes = &bytes[len..];
                    self.moved += len as u64;
                    self.context.launcher.attempt.reporter.alive();
                }
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.stdin = None,
                Err(error) if should_wait(&error) => self.exchange(sink)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Waits until some pipe is ready, and reads from those that are.
    fn exchange(&mut self, sink: &mut impl LineSink) -> Result<()> {
        let last_round = self.moved - std::mem::replace(&mut self.moved_before_round, self.moved);
        if self.moved > BUSY_BYTES && (1..SMALL_ROUND_BYTES).contains(&last_round) {
            thread::sleep(PAUSE);
        }
        let (ours, mut count) = (io::stderr(), 0);
        let mut ends: [_; 3] = std::array::from_fn(|_| PollFd::new(&ours, PollFlags::empty()));
        for (descriptor, wanted) in self.open_ends() {
            ends[count] = PollFd::from_borrowed_fd(descriptor, wanted);
            count += 1;
        }
        match poll(&mut ends[..count], Some(&EXIT_CHECK)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let stderr_is_ready = self.stderr.source.is_some() && !ends[count - 1].revents().is_empty();
        if stderr_is_ready {
            self.read_stderr()?;
        }
        if self.read_stdout(sink)? == 0 && self.unread.as_mut().is_some_and(UnreadInput::has_shrunk) {
            self.context.launcher.attempt.reporter.alive();
        }
        self.notice_exit()
    }

    fn open_ends(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let stdin = self.stdin.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::OUT));
        let stdout = self.stdout.source.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN));
        let stderr = self.stderr.source.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN));
        [stdin, stdout, stderr].into_iter().flatten()
    }

    fn notice_exit(&mut self) -> Result<()> {
        self.signals.check(self.child.id())?;
        if self.ended.is_none()
            && let Some(status) = jetmill_processes::try_wait_and_measure(&mut self.child)?
        {
            (self.ended, self.stdin) = (Some((status, Instant::now())), None);
            self.check(status)?;
        }
        Ok(())
    }

    fn check(&mut self, status: ExitStatus) -> Result<()> {
        self.signals.check(self.child.id())?;
        if diagnose::is_success(&self.context.launcher.options, status) {
            return Ok(());
        }
        self.drain_stderr()?;
        self.forget_record();
        Err(self.context.failed(status, &self.log.tail()))
    }

    /// How far the input has been fed says nothing about which record made the command fail, or print a bad line.
    fn forget_record(&self) {
        let cursor = &self.context.launcher.attempt.cursor;
        // A command that has read several files may be at any of them.
        if self.context.call.piece.is_none() && cursor.split().len() > 1 {
            cursor.end_input();
        }
        cursor.forget_record();
    }

    fn read_stdout(&mut self, sink: &mut impl LineSink) -> Result<usize> {
        let len = self.stdout.read(sink).inspect_err(|_| self.forget_record())?;
        self.moved += len as u64;
        let limit = self.context.launcher.max_line;
        if self.stdout.lines.pending() > limit {
            self.forget_record();
            return Err(
                record_too_long(limit).context(format_args!("in the output of {}", self.context.call))
            );
        }
        Ok(len)
    }

    fn read_stderr(&mut self) -> Result<usize> {
        let mut sink = |line: &[u8]| {
            self.log.take(line);
            Ok(())
        };
        let len = self.stderr.read(&mut sink)?;
        if self.stderr.lines.pending() >= MAX_LOG_LINE {
            self.stderr.lines.take_rest(&mut sink)?;
        }
        self.log.flush();
        if len > 0 {
            self.context.launcher.attempt.reporter.alive();
        }
        Ok(len)
    }

    fn drain_stdout(&mut self, sink: &mut impl LineSink) -> Result<()> {
        drain(|| self.read_stdout(sink))
    }

    fn drain_stderr(&mut self) -> Result<()> {
        drain(|| self.read_stderr())?;
        self.stderr.lines.take_rest(&mut |line: &[u8]| {
            self.log.take(line);
            Ok(())
        })?;
        self.log.flush();
        Ok(())
    }
}

impl Drop for Pipe<'_> {
    /// Kills before the pipes close, so that no command takes a failed input for a finished one.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // A combiner runs while its mapper does, whose children are no leftovers yet.
        if self.context.call.role != Role::Combiner {
            jetmill_processes::kill_descendants();
        }
    }
}

/// Reads what is in a pipe now, but not all that a background process may go on adding.
fn drain(mut read: impl FnMut() -> Result<usize>) -> Result<()> {
    let mut total = 0;
    while total <= 4 * PIPE_BYTES {
        match read()? {
            0 => break,
            len => total += len,
        }
    }
    Ok(())
}

fn should_wait(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// One of a command's outputs.
struct Stream<R> {
    /// `None` once it has ended.
    source: Option<R>,
    lines: LineBuffer,
}

impl<R: Read> Stream<R> {
    /// Reads once without waiting, and says how much came.
    fn read(&mut self, sink: &mut impl LineSink) -> Result<usize> {
        let Some(source) = &mut self.source else { return Ok(0) };
        match self.lines.fill(source) {
            Ok(0) => {
                self.source = None;
                self.lines.take_rest(sink).map(|()| 0)
            }
            Ok(len) => self.lines.take_lines(sink).map(|()| len),
            Err(error) if should_wait(&error) => Ok(0),
            Err(error) => Err(error.into()),
        }
    }
}
