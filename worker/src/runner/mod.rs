//! Runs one task in a task process: once for an attempt, or again and again on parts of its input, to find the
//! record that makes it fail.
//!
//! Such trials are supervised like any attempt, so a crash, a hang and excess memory are all just failures.

mod search;
mod skip;

use std::sync::Arc;

use jetmill_config::JobSpec;
use jetmill_config::settings::WorkerSettings;
use jetmill_protocol::task::{Order, Seen, Selection, Trial, TrialMode};
use jetmill_protocol::{Assignment, Failure, FailureKind, Progress, Success, TaskKind};
use jetmill_storage::Store;
use tokio::sync::watch;

pub use self::search::{DryRun, SearchResult, find_culprit};
use crate::error::WorkerError;
use crate::gpus::{Devices, GpuShare, VISIBLE_DEVICES};
use crate::launch::Launcher;
use crate::log::Log;
use crate::memory::MemoryMeter;
use crate::process::{Observers, ReuseKey, TaskProcess};
use crate::usage::Measurement;
use crate::work_dir::WorkDir;

/// Starts task processes for trials outside any worker. The program must hand [`crate::SUPERVISE`] to
/// [`crate::supervise`].
pub struct TrialLauncher {
    launcher: Launcher,
    meter: MemoryMeter,
    _work_dir: WorkDir,
}

impl TrialLauncher {
    pub fn new(settings: &WorkerSettings) -> Result<Self, WorkerError> {
        let (launcher, _work_dir) = Launcher::open(settings)?;
        Ok(Self { launcher, meter: MemoryMeter::default(), _work_dir })
    }

    /// `spec` must be valid, and have the assignment's step.
    pub fn runner<'a>(
        &'a self,
        store: &'a Store,
        spec: Arc<JobSpec>,
        assignment: Assignment,
    ) -> TaskRunner<'a> {
        TaskRunner {
            launcher: &self.launcher,
            meter: &self.meter,
            store,
            spec,
            assignment,
            gpus: None,
            process: None,
            measurement: watch::Sender::default(),
        }
    }
}

/// Runs one task, as often as it is asked to.
pub struct TaskRunner<'a> {
    pub(crate) launcher: &'a Launcher,
    pub(crate) meter: &'a MemoryMeter,
    pub(crate) store: &'a Store,
    pub(crate) spec: Arc<JobSpec>,
    pub(crate) assignment: Assignment,
    /// `None` outside a worker, where a task sees whichever GPUs its user does.
    pub(crate) gpus: Option<(&'a Devices, &'a GpuShare)>,
    /// The process that the last run left, if it can do another.
    pub(crate) process: Option<TaskProcess>,
    /// Of all its runs together.
    pub(crate) measurement: watch::Sender<Measurement>,
}

/// How one run ended.
pub struct Run {
    pub result: Result<Box<Success>, Failure>,
    /// What a trial told of its input, unless its process crashed.
    pub seen: Option<Seen>,
}

impl From<Failure> for Run {
    fn from(failure: Failure) -> Self {
        Self { result: Err(failure), seen: None }
    }
}

impl TaskRunner<'_> {
    /// Runs the task on the first `records` of a sample. Also gives the end of what it printed.
    pub async fn sample(&mut self, records: u64) -> (Run, String) {
        let (log, progress, selection) =
            (Log::default(), watch::Sender::default(), Selection::of(0..records));
        let run = match self.may_skip() {
            true => skip::run(self, selection, TrialMode::Sample, &log, &progress).await,
            false => self.run(self.trial(selection, TrialMode::Sample), &log, &progress).await,
        };
        (run, log.excerpt())
    }

    /// Runs the task for its job.
    pub(crate) async fn attempt(&mut self, log: &Log, progress: &watch::Sender<Progress>) -> Run {
        match self.may_skip() {
            true => skip::run(self, Selection::all(), TrialMode::Real, log, progress).await,
            false => self.run(Order::Run(self.assignment.clone()), log, progress).await,
        }
    }

    /// A prepare task runs the mapper too, when it samples the boundaries of ranges.
    fn may_skip(&self) -> bool {
        let task = self.assignment.ticket.attempt.task;
        self.spec.steps[usize::from(task.step)].skip_bad_records > 0 && task.kind <= TaskKind::Map
    }

    /// Waits until nothing that the trials started is left.
    pub async fn end(mut self) {
        self.end_process().await;
    }

    fn trial(&self, selection: Selection, mode: TrialMode) -> Order {
        Order::Try(Box::new(Trial { assignment: self.assignment.clone(), selection, mode }))
    }

    /// If the call is dropped, the runner must be ended.
    async fn run(&mut self, order: Order, log: &Log, progress: &watch::Sender<Progress>) -> Run {
        let process = match &mut self.process {
            Some(process) => process,
            none => {
                match start(self.launcher, self.store, &self.spec, self.assignment.ticket.into(), self.gpus)
                    .await
                {
                    Ok(process) => none.insert(process),
                    Err(failure) => return failure.into(),
                }
            }
        };
        let observers = Observers { log, progress, measurement: &self.measurement, meter: self.meter };
        let result = process.run(&order, self.store, observers).await;
        let seen = process.take_seen();
        if result.is_err() || process.reset().await.is_err() {
            process.collect_output(log);
            self.end_process().await;
        }
        Run { result, seen }
    }

    async fn end_process(&mut self) {
        if let Some(process) = self.process.take() {
            process.end().await;
        }
    }
}

impl DryRun for TaskRunner<'_> {
    async fn dry_run(&mut self, selection: Selection) -> Run {
        let (log, progress) = (Log::default(), watch::Sender::default());
        let mut run = self.run(self.trial(selection, TrialMode::Dry), &log, &progress).await;
        if let Err(failure) = &mut run.result {
            failure.log_tail = log.excerpt();
        }
        run
    }
}

async fn start(
    launcher: &Launcher,
    store: &Store,
    spec: &Arc<JobSpec>,
    key: ReuseKey,
    gpus: Option<(&Devices, &GpuShare)>,
) -> Result<TaskProcess, Failure> {
    let step = &spec.steps[usize::from(key.step)];
    let (task_dir, mut command) = launcher.prepare(store, step, key.reduces).await?;
    let is_set_by_job = step.task.gpus.is_none() && step.env.contains_key(VISIBLE_DEVICES);
    let visible =
        gpus.and_then(|(devices, share)| devices.visible_to(share, spec)).filter(|_| !is_set_by_job);
    command.envs(visible.map(|names| (VISIBLE_DEVICES, names)));
    let share = gpus.map(|(_, share)| share.clone()).unwrap_or_default();
    TaskProcess::start(key, Arc::clone(spec), share, task_dir, command)
        .map_err(|error| Failure::new(FailureKind::Worker, format!("cannot start a task process: {error}")))
}
