//! The settings of one process, as `jetmill.toml` states them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::buckets::BucketSettings;
use crate::{DEFAULT_POOL, Size};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub store: Option<String>,
    pub log_format: LogFormat,
    pub nats: NatsSettings,
    pub coordinator: CoordinatorSettings,
    pub worker: WorkerSettings,
    /// Encrypts the credentials in URLs.
    pub url_key: Option<Secret>,
    /// By `SCHEME://BUCKET`.
    pub buckets: BTreeMap<String, BucketSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("the log format is `text` or `json`"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct NatsSettings {
    /// One server, or several separated by commas. It may hold a password.
    pub url: Option<Secret>,
    /// Keeps clusters that share one NATS apart.
    pub cluster: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    pub nkey_file: Option<PathBuf>,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Default for NatsSettings {
    fn default() -> Self {
        Self {
            url: None,
            cluster: "default".to_owned(),
            user: None,
            password: None,
            token: None,
            nkey_file: None,
            credentials_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CoordinatorSettings {
    pub http: SocketAddr,
    pub http_token: Option<Secret>,
    /// The silence after which a worker's attempts run elsewhere.
    #[serde(with = "humantime_serde")]
    pub worker_timeout: Duration,
    /// The silence after which a standby takes over.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// No attempt younger than this gets a backup.
    #[serde(with = "humantime_serde")]
    pub backup_after: Duration,
    /// How long a failed or cancelled job can be resumed.
    #[serde(with = "humantime_serde")]
    pub keep_failed: Duration,
    /// How long after its end a job is deleted. `None`: never.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
    /// The most that `--cache` keeps in the store.
    pub cache_limit: Size,
    /// The pool for which `jetmill up` starts workers whenever tasks wait, so that nobody is told to start one.
    #[serde(skip)]
    pub autoscaled_pool: Option<String>,
}

impl Default for CoordinatorSettings {
    fn default() -> Self {
        Self {
            http: SocketAddr::from(([127, 0, 0, 1], 50030)),
            http_token: None,
            worker_timeout: Duration::from_secs(8),
            lease: Duration::from_secs(6),
            backup_after: Duration::from_secs(5),
            keep_failed: Duration::from_secs(7 * 24 * 3600),
            retention: None,
            cache_limit: Size::mib(10 << 10),
            autoscaled_pool: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkerSettings {
    pub pool: String,
    /// `None`: the CPUs that this process may use.
    pub slots: Option<u32>,
    /// `None`: most of the memory that this process may use.
    pub memory: Option<Size>,
    /// `None`: those in `CUDA_VISIBLE_DEVICES`.
    pub gpus: Option<u32>,
    /// Where shipped files and spills go. `None`: the temporary directory, on disk if there is one.
    pub work_dir: Option<PathBuf>,
    /// How long running attempts may go on after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
    /// Where health checks and metrics are served.
    pub http: Option<SocketAddr>,
    /// Begins the worker's id, in place of the host's name.
    #[serde(skip)]
    pub name: Option<String>,
    /// The memory that this process has been given by a scheduler, which may not enforce it.
    #[serde(skip)]
    pub memory_limit: Option<Size>,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self {
            pool: DEFAULT_POOL.to_owned(),
            slots: None,
            memory: None,
            gpus: None,
            work_dir: None,
            grace: Duration::from_secs(8),
            http: None,
            name: None,
            memory_limit: None,
        }
    }
}

/// Text that must not reach a log: it cannot be displayed or serialized.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Serde's own message would quote a password that looks like a number.
        String::deserialize(from).map(Self).map_err(|_| serde::de::Error::custom("put this value in quotes"))
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
