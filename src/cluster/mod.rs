//! The clusters that jetmill starts by itself: that of `up`, and that of `run --slurm`.

pub mod allocation;
pub mod managed_worker;
pub mod up;

use std::ffi::OsString;
use std::sync::Arc;

use futures::future::join_all;
use jetmill_bus::Bus;
use jetmill_client::Result;
use jetmill_launch::{Connection, Jetmill, Listen, Machine, NatsServer, STDIN, keep_worker};
use jetmill_storage::Store;
use tokio::sync::{oneshot, watch};

use crate::cli::GlobalFlags;
use crate::engine::Engine;
use crate::startup::wait_for_nats;

/// Returns the server, which the caller has yet to keep running, and how to join its cluster.
async fn start_nats(listen: Listen, cluster: String, store: &Store) -> Result<(NatsServer, Connection)> {
    let nats = NatsServer::start(listen).await?;
    let connection =
        Connection::new(nats.address(), nats.token().to_owned(), cluster, store.root().to_string());
    Ok((nats, connection))
}

async fn connect(connection: &Connection) -> Result<Arc<dyn Bus>> {
    wait_for_nats(&connection.nats_settings(), &watch::Sender::new(Ok(()))).await
}

/// This jetmill, with the settings file that this process was given.
fn jetmill(global: &GlobalFlags) -> Result<Jetmill> {
    let config = global.config.as_deref().map(std::path::absolute).transpose()?;
    Ok(Jetmill::new()?.with(config.into_iter().flat_map(|path| ["--config".into(), path.into_os_string()])))
}

/// The arguments of a worker that reads its connection from stdin. The process that started it shows its log.
fn piped_worker(flags: Vec<OsString>) -> Vec<OsString> {
    let own = ["worker", "--connection-file", STDIN, "--log-format=text", "--log-level=warn"];
    own.into_iter().map(OsString::from).chain(flags).collect()
}

/// Keeps a worker on each machine. The result tells, once each has been tried, whether any has joined.
fn start_workers<M: Machine>(engine: &Engine, machines: Vec<M>) -> impl Future<Output = bool> + use<M> {
    let start = |machine| {
        let (sender, has_joined) = oneshot::channel();
        engine.spawn_workers(|stop| async {
            keep_worker(machine, sender, stop).await;
            Result::Ok(())
        });
        has_joined
    };
    let first_starts = join_all(machines.into_iter().map(start));
    async { first_starts.await.contains(&Ok(true)) }
}
