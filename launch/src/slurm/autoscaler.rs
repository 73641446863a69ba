//! Asks Slurm for workers while there is a backlog, and gives them back when they are idle.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jetmill_bus::Bus;
use jetmill_client::note;
use jetmill_protocol::{Request, Response};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::batch::{self, Batch, JobState};

use super::policy::{Limits, Policy};
use crate::{Jetmill, LaunchError, Result};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Slurm's controller serves everybody, so it is asked far less often than the coordinator.
const SQUEUE_INTERVAL: Duration = Duration::from_secs(5);
/// The pause after a failure. It doubles with each one in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// If so many workers fail before any has joined, none ever will.
const MAX_FIRST_FAILURES: u32 = 3;
/// Slurm kills a cancelled job after 30 seconds, unless the site has changed that.
const EXIT_TIMEOUT: Duration = Duration::from_secs(40);

pub struct Autoscaler {
    batch: Batch,
    worker: Jetmill,
    logs: PathBuf,
    policy: Policy,
    has_any_joined: bool,
    failures_in_a_row: u32,
    paused_until: Instant,
    squeue_due: Instant,
    /// The last trouble with Slurm's commands, which is not told twice in a row.
    last_warning: Option<LaunchError>,
}

impl Autoscaler {
    /// `worker` is each job's command. The nodes must share the folder `logs`.
    pub fn new(batch: Batch, limits: Limits, worker: Jetmill, logs: PathBuf) -> Self {
        let now = Instant::now();
        Self {
            batch,
            worker,
            logs,
            policy: Policy::new(limits),
            has_any_joined: false,
            failures_in_a_row: 0,
            paused_until: now,
            squeue_due: now,
            last_warning: None,
        }
    }

    /// Runs until `stop`, and then gives every worker back. A look is never cut short, since an `sbatch` that is
    /// interrupted may still have made a job.
    pub async fn run(mut self, bus: Arc<dyn Bus>, stop: CancellationToken) -> Result<()> {
        let mut result = Ok(());
        while result.is_ok() && !stop.is_cancelled() {
            result = self.look(&*bus).await;
            stop.run_until_cancelled(sleep(LOOK_INTERVAL)).await;
        }
        self.give_all_back().await;
        result
    }

    async fn look(&mut self, bus: &dyn Bus) -> Result<()> {
        if !self.policy.jobs.is_empty() && Instant::now() >= self.squeue_due {
            self.squeue_due = Instant::now() + SQUEUE_INTERVAL;
            self.forget_ended_jobs().await?;
        }
        // While the coordinator restarts, all stays as it is.
        let Ok(Response::Cluster(status)) = bus.request(&Request::Cluster).await else { return Ok(()) };
        let joined = |policy: &Policy| policy.jobs.values().filter(|job| job.has_joined).count();
        let joined_before = joined(&self.policy);
        let decision = self.policy.decide(&status, Instant::now());
        if joined(&self.policy) > joined_before {
            (self.has_any_joined, self.failures_in_a_row) = (true, 0);
        }
        if let Some(capacity) = decision.too_small {
            note!(
                "warning: the waiting tasks do not fit a worker, which has {capacity}: lower the job's --task-memory, \
                 --task-cpus or --task-gpus, or ask sbatch for more"
            );
        }
        if !decision.cancel.is_empty() && self.cancel(&decision.cancel).await {
            note!("gave back to Slurm, as idle: {}", list(&decision.cancel));
        }
        if decision.submit > 0 && Instant::now() >= self.paused_until {
            self.submit(decision.submit).await;
        }
        Ok(())
    }

    async fn submit(&mut self, count: u32) {
        let mut submitted = Vec::new();
        for _ in 0..count {
            match self.batch.submit(&self.worker, &self.logs).await {
                Ok(id) => {
                    self.policy.submitted(id.clone(), Instant::now());
                    submitted.push(id);
                }
                // A limit on the user's jobs lifts by itself, so this never ends the cluster.
                Err(error) => {
                    self.warn(LaunchError::cannot("ask Slurm for a worker")(error));
                    self.pause();
                    break;
                }
            }
        }
        if !submitted.is_empty() {
            note!("asked Slurm for workers: {}", list(&submitted));
        }
    }

    /// Returns whether Slurm took the request.
    async fn cancel(&mut self, ids: &[String]) -> bool {
        if let Err(error) = batch::cancel(ids).await {
            self.warn(LaunchError::cannot(format!("cancel Slurm's {}", list(ids)))(error));
            return false;
        }
        self.policy
            .jobs
            .iter_mut()
            .filter(|(id, _)| ids.contains(id))
            .for_each(|(_, job)| job.is_cancelled = true);
        true
    }

    async fn forget_ended_jobs(&mut self) -> Result<()> {
        let states = match batch::states().await {
            Ok(states) => states,
            Err(error) => {
                self.warn(LaunchError::cannot("list Slurm's jobs")(error));
                return Ok(());
            }
        };
        let has_ended = |id: &String, _: &mut _| states.get(id) != Some(&JobState::Active);
        for (id, job) in self.policy.jobs.extract_if(.., has_ended).collect::<Vec<_>>() {
            if states.get(&id) == Some(&JobState::Failed) && !job.is_cancelled {
                let cause = batch::failure(&self.logs, &id);
                self.pause();
                if !self.has_any_joined && self.failures_in_a_row >= MAX_FIRST_FAILURES {
                    return Err(LaunchError(format!("no worker can start under Slurm: {cause}")));
                }
                note!("warning: the worker in Slurm's job {id} failed: {cause}");
            }
            // The folder goes with the cluster anyway, but a cluster may run for months.
            let _ = fs::remove_file(batch::log_file(&self.logs, &id));
        }
        Ok(())
    }

    /// Waits for the workers to drain, since they need NATS for their last reports.
    async fn give_all_back(&mut self) {
        let (ids, deadline): (Vec<_>, _) =
            (self.policy.jobs.keys().cloned().collect(), Instant::now() + EXIT_TIMEOUT);
        if ids.is_empty() || !self.cancel(&ids).await {
            return;
        }
        while !self.policy.jobs.is_empty() && Instant::now() < deadline {
            sleep(LOOK_INTERVAL / 2).await;
            // Only a job that was not cancelled can cause an error.
            let _ = self.forget_ended_jobs().await;
        }
    }

    fn pause(&mut self) {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.failures_in_a_row));
        self.failures_in_a_row += 1;
        self.paused_until = Instant::now() + pause.min(LONGEST_PAUSE);
    }

    fn warn(&mut self, error: LaunchError) {
        if self.last_warning.as_ref() != Some(&error) {
            note!("warning: {error}");
        }
        self.last_warning = Some(error);
    }
}

fn list(ids: &[String]) -> String {
    format!("{} {}", if ids.len() == 1 { "job" } else { "jobs" }, ids.join(", "))
}
