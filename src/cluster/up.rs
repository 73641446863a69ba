//! `jetmill up`: NATS, a coordinator and workers, for as long as the command runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backon::Retryable;
use jetmill_bus::{BACKOFF, Bus, BusError};
use jetmill_client::commands::Interrupts;
use jetmill_client::{Connector, Purpose, Result, note, terminal};
use jetmill_config::settings::{LogFormat, NatsSettings, Settings};
use jetmill_launch::slurm::{Autoscaler, Batch, Limits, address_facing_nodes};
use jetmill_launch::{ClusterDirectory, Connection, ThisMachine, keep_running, ssh};
use jetmill_protocol::Request;
use jetmill_storage::Store;

use super::{connect, jetmill, piped_worker, start_nats, start_workers};
use crate::cli::{GlobalFlags, UpFlags};
use crate::engine::Engine;
use crate::{refusal, servers};

pub struct Up<'a> {
    pub flags: UpFlags,
    pub global: &'a GlobalFlags,
    pub connector: &'a Connector,
    pub engine: &'a Engine,
}

/// A cluster whose NATS runs.
struct Cluster {
    connection: Connection,
    connection_file: PathBuf,
    /// Only with --slurm.
    slurm_connection_file: Option<PathBuf>,
    store: Store,
    bus: Arc<dyn Bus>,
}

