//! Holding a job at a known point, for as long as a test needs.

use std::fs;
use std::path::PathBuf;

use super::{Sandbox, wait_until};

/// A `cat` that waits until the gate is open.
pub struct Gate {
    directory: PathBuf,
}

impl Gate {
    pub fn new(sandbox: &Sandbox) -> Self {
        let name = format!("../gate-{}", fastrand::u32(..));
        let script = "cd \"${0%/*}\" && touch reached\nuntil [ -e open ]; do sleep 0.05; done\nexec cat\n";
        sandbox.write(format!("{name}/cat"), script);
        Self { directory: sandbox.path(name).canonicalize().unwrap() }
    }

    /// To give to `--map` or `--reduce`, quotes included.
    pub fn command(&self) -> String {
        format!("'sh {}/cat'", self.directory.display())
    }

    #[track_caller]
    pub fn wait_until_reached(&self) {
        wait_until("a task to reach the gate", || self.directory.join("reached").exists());
    }

    pub fn open(&self) {
        fs::write(self.directory.join("open"), "").unwrap();
    }
}
