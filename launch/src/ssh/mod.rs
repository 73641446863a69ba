//! Workers on other machines, through the user's own `ssh` and its settings.
//!
//! NATS reaches each through a tunnel, so nothing listens beyond loopback. Secrets go over stdin.

mod program;

use std::ffi::OsString;
use std::sync::Arc;

use jetmill_config::{StorageAccess, URL_KEY};
use tokio::process::Command;
use tokio::sync::Semaphore;

use self::program::Program;
use crate::child::{command, output_of, shell_line};
use crate::pipe::WorkerPipe;
use crate::{Connection, LaunchError, Machine, Result};

/// `sshd` turns away more than ten logins at once, and many hosts may lie behind one jump host.
const CONCURRENT_LOGINS: usize = 8;

/// These beat the user's settings. Nobody is there to answer a prompt, a terminal would echo the secrets, and a
/// link that has gone silent must be noticed.
const OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
];

/// What `ssh` says of a session that goes well.
const NOISE: [&str; 4] = ["Authenticated ", "Transferred: ", "Bytes per second: ", "Allocated port "];

/// Takes `NAME=VALUE` lines from stdin, as far as an empty one. Both commands are built into the shell, so no value
/// shows in the list of processes.
const READ_VARIABLES: &str = r#"while IFS= read -r line && [ -n "$line" ]; do export "$line"; done"#;

pub struct SshHost {
    name: String,
    shared: Arc<Shared>,
}

struct Shared {
    program: Program,
    worker_arguments: Vec<OsString>,
    connection: Connection,
    logins: Semaphore,
}

/// `worker_arguments` are those of a worker that reads its connection from stdin.
pub async fn hosts(
    names: &[String],
    worker_arguments: Vec<OsString>,
    mut connection: Connection,
) -> Result<Vec<SshHost>> {
    connection.access = access_for_other_machines(jetmill_storage::access());
    // Without a key of this user's there are no sealed URLs either, so the workers need none.
    connection.access.variables.extend(jetmill_storage::url_key().ok().map(|key| (URL_KEY.to_owned(), key)));
    let (program, logins) = (Program::identify().await?, Semaphore::new(CONCURRENT_LOGINS));
    let shared = Arc::new(Shared { program, worker_arguments, connection, logins });
    Ok(names.iter().map(|name| SshHost { name: name.clone(), shared: shared.clone() }).collect())
}

impl Machine for SshHost {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start_worker(&self) -> Result<WorkerPipe> {
        let Shared { program, worker_arguments, connection, logins } = &*self.shared;
        let _login = logins.acquire().await;
        if program.is_missing(&output_of(&mut self.ssh(&[], &program.find_script())).await?) {
            let mut install = self.ssh(&[], &program.install_script());
            output_of(install.stdin(program.archive()?))
                .await
                .map_err(LaunchError::cannot("copy jetmill there"))?;
        }

        let arguments = worker_arguments.iter().cloned().chain([format!("--name={}", self.name).into()]);
        let script = format!("{READ_VARIABLES}; {}", program.run_script(&shell_line(arguments)));
        // The host chooses the tunnel's port. Over a shared connection, `ssh` tells it only at this log level.
        let tunnel = format!("127.0.0.1:0:{}", connection.address);
        let mut pipe = WorkerPipe::spawn(self.ssh(&["-o", "LogLevel=VERBOSE", "-R", &tunnel], &script))?;
        pipe.noise = &NOISE;
        let port = pipe.find_in_log(|line| tunnel_port(line, &connection.address)).await??;

        let mut on_host = connection.clone();
        on_host.address = format!("127.0.0.1:{port}");
        // Users' code and older job executables look for credentials in the environment.
        let variables = on_host.access.variables.iter().filter(|(_, value)| !value.contains('\n'));
        let variables: String = variables.map(|(name, value)| format!("{name}={value}\n")).collect();
        pipe.send(&format!("{variables}\n{}", on_host.to_line())).await;
        Ok(pipe)
    }
}

impl SshHost {
    /// The user's login shell may be any, so all that it gets is a call of `sh`.
    fn ssh(&self, flags: &[&str], script: &str) -> Command {
        let mut ssh = command("ssh");
        ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option])).args(flags);
        ssh.args(["--", &self.name, &shell_line(["sh", "-c", script])]);
        ssh
    }
}

/// What this line of `ssh`'s log says of the tunnel to `target`, if anything.
fn tunnel_port(line: &str, target: &str) -> Option<Result<u16>> {
    if line.contains("remote port forwarding failed for listen port 0") {
        let refusal = "its sshd refuses the tunnel to NATS: it needs `AllowTcpForwarding yes`";
        return Some(Err(LaunchError(refusal.into())));
    }
    let (port, to) = line.strip_prefix("Allocated port ")?.split_once(" for remote forward to ")?;
    (to.rsplit(':').next() == target.rsplit(':').next()).then_some(Ok(port.parse().ok()?))
}

/// Leaves out the variables that say where this machine keeps its files.
fn access_for_other_machines(mut access: StorageAccess) -> StorageAccess {
    access.variables.retain(|name, value| {
        let is_cache = name.starts_with("HF_") && value.starts_with('/');
        !(is_cache || name.starts_with("XDG_") || name == "HOME" || name == "PATH")
    });
    access
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tunnel_of_the_users_own_is_not_taken_for_this_one() {
        let port = |line| tunnel_port(line, "127.0.0.1:4222");
        assert_eq!(port("Allocated port 40001 for remote forward to 127.0.0.1:4222"), Some(Ok(40001)));
        assert_eq!(port("Allocated port 40002 for remote forward to localhost:8888"), None);
        assert_eq!(port("Warning: remote port forwarding failed for listen port 52698"), None);
    }

    #[test]
    fn credentials_travel_and_local_places_do_not() {
        let variables = [
            ("AWS_SECRET_ACCESS_KEY", "/x"),
            ("HF_HOME", "/x"),
            ("HF_TOKEN", "x"),
            ("HOME", "/x"),
            ("XDG_X", "/x"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let sent = access_for_other_machines(StorageAccess { variables, ..StorageAccess::default() });
        assert_eq!(sent.variables.keys().collect::<Vec<_>>(), ["AWS_SECRET_ACCESS_KEY", "HF_TOKEN"]);
    }
}
