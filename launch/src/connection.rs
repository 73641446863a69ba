//! What a process needs in order to join a cluster that jetmill has started. It is one line of JSON, in a private
//! file or on the process's stdin.

use std::net::SocketAddr;
use std::path::Path;
use std::{fs, io};

use jetmill_config::StorageAccess;
use jetmill_config::settings::NatsSettings;
use jetmill_processes::host_name;
use serde::{Deserialize, Serialize};

use crate::{LaunchError, Result};

/// The path that stands for stdin.
pub const STDIN: &str = "-";

const VERSION: u8 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    version: u8,
    /// NATS's `HOST:PORT`.
    pub address: String,
    pub token: String,
    pub cluster: String,
    pub store: String,
    /// Storage credentials, for a machine that has neither the user's variables nor their settings file.
    pub access: StorageAccess,
}

impl Connection {
    pub fn new(address: String, token: String, cluster: String, store: String) -> Self {
        Self { version: VERSION, address, token, cluster, store, access: StorageAccess::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let line = match path == STDIN {
            true => io::stdin().lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())),
            false => fs::read_to_string(path),
        };
        let line = line.map_err(|error| {
            LaunchError(format!("cannot read {}, so its cluster may have stopped: {error}", path.display()))
        })?;
        // A parser's message could quote the token.
        let connection = serde_json::from_str(&line).ok().filter(|it: &Self| it.version <= VERSION);
        connection.ok_or_else(|| LaunchError("a newer jetmill started the cluster: upgrade this one".into()))
    }

    pub(crate) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("plain data is valid JSON") + "\n"
    }

    /// These replace the process's own settings whole, since any login or certificate there is for another server.
    pub fn nats_settings(&self) -> NatsSettings {
        NatsSettings {
            url: Some(format!("nats://{}", self.address).into()),
            token: Some(self.token.clone().into()),
            cluster: self.cluster.clone(),
            ..NatsSettings::default()
        }
    }

    /// The command that lets another machine reach NATS, if that listens on loopback.
    pub fn tunnel_command(&self) -> Option<String> {
        let address = self.address.parse::<SocketAddr>().ok().filter(|address| address.ip().is_loopback())?;
        Some(format!("ssh -fNL {address}:{address} {}", host_name()))
    }

    /// The variables that lead any command to the cluster, as they are typed before it.
    pub fn shell_assignments(&self) -> String {
        format!("JETMILL_NATS=nats://{}@{} JETMILL_CLUSTER={}", self.token, self.address, self.cluster)
    }
}
