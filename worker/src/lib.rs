//! The worker: claims tasks for its slots, runs them in task processes, and reports what came of them.
//!
//! It holds nothing that a job needs, so killing it costs only the attempts that it was running.

mod archive;
mod attempt;
mod blobs;
mod capacity;
mod control;
mod error;
mod fitness;
mod gpus;
mod idle;
mod launch;
mod log;
mod memory;
mod preemption;
mod process;
mod pull_failures;
mod remedy;
mod runner;
mod secrets;
mod shipped;
mod slots;
mod supervisor;
mod task_dir;
mod threads;
mod usage;
mod work_dir;

use std::sync::Arc;

use jetmill_bus::Bus;
use jetmill_config::settings::WorkerSettings;
use jetmill_protocol::{WorkerId, random_bits};
use tokio_util::sync::CancellationToken;

pub use capacity::capacity;
pub use control::Control;
pub use error::WorkerError;
pub use runner::{DryRun, Run, SearchResult, TaskRunner, TrialLauncher, find_culprit};
pub use supervisor::{SUPERVISE, supervise};

use crate::gpus::Devices;
use crate::idle::IdleProcesses;
use crate::launch::Launcher;
use crate::memory::MemoryMeter;
use crate::slots::Slots;

/// What all of a worker's attempts share.
struct Worker {
    id: WorkerId,
    bus: Arc<dyn Bus>,
    launcher: Launcher,
    devices: Devices,
    idle: IdleProcesses,
    meter: MemoryMeter,
    drain: CancellationToken,
}

/// Works until drained or stopped. The program that calls this must hand [`SUPERVISE`] to [`supervise`].
pub async fn run(bus: Arc<dyn Bus>, settings: WorkerSettings, control: Control) -> Result<(), WorkerError> {
    jetmill_config::check_name("pool", &settings.pool).map_err(|error| WorkerError::Settings(error.0))?;
    let capacity = capacity(&settings)?;
    let (launcher, _work_dir) = Launcher::open(&settings)?;

    let name = settings.name.clone().unwrap_or_else(jetmill_processes::host_name);
    let worker = Arc::new(Worker {
        id: WorkerId(format!("{name}-{:06x}", random_bits() >> 40).into()),
        bus,
        launcher,
        devices: Devices::of(&settings)?,
        idle: IdleProcesses::default(),
        meter: MemoryMeter::default(),
        drain: control.drain.clone(),
    });
    tracing::info!(
        worker = %worker.id, pool = %settings.pool, slots = capacity.cpus, memory = %capacity.memory,
        "worker started"
    );
    let result = Slots::new(Arc::clone(&worker), settings, capacity, control).serve().await;
    worker.idle.end_all().await;
    result
}
