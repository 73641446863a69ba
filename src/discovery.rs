//! Which commands act on the cluster that the user's own `jetmill up` runs, with no setting to name it.

use std::path::PathBuf;

use jetmill_client::terminal::line;
use jetmill_client::{ClientError, Connector, Result, note};
use jetmill_config::settings::{NatsSettings, Settings};
use jetmill_launch::{ClusterDirectory, Connection};
use jetmill_protocol::JobId;
use jetmill_storage::{RunGuard, Store};

use crate::cli::{Cli, Command};

pub struct Discovered {
    pub file: PathBuf,
    pub connection: Connection,
}

impl Discovered {
    /// `None` if no `jetmill up` runs, or if the user has said where to act.
    pub fn find(cli: &Cli, settings: &Settings) -> Option<Self> {
        if settings.nats.url.is_some() || cli.global.nats.is_some() || cli.names_embedded_store() {
            return None;
        }
        let file = ClusterDirectory::discover()?;
        let connection = Connection::read(&file).ok()?;
        let is_meant =
            [&connection.cluster, &NatsSettings::default().cluster].contains(&&settings.nats.cluster);
        is_meant.then_some(Self { file, connection })
    }

    /// Says which jobs `jobs` leaves out, if it leaves any out.
    fn note_other_store(&self, embedded: &Store) {
        if embedded.root().to_string() != self.connection.store {
            let store = shlex::try_quote(&self.connection.store).unwrap_or_default();
            note!("note: for the jobs of your `jetmill up`, run: jetmill jobs --store {}", line(&store));
        }
    }

    pub fn notice(&self) -> String {
        format!("using the cluster of your `jetmill up`, at nats://{}", self.connection.address)
    }

    /// Points the connector at the cluster, if the command is one for it. Returns whether it is.
    pub async fn apply(&self, command: &Command, connector: &mut Connector) -> Result<bool> {
        if let Command::Jobs(_) = command {
            self.note_other_store(&connector.embedded_store()?);
        }
        let is_for_cluster = match (command, command.job()) {
            (Command::Submit { sample: None, .. } | Command::Worker { .. } | Command::Workers(_), _) => true,
            (_, Some(job)) => !self.is_embedded_job(&connector.embedded_store()?, job).await?,
            _ => false,
        };
        if is_for_cluster {
            note!("{}", self.notice());
            connector.settings.nats = self.connection.nats_settings();
        }
        Ok(is_for_cluster)
    }

    /// Where the cluster shares the embedded store, the embedded jobs are those that a `run` has had.
    async fn is_embedded_job(&self, store: &Store, prefix: &str) -> Result<bool> {
        let prefix = prefix.trim().to_ascii_lowercase();
        let jobs = match prefix.parse::<JobId>() {
            Ok(job) => Vec::from_iter(store.spec(job).file().await?.map(|_| job)),
            Err(_) => store.histories().await?.into_iter().map(|(job, _)| job).collect(),
        };
        let is_shared = store.root().to_string() == self.connection.store;
        let mut jobs = jobs.into_iter().filter(|job| job.to_string().starts_with(&prefix));
        Ok(jobs.any(|job| !is_shared || RunGuard::is_held(store, job).is_some()))
    }
}

/// Ends `command` if the cluster that it joined through `file` stops. The next cluster will have another port and
/// token, so waiting would be for ever.
pub async fn while_running<T>(
    joined: Option<(PathBuf, Connection)>,
    command: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some((file, connection)) = joined else { return command.await };
    tokio::select! {
        result = command => result,
        () = ClusterDirectory::stopped(&file, &connection) => Err(ClientError::Failed(
            "the cluster has stopped. The next `jetmill up` on its store continues any unfinished job, and \
             `jetmill wait JOB` then follows that".into(),
        )),
    }
}
