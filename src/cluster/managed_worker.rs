//! What a worker does besides its work when jetmill has started it, or Slurm has: it says at once why it cannot join,
//! it ends with its cluster, and it leaves before its time is up.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use jetmill_client::{Connector, Purpose, Result, terminal};
use jetmill_launch::slurm::WorkerJob;
use jetmill_launch::{DRAIN, READY, STDIN};
use jetmill_worker::Control;
use tokio::time::{sleep, timeout};

use crate::{refusal, servers};

/// Outlasts a restart of the coordinator or of NATS many times over.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(120);
/// A worker takes no tasks in the last tenth of its time, within these bounds.
const SHORTEST_DRAIN: Duration = Duration::from_secs(15);
const LONGEST_DRAIN: Duration = Duration::from_secs(300);
/// Enough to hand attempts back before Slurm's own signal.
const HAND_BACK_TIME: Duration = Duration::from_secs(5);

/// With no connection file and no --slurm, this is a plain worker.
pub async fn run(connector: &Connector, connection_file: Option<&Path>, is_in_slurm: bool) -> Result<()> {
    let (mut settings, control) = (connector.settings.clone(), Control::default());
    let has_pipe = connection_file.is_some_and(|file| file == STDIN);
    if is_in_slurm {
        let job = WorkerJob::current()?;
        job.fill_in(&mut settings.worker);
        // The workers of `run --slurm` have a pipe, and work to the last: none will come after them.
        if !has_pipe {
            tokio::spawn(leave_before_time_limit(job, control.clone()));
        }
    }
    if has_pipe {
        follow_pipe(&control);
    }
    if connection_file.is_some() {
        control.drain.run_until_cancelled(check_cluster(connector)).await.transpose()?;
        tokio::spawn(leave_if_orphaned(control.clone()));
    }
    servers::worker(&settings, control).await
}

/// A worker that someone started by hand waits for these to be mended. This one fails, so that its starter can tell.
async fn check_cluster(connector: &Connector) -> Result<()> {
    let session = connector.connect(Purpose::Inspect).await?;
    session.check_store().await?;
    let store = session.store();
    store
        .check_writable()
        .await
        .map_err(|error| refusal(format!("cannot write to the store {}: {error}", store.root())))
}

/// The worker's side of `launch/src/pipe.rs`.
fn follow_pipe(control: &Control) {
    let (Control { drain, stop, .. }, mut readiness) = (control.clone(), control.readiness.subscribe());
    thread::spawn(move || {
        for _ in io::stdin().lines().map_while(io::Result::ok).filter(|line| line == DRAIN) {
            drain.cancel();
        }
        drain.cancel();
        stop.cancel();
    });
    tokio::spawn(async move {
        if readiness.wait_for(|readiness| readiness.is_ok()).await.is_ok() {
            // If the pipe has closed, so has stdin.
            let _ = terminal::print(READY);
        }
    });
}

/// Drains a worker that has long been of no use, as when its cluster was killed or cut off.
async fn leave_if_orphaned(control: Control) {
    let mut readiness = control.readiness.subscribe();
    while timeout(ORPHAN_TIMEOUT, readiness.wait_for(|it| it.is_ok())).await.is_ok() {
        let _ = readiness.wait_for(|it| it.is_err()).await;
    }
    if !control.retire.is_cancelled() {
        tracing::error!("leaving: the worker has been unable to take tasks for {ORPHAN_TIMEOUT:?}");
        control.drain.cancel();
    }
}

async fn leave_before_time_limit(job: WorkerJob, control: Control) {
    let time_left = async || {
        let left = job.time_left().await;
        left.inspect_err(|error| tracing::warn!("cannot learn the job's time limit: {error}")).ok().flatten()
    };
    let Some(mut left) = time_left().await else { return };
    let drain_time = (left / 10).clamp(SHORTEST_DRAIN, LONGEST_DRAIN);
    // An administrator may have extended the limit meanwhile.
    while left > drain_time {
        sleep(left - drain_time).await;
        left = time_left().await.unwrap_or(drain_time);
    }
    tracing::info!("taking no more tasks: the Slurm job has {left:?} left");
    control.retire.cancel();
    sleep(left.saturating_sub(HAND_BACK_TIME)).await;
    control.stop.cancel();
}