impl Up<'_> {
    /// Returns at the first signal. The engine then ends what was started.
    pub async fn run(self) -> Result<()> {
        let mut interrupts = Interrupts::listen()?;
        if let Some(started) = interrupts.unless_received(self.start()).await {
            started?;
            interrupts.next().await;
        }
        if !self.flags.private {
            note!("stopping. The next `jetmill up` on this store continues any unfinished job");
        }
        let engine = self.engine.clone();
        tokio::spawn(async move {
            interrupts.next().await;
            engine.abandon_workers();
        });
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        let flags = &self.flags;
        if !flags.ssh.is_empty() && flags.hosts().is_empty() {
            return Err(refusal("--ssh names no host"));
        }
        let batch = if flags.slurm { Some(Batch::new(flags.sbatch_options.clone()).await?) } else { None };
        let cluster = self.start_nats().await?;
        self.start_coordinator(&cluster).await?;
        if !flags.private {
            self.introduce(&cluster).await?;
        }
        if let Some((batch, connection_file)) = batch.zip(cluster.slurm_connection_file.as_deref()) {
            self.start_autoscaler(&cluster, batch, connection_file)?;
        }
        self.start_piped_workers(&cluster).await?;
        if flags.private {
            return terminal::print_json(&cluster.connection_file);
        }
        note!("the cluster is up: `jetmill submit` finds it, and Ctrl-C stops it");
        Ok(())
    }

    async fn start_nats(&self) -> Result<Cluster> {
        let store = self.connector.open_embedded_store()?;
        let directory =
            if self.flags.private { ClusterDirectory::private() } else { ClusterDirectory::discoverable() }?;
        let listen = match self.flags.listen {
            None if self.flags.slurm => address_facing_nodes(None).await?.into(),
            listen => listen.unwrap_or_default(),
        };
        let (nats, connection) = start_nats(listen, self.cluster_name(&directory), &store).await?;
        directory.record(&connection, nats.directory())?;
        let connection_file = directory.connection_file();
        let slurm_connection_file =
            self.flags.slurm.then(|| directory.connection_file_for_slurm()).transpose()?;
        self.engine.spawn_nats(|stop| async move {
            // NATS is the last to stop, so the folder outlasts every process that uses it.
            let _directory = directory;
            nats.keep_running(stop).await
        });
        // Someone is watching, so a store that fails is reported at once, and not waited for.
        store.initialize().await.map_err(refusal)?;
        let bus = connect(&connection).await?;
        Ok(Cluster { connection, connection_file, slurm_connection_file, store, bus })
    }

    /// A coordinator takes up every unfinished job that bears its cluster's name. Each `up` has its own NATS, and so
    /// its own lease, so two on one store must not share a name.
    fn cluster_name(&self, directory: &ClusterDirectory) -> String {
        let named = &self.connector.settings.nats.cluster;
        let is_named = self.global.cluster.is_some() || *named != NatsSettings::default().cluster;
        if is_named { named.clone() } else { directory.cluster_name() }
    }

    /// Returns once the coordinator answers.
    async fn start_coordinator(&self, cluster: &Cluster) -> Result<()> {
        let settings = &self.connector.settings;
        if self.flags.private {
            // A script's jobs end with it, as those of `run` do, and no later cluster takes them up unasked.
            self.engine.spawn_coordinator(settings, cluster.bus.clone(), &cluster.store, Purpose::Run);
        } else {
            let coordinator = jetmill(self.global)?
                .with(["coordinator", "--store", &cluster.connection.store])
                .with(
                    settings
                        .coordinator
                        .autoscaled_pool
                        .iter()
                        .map(|pool| format!("--autoscaled-pool={pool}")),
                )
                .with(self.log_flags(settings))
                .with(connection_flag(&cluster.connection_file));
            let child = coordinator.spawn()?;
            self.engine.spawn_coordinator_process(|stop| async move {
                keep_running("the coordinator", child, || coordinator.spawn(), stop).await
            });
        }
        let hello = || cluster.bus.request_unless_busy(&Request::Hello);
        hello.retry(BACKOFF).when(BusError::is_unavailable).await.map(drop).map_err(refusal)
    }

    fn log_flags(&self, settings: &Settings) -> impl Iterator<Item = String> {
        let format = (settings.log_format == LogFormat::Json).then(|| "--log-format=json".to_owned());
        format.into_iter().chain(self.global.log_level.map(|level| format!("--log-level={level}")))
    }

    /// Serves the dashboard, and tells the user what they need to know of the cluster.
    async fn introduce(&self, cluster: &Cluster) -> Result<()> {
        let (settings, connection) = (&self.connector.settings, &cluster.connection);
        let dashboard = servers::bind_at_any_port(settings).await?;
        let how_to_join = match connection.tunnel_command() {
            Some(tunnel) => {
                format!("NATS listens on loopback. To join another machine, run `{tunnel}` on it, and then:")
            }
            None => "to join another machine, run this on it:".to_owned(),
        };
        let lines = [
            format!("the dashboard is at http://{}", dashboard.address()),
            format!("the store is {}", terminal::line(&connection.store)),
            how_to_join,
            format!("  {} jetmill worker", connection.shell_assignments()),
        ];
        servers::serve_in_background(dashboard, cluster.bus.clone(), cluster.store.clone());
        terminal::print(&lines.join("\n"))?;
        if settings.nats.url.is_some() {
            note!(
                "warning: JETMILL_NATS or jetmill.toml names another cluster, and commands will use that one"
            );
        }
        Ok(())
    }

    fn start_autoscaler(&self, cluster: &Cluster, batch: Batch, connection_file: &Path) -> Result<()> {
        let worker = jetmill(self.global)?
            .with(["worker", "--slurm", "--log-format=text"])
            .with(connection_flag(connection_file))
            .with(self.worker_flags()?);
        let pool = self.connector.settings.worker.pool.clone();
        let limits =
            Limits { pool, max_workers: self.flags.max_workers, idle_timeout: self.flags.idle_timeout };
        let (autoscaler, bus) =
            (Autoscaler::new(batch, limits, worker, connection_file.with_file_name("")), cluster.bus.clone());
        self.engine.spawn_workers(|stop| autoscaler.run(bus, stop));
        Ok(())
    }

    /// Returns once this machine and each host has been tried.
    async fn start_piped_workers(&self, cluster: &Cluster) -> Result<()> {
        let (arguments, hosts) = (piped_worker(self.worker_flags()?), self.flags.hosts());
        let mut here = None;
        if !(self.flags.no_local_worker || self.flags.slurm) {
            let (worker, connection) = (jetmill(self.global)?.with(&arguments), cluster.connection.clone());
            here = Some(start_workers(self.engine, vec![ThisMachine { worker, connection }]));
        }
        if !hosts.is_empty() {
            let hosts = ssh::hosts(&hosts, arguments, cluster.connection.clone()).await?;
            if !start_workers(self.engine, hosts).await {
                return Err(refusal("no worker could start on any of the SSH hosts"));
            }
        }
        if let Some(has_joined) = here
            && !has_joined.await
        {
            return Err(refusal("no worker could start on this machine"));
        }
        Ok(())
    }

    fn worker_flags(&self) -> Result<Vec<OsString>> {
        let mut flags = self.flags.capacity.to_arguments()?;
        flags.push(format!("--pool={}", self.connector.settings.worker.pool).into());
        Ok(flags)
    }
}

fn connection_flag(file: &Path) -> [OsString; 2] {
    ["--connection-file".into(), file.into()]
}
