//! `run --slurm` and `resume --slurm`: the embedded coordinator, with a worker on each node of the allocation.

use jetmill_client::{Connector, Embedded, Purpose, Result, Session};
use jetmill_config::DEFAULT_POOL;
use jetmill_config::settings::NatsSettings;
use jetmill_launch::slurm::Allocation;
use jetmill_protocol::{Request, Response};

use super::{connect, jetmill, piped_worker, start_nats, start_workers};
use crate::cli::{CapacityFlags, GlobalFlags};
use crate::engine::Engine;
use crate::refusal;

/// Returns once each node's worker has joined or failed.
pub async fn start(
    capacity: &CapacityFlags,
    global: &GlobalFlags,
    connector: &Connector,
    engine: &Engine,
) -> Result<Session> {
    let (allocation, store) = (Allocation::current()?, connector.open_embedded_store()?);
    let listen = allocation.address().await?.into();
    let (nats, connection) = start_nats(listen, NatsSettings::default().cluster, &store).await?;
    engine.spawn_nats(|stop| nats.keep_running(stop));
    let bus = connect(&connection).await?;
    engine.spawn_coordinator(&connector.settings, bus.clone(), &store, Purpose::Run);

    let worker = jetmill(global)?.with(piped_worker(capacity.to_arguments()?)).with([
        "--slurm",
        "--pool",
        DEFAULT_POOL,
    ]);
    if !start_workers(engine, allocation.nodes(&worker, &connection).await?).await {
        return Err(refusal("no worker could start on any node of the allocation"));
    }
    let Response::Cluster(cluster) = bus.request(&Request::Cluster).await.map_err(refusal)? else {
        return Err(refusal("the coordinator did not list its workers"));
    };
    // No other worker will ever come, so a task must fit the largest of these.
    let sizes = cluster.workers.iter().map(|worker| worker.capacity);
    let largest = sizes.max_by_key(|size| (size.gpus, size.memory, size.cpus)).unwrap_or_default();
    Ok(Session::embedded(
        Embedded { bus, capacity: largest, sized_by_slurm: capacity.left_to_slurm() },
        store,
    ))
}
