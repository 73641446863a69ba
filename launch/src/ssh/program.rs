//! Getting this very jetmill onto another machine, and the shell commands that find, install and run it there.
//!
//! A host keeps each copy in `~/.cache/jetmill/programs/HASH`. One of another platform must have a jetmill of its own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use jetmill_processes::Host;
use tempfile::NamedTempFile;

use crate::child::shell_line;
use crate::{LaunchError, Result};

/// What the host prints if it lacks the copy and could run it.
const MISSING: &str = "jetmill: missing";

pub(super) struct Program {
    host: Host,
    /// The Python package's jetmill is a library, which this script has an interpreter load.
    python_launcher: Option<String>,
    hash: String,
    /// As `uname -sm` prints it.
    platform: String,
}

impl Program {
    pub async fn identify() -> Result<Self> {
        let identify = || {
            let host = Host::get()?;
            let python_launcher = host.python.as_deref().map(python_launcher);
            let mut hasher = blake3::Hasher::new();
            hasher.update(python_launcher.as_deref().unwrap_or_default().as_bytes());
            let hash = hasher.update_reader(File::open(&host.code)?)?.finalize().to_hex()[..32].to_owned();
            let system = rustix::system::uname();
            let platform = [system.sysname(), system.machine()].map(|word| word.to_string_lossy()).join(" ");
            Ok::<_, io::Error>(Self { host, python_launcher, hash, platform })
        };
        let identified = tokio::task::spawn_blocking(identify).await.map_err(io::Error::from).flatten();
        identified.map_err(LaunchError::cannot("read jetmill's own files"))
    }

    pub fn find_script(&self) -> String {
        let (directory, platform) = (self.set_directory(), shell_line([&self.platform]));
        format!(
            r#"{directory}; if [ "$(uname -sm)" = {platform} ]; then [ -x "$d/jetmill" ] || echo {MISSING}; fi"#
        )
    }

    /// Reads the answer to [`Self::find_script`].
    pub fn is_missing(&self, answer: &str) -> bool {
        answer.contains(MISSING)
    }

    /// Unpacks [`Self::archive`] from stdin. Hosts may share a home directory, so each unpacks in a folder of its
    /// own, and then moves the files into place, `jetmill` last.
    pub fn install_script(&self) -> String {
        [
            "set -e",
            &self.set_directory(),
            r#"mkdir -p "$d"; t=$(mktemp -d "$d/new.XXXXXX"); trap "rm -rf \"\$t\"" EXIT"#,
            r#"tar -xmf - -C "$t"; "$t/jetmill" --version"#,
            r#"for file in "$t"/_* "$t/jetmill"; do if [ -e "$file" ]; then mv -f "$file" "$d/"; fi; done"#,
        ]
        .join("; ")
    }

    /// Runs the copy or, where there can be none, the host's own jetmill.
    pub fn run_script(&self, arguments: &str) -> String {
        let none =
            format!("error: the host is not {}, so it needs a jetmill of its own on its PATH", self.platform);
        [
            self.set_directory(),
            r#"j=$d/jetmill; [ -x "$j" ] || j=$(PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; command -v jetmill)"#.into(),
            format!(r#"[ -n "$j" ] || {{ echo {} >&2; exit 1; }}"#, shell_line([none])),
            format!(r#"exec "$j" {arguments}"#),
        ]
        .join("; ")
    }

    /// A tar file, open for reading. It has no name, so it goes when it is closed.
    pub fn archive(&self) -> Result<File> {
        let write = || -> io::Result<File> {
            let file = NamedTempFile::new()?;
            let mut archive = tar::Builder::new(io::BufWriter::new(&file));
            archive.mode(tar::HeaderMode::Deterministic);
            match (&self.python_launcher, self.host.command.last()) {
                (Some(launcher), Some(command)) => {
                    let mut header = tar::Header::new_gnu();
                    header.set_size(launcher.len() as u64);
                    header.set_mode(0o755);
                    archive.append_data(&mut header, "jetmill", launcher.as_bytes())?;
                    archive.append_path_with_name(command, "_command.py")?;
                    archive.append_path_with_name(&self.host.code, "_engine.abi3.so")?;
                }
                _ => archive.append_path_with_name(&self.host.code, "jetmill")?,
            }
            archive.into_inner()?.flush()?;
            file.reopen()
        };
        write().map_err(LaunchError::cannot("pack jetmill's own files"))
    }

    fn set_directory(&self) -> String {
        format!("d=${{XDG_CACHE_HOME:-$HOME/.cache}}/jetmill/programs/{}", self.hash)
    }
}

/// It prefers the interpreter that this process runs on, which a host has if it shares this machine's files.
fn python_launcher(python: &Path) -> String {
    let python = shell_line([fs::canonicalize(python).as_deref().unwrap_or(python)]);
    format!(
        r#"#!/bin/sh
export JETMILL_BIN="$0"
for python in {python} python3 python3.14 python3.13 python3.12 python3.11; do
    if "$python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
        exec "$python" -IS "${{0%/*}}/_command.py" "$@"
    fi
done
echo "error: jetmill's Python package needs Python 3.11 or later, and this host has none on its PATH" >&2
exit 1
"#
    )
}
