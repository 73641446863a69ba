//! Running programs, in the foreground or the background.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::{DEADLINE, wait_for, wait_within};

/// A command line that has not started yet.
#[must_use]
pub struct Cmd {
    command: Command,
    deadline: Duration,
}

impl Cmd {
    /// It inherits the test's environment; one made by a sandbox does not.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.stdin(Stdio::null());
        Self { command, deadline: DEADLINE }
    }

    /// Adds the words of `line`. Single or double quotes keep a word together; nothing is expanded.
    pub fn line(self, line: impl AsRef<str>) -> Self {
        self.args(words(line.as_ref()))
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs(mut self, pairs: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        self.command.envs(pairs);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn env_clear(mut self) -> Self {
        self.command.env_clear();
        self
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.command.stdin(file);
        self
    }

    /// For the few commands, such as builds, that may take longer than two minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// For tests that need pipes or a terminal.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Starts it in a process group of its own. It dies with the calling thread, so that a test run that is
    /// killed leaves no server behind.
    #[track_caller]
    pub fn spawn(mut self) -> Process {
        let program = Path::new(self.command.get_program()).file_name().unwrap();
        let words = [program].into_iter().chain(self.command.get_args()).map(OsStr::to_string_lossy);
        let line = words.collect::<Vec<_>>().join(" ");
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        self.command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
        #[allow(unsafe_code)]
        // SAFETY: the hook makes one system call, and neither allocates nor locks.
        unsafe {
            self.command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        match self.command.spawn() {
            Ok(child) => Process { line, child, stdout, stderr, deadline: self.deadline },
            Err(error) => panic!("cannot start `{line}`: {error}"),
        }
    }

    /// Runs it to its end, however that turns out.
    #[track_caller]
    pub fn run(self) -> Finished {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Finished {
        self.run().succeeded()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Finished {
        self.run().exited(code)
    }
}

pub struct Process {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    deadline: Duration,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals its whole group, as a terminal does on Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9` of this process alone.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits until a whole line on stderr holds `text`, and returns the line.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        wait_for(&format!("`{}` to log `{text}`", self.line), || {
            let running = self.is_running();
            let log = self.stderr();
            let found = log.split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n'));
            assert!(running || found.is_some(), "`{}` ended without logging `{text}`", self.line);
            found.map(|line| line.trim_end().to_owned())
        })
    }

    /// The address, such as `127.0.0.1:4321`, that it got for `--http 127.0.0.1:0`.
    #[track_caller]
    pub fn http_address(&mut self) -> String {
        let line = self.wait_for_log("http://127.0.0.1:");
        let after = line.split_once("http://127.0.0.1:").unwrap().1;
        format!("127.0.0.1:{}", after.split(|c: char| !c.is_ascii_digit()).next().unwrap())
    }

    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        let what = format!("`{}` to end", self.line);
        let status = wait_within(self.deadline, &what, || self.child.try_wait().unwrap());
        Finished {
            line: self.line.clone(),
            status,
            stdout_bytes: fs::read(&self.stdout).unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Until it is reaped, its id cannot have passed to another process.
        if self.is_running() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.kill();
        }
        if std::thread::panicking() {
            eprintln!("---- `{}` (process {}) logged:\n{}", self.line, self.id(), tail(&self.stderr()));
        }
    }
}

pub struct Finished {
    line: String,
    pub status: ExitStatus,
    pub stdout_bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}, but {self}");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        assert!(self.stderr.contains(text), "expected `{text}` on stderr, but {self}");
        self
    }

    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        assert!(self.stdout.contains(text), "expected `{text}` on stdout, but {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}), but {self}"),
        }
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (stdout, stderr) = (tail(&self.stdout), tail(&self.stderr));
        write!(f, "`{}` ended with {}\n-- stdout:\n{stdout}\n-- stderr:\n{stderr}", self.line, self.status)
    }
}

/// Whether a process with this id exists, and is not just waiting to be reaped.
pub fn is_alive(id: u32) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(6_000))..]
}

fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in line.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '\'' || c == '"' => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            None if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    assert!(quote.is_none(), "a quote is not closed in: {line}");
    words.extend(word);
    words
}
