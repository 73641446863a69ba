//! A `nats-server` for one cluster, with a fresh token and a temporary directory.

use std::fs::{self, File, Permissions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use jetmill_processes::host_name;
use ring::rand::SystemRandom;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use crate::child::{command, keep_running};
use crate::{LaunchError, Result};

const PROGRAM: &str = "nats-server";
const NOT_INSTALLED: &str = "a cluster needs nats-server 2.9 or later, and there is none on PATH. \
     Install it with `apt install nats-server` (which puts it in /usr/sbin) or `brew install nats-server`, \
     or download the one executable from https://nats.io/download";
const CONFIG: &str = "nats.conf";
const LOG: &str = "nats.log";
const START_POLL: Duration = Duration::from_millis(10);

/// `HOST` or `HOST:PORT`. Port 0, or none, is any free one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listen(SocketAddr);

impl Default for Listen {
    fn default() -> Self {
        IpAddr::from(Ipv4Addr::LOCALHOST).into()
    }
}

impl From<IpAddr> for Listen {
    fn from(address: IpAddr) -> Self {
        Self(SocketAddr::new(address, 0))
    }
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let addresses = text.to_socket_addrs().or_else(|_| (text, 0).to_socket_addrs());
        // The resolver would take a bare port for an address in decimal.
        let first = addresses
            .ok()
            .and_then(|mut addresses| addresses.next())
            .filter(|_| text.parse::<u32>().is_err());
        first.map(Self).ok_or("write an address of this machine, with or without a port, as in 0.0.0.0:4222")
    }
}

/// What the server writes once it listens.
#[derive(Deserialize)]
struct PortsFile {
    nats: Vec<String>,
}

pub struct NatsServer {
    child: Child,
    directory: TempDir,
    address: SocketAddr,
    token: String,
}

impl NatsServer {
    /// Returns once the server listens.
    pub async fn start(Listen(mut address): Listen) -> Result<Self> {
        let random = ring::rand::generate::<[u8; 16]>(&SystemRandom::new());
        let token = format!(
            "{:032x}",
            u128::from_le_bytes(random.map_err(LaunchError::cannot("make a token"))?.expose())
        );
        let directory = make_directory().map_err(LaunchError::cannot("make a directory for NATS"))?;
        let mut child = spawn(directory.path(), address, &token)?;
        loop {
            if let Some(port) = listening_port(directory.path()) {
                address.set_port(port);
                return Ok(Self { child, directory, address, token });
            }
            if let Ok(status) = tokio::time::timeout(START_POLL, child.wait()).await {
                let status = status.map_err(LaunchError::cannot(format!("wait for {PROGRAM}")))?;
                let log = fs::read_to_string(directory.path().join(LOG)).unwrap_or_default();
                let fatal = log.lines().find_map(|line| line.split_once("[FTL] ")).map(|(_, cause)| cause);
                let cause = LaunchError::from_log(fatal.unwrap_or(&log), status);
                return Err(LaunchError(format!("{PROGRAM} cannot start: {cause}")));
            }
        }
    }

    /// The `HOST:PORT` to connect to.
    pub fn address(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("{}:{}", host_name(), self.address.port()),
            false => self.address.to_string(),
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// A restarted server has the same port and token, so that its clients reconnect.
    pub async fn keep_running(self, stop: CancellationToken) -> Result<()> {
        let Self { child, directory, address, token } = self;
        keep_running(PROGRAM, child, || spawn(directory.path(), address, &token), stop).await
    }
}

/// Only its owner can enter it, so the token in the server's settings stays secret.
fn make_directory() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("jetmill-nats-").permissions(Permissions::from_mode(0o700)).tempdir()
}

fn spawn(directory: &Path, address: SocketAddr, token: &str) -> Result<Child> {
    // The server's own limit for signing in, two seconds, is too short for a busy machine.
    let config = format!(
        "authorization {{ token: \"{token}\", timeout: 10 }}\njetstream {{ store_dir: \".\" }}\nports_file_dir: \".\"\n"
    );
    // It is written at each start, since systems delete temporary files that have long been unused.
    fs::write(directory.join(CONFIG), config).map_err(LaunchError::cannot("write NATS's settings"))?;
    let log = File::create(directory.join(LOG)).map_err(LaunchError::cannot("write NATS's log"))?;
    // To the server, port 0 means 4222, and -1 means any.
    let port = if address.port() == 0 { -1 } else { i32::from(address.port()) };
    let mut server = command(PROGRAM);
    server.args(["--config", CONFIG, "--addr", &address.ip().to_string(), "--port", &port.to_string()]);
    jetmill_processes::end_with_parent(server.current_dir(directory).stderr(log).as_std_mut());
    server.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => LaunchError(NOT_INSTALLED.into()),
        _ => LaunchError(format!("cannot run {PROGRAM}: {error}")),
    })
}

fn listening_port(directory: &Path) -> Option<u16> {
    let mut files = fs::read_dir(directory).ok()?.flatten().map(|entry| entry.path());
    let file = files.find(|path| path.extension().is_some_and(|extension| extension == "ports"))?;
    let ports: PortsFile = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    ports.nats.first()?.rsplit_once(':')?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_to_listen_on_may_be_left_out() {
        let parse = |text: &str| text.parse().map(|Listen(address)| address.to_string()).ok();
        let parsed = ["0.0.0.0", "127.0.0.2:4222", "::1", "[::1]:5"].map(|text| parse(text).unwrap());
        assert_eq!(parsed, ["0.0.0.0:0", "127.0.0.2:4222", "[::1]:0", "[::1]:5"]);
        assert_eq!(parse("4222"), None);
    }
}
