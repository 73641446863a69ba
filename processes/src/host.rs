//! What this process is an instance of: the `jetmill` executable, or an interpreter that has loaded jetmill as a
//! library, as the Python package's command does.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

static HOST: OnceLock<Host> = OnceLock::new();

#[derive(Clone)]
pub struct Host {
    /// The `jetmill` command, for users' own commands to run.
    pub program: PathBuf,
    /// The program and the first arguments that start another process like this one.
    pub command: Vec<OsString>,
    /// The file that holds jetmill's machine code.
    pub code: PathBuf,
    /// jetmill's arguments, from the program's name on.
    pub arguments: Vec<OsString>,
    /// The interpreter, if there is one.
    pub python: Option<PathBuf>,
}

impl Host {
    pub fn get() -> io::Result<Self> {
        if let Some(host) = HOST.get() {
            return Ok(host.clone());
        }
        let program = env::current_exe()?;
        let (command, code) = (vec![program.clone().into()], program.clone());
        Ok(Self { program, command, code, arguments: arguments(), python: None })
    }

    /// Says that this process is not the `jetmill` executable. Only the first call counts.
    pub fn set(self) {
        HOST.get_or_init(|| self);
    }
}

/// jetmill's arguments, from the program's name on.
pub fn arguments() -> Vec<OsString> {
    HOST.get().map_or_else(|| env::args_os().collect(), |host| host.arguments.clone())
}

/// The name of the machine that this process runs on.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
