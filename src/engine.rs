//! The parts of a cluster that a command starts, and the order in which they stop.
//!
//! In embedded mode they are the cluster's own coordinator and worker, in this process, over channels.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use jetmill_bus::{Bus, ChannelBus};
use jetmill_client::{Embed, Embedded, Purpose, Result};
use jetmill_config::settings::{Settings, WorkerSettings};
use jetmill_config::{DEFAULT_POOL, Resources};
use jetmill_coordinator::Mode;
use jetmill_storage::Store;
use jetmill_worker::Control;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::refusal;

/// Starts nothing until a command asks it to.
#[derive(Clone, Default)]
pub struct Engine {
    nats: Service,
    coordinator: Service,
    workers: Service,
    failed: CancellationToken,
}

/// The background tasks that run one kind of part.
#[derive(Clone, Default)]
struct Service {
    task: TaskTracker,
    stop: CancellationToken,
    /// Drops the tasks, which are then not waited for.
    abandon: CancellationToken,
    failure: Arc<OnceLock<String>>,
}

impl Engine {
    pub fn starter(&self) -> Embed {
        let engine = self.clone();
        Box::new(move |settings, store, purpose| engine.start(settings, store, purpose))
    }

    /// Runs `command`, and then stops whatever it started.
    pub async fn run<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.failed.run_until_cancelled(command).await;
        // Workers go first, so that they can hand their attempts back.
        let services = [&self.workers, &self.coordinator, &self.nats];
        for service in services {
            service.stop.cancel();
            service.task.close();
            service.task.wait().await;
        }
        // The engine's own error comes first, since the command knows only that nobody answered.
        match (result, services.iter().rev().find_map(|service| service.failure.get())) {
            (Some(Ok(done)), _) => Ok(done),
            (Some(failed), None) => failed,
            (_, failure) => Err(refusal(failure.cloned().unwrap_or_default())),
        }
    }

    /// Stops waiting for the workers to drain.
    pub fn abandon_workers(&self) {
        self.workers.abandon.cancel();
    }

    pub fn spawn_nats<W: Work>(&self, work: impl FnOnce(CancellationToken) -> W) {
        self.spawn(&self.nats, work);
    }

    pub fn spawn_coordinator_process<W: Work>(&self, work: impl FnOnce(CancellationToken) -> W) {
        self.spawn(&self.coordinator, work);
    }

    pub fn spawn_workers<W: Work>(&self, work: impl FnOnce(CancellationToken) -> W) {
        self.spawn(&self.workers, work);
    }

    /// Runs a coordinator in this process, which takes up only the jobs that it is asked to.
    pub fn spawn_coordinator(&self, settings: &Settings, bus: Arc<dyn Bus>, store: &Store, purpose: Purpose) {
        let (own, store) = (settings.coordinator.clone(), store.clone());
        self.spawn(&self.coordinator, |stop| async move {
            let open = async {
                match purpose {
                    // Only a job makes a store, so that a mistyped one leaves nothing behind.
                    Purpose::Inspect => store.root().probe().await.map(|()| String::new()),
                    Purpose::Run => store.initialize().await,
                }
            };
            // Someone is watching, so a store that fails is reported at once, and not waited for.
            let Some(store_id) = stop.run_until_cancelled(open).await else { return Ok(()) };
            jetmill_coordinator::serve(bus, store, store_id?, own, Mode::Embedded, stop).await
        });
    }

    fn start(&self, settings: &Settings, store: &Store, purpose: Purpose) -> Result<Embedded> {
        let bus: Arc<dyn Bus> = Arc::new(ChannelBus::default());
        self.spawn_coordinator(settings, bus.clone(), store, purpose);
        if purpose == Purpose::Inspect {
            return Ok(Embedded { bus, capacity: Resources::default(), sized_by_slurm: Default::default() });
        }
        let own = WorkerSettings { pool: DEFAULT_POOL.to_owned(), ..settings.worker.clone() };
        let capacity = jetmill_worker::capacity(&own).map_err(refusal)?;
        self.spawn_workers(|stop| {
            jetmill_worker::run(bus.clone(), own, Control { stop, ..Control::default() })
        });
        Ok(Embedded { bus, capacity, sized_by_slurm: Default::default() })
    }

    /// `work` is given the token that asks it to end. If it fails, so does the command.
    fn spawn<W: Work>(&self, service: &Service, work: impl FnOnce(CancellationToken) -> W) {
        let (failure, failed) = (service.failure.clone(), self.failed.clone());
        let work = service.abandon.clone().run_until_cancelled_owned(work(service.stop.clone()));
        let work = tokio::spawn(async { work.await.transpose().map_err(|error| error.to_string()) });
        service.task.spawn(async move {
            if let Err(cause) = work.await.unwrap_or_else(|panic| Err(panic.to_string())) {
                failure.get_or_init(|| cause);
                failed.cancel();
            }
        });
    }
}

/// A future that runs one part in the background.
pub trait Work: Future<Output = std::result::Result<(), Self::Error>> + Send + 'static {
    type Error: Display;
}

impl<E: Display, F: Future<Output = std::result::Result<(), E>> + Send + 'static> Work for F {
    type Error = E;
}
