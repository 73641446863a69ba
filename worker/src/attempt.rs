//! One attempt, from its claim to the coordinator's receipt.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use jetmill_bus::BusError;
use jetmill_config::JobSpec;
use jetmill_protocol::{
    Assignment, AttemptId, Failure, FailureKind, Outcome, Progress, Receipt, Report, Request, Response,
    Success, Ticket, Work,
};
use jetmill_storage::{Output, StorageError, Store};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::gpus::GpuShare;
use crate::log::Log;
use crate::process::TaskProcess;
use crate::runner::TaskRunner;
use crate::secrets::SECRETS;
use crate::usage::Measurement;
use crate::{Worker, idle, preemption, remedy};

const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// The store may be what failed, and then the report should not wait for it.
const PLAN_CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const REPORT_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_millis(400))
    .without_max_times()
    .with_jitter();

/// What an attempt tells the slots.
pub enum AttemptEvent {
    /// The attempt's CPUs and memory are free.
    Ended(Ticket),
    /// The attempt failed by a fault of the worker's own.
    WorkerFault,
    /// The coordinator knows the attempt's outcome.
    Reported(Ticket),
}

pub struct RunningAttempt {
    pub worker: Arc<Worker>,
    pub store: Store,
    pub assignment: Assignment,
    pub gpus: GpuShare,
    pub progress: watch::Sender<Progress>,
    pub measurement: watch::Sender<Measurement>,
    pub stop: CancellationToken,
    pub events: mpsc::UnboundedSender<AttemptEvent>,
}

impl RunningAttempt {
    /// `warm` is an idle process to reuse. The `displaced` ones are ended first, to free their memory.
    pub async fn run(self, warm: Option<TaskProcess>, displaced: Vec<TaskProcess>) {
        let ticket @ Ticket { job, attempt, .. } = self.assignment.ticket;
        let task = attempt.task;
        let (log, ended, started) = (Log::default(), CancellationToken::new(), Instant::now());
        tracing::debug!(%job, %task, %attempt, warm = warm.is_some(), "attempt started");
        let work = async {
            idle::end(displaced).await;
            let done = self.work(warm, &log).await;
            let _ = self.events.send(AttemptEvent::Ended(ticket));
            ended.cancel();
            done
        };
        let stored_log = log.keep_stored(&self.store, ticket, &ended);
        let ((result, spec), logged) = tokio::join!(work, stored_log);

        let millis = started.elapsed().as_millis() as u64;
        let step = spec.as_ref().and_then(|spec| spec.steps.get(usize::from(task.step)));
        let outcome = match preemption::hand_back_if_hit(result, self.stopping()).await {
            Ok(mut success) => {
                SECRETS.mask_success(&mut success);
                step.inspect(|step| remedy::complete_notes(&mut success, step));
                tracing::info!(%job, %task, %attempt, millis, "attempt succeeded");
                Outcome::Succeeded(success)
            }
            Err(mut failure) => {
                if failure.kind == FailureKind::Worker {
                    let _ = self.events.send(AttemptEvent::WorkerFault);
                }
                SECRETS.mask_failure(&mut failure);
                failure.message.truncate(failure.message.floor_char_boundary(MAX_MESSAGE_BYTES));
                if failure.kind == FailureKind::Stopped {
                    tracing::info!(%job, %task, %attempt, millis, "attempt stopped");
                } else {
                    self.add_context(&mut failure, &log);
                    step.inspect(|step| remedy::complete_failure(&mut failure, step));
                    tracing::warn!(%job, %task, %attempt, millis, cause = failure.message, "attempt failed");
                }
                Outcome::Failed(failure)
            }
        };
        let (worker, usage) = (self.worker.id.clone(), self.measurement.borrow().usage);
        let receipt = self.report(Report { worker, ticket, outcome, logged, usage }).await;
        let _ = self.events.send(AttemptEvent::Reported(ticket));
        if let (Some(Receipt::Discard), Some(spec)) = (receipt, spec)
            && let Err(error) = self.discard(&spec).await
        {
            tracing::warn!(%job, %task, %attempt, "cannot delete what the attempt wrote: {error}");
        }
    }

    /// Runs the task. Also returns the job's spec, if a process may have been started and written something.
    async fn work(
        &self,
        warm: Option<TaskProcess>,
        log: &Log,
    ) -> (Result<Box<Success>, Failure>, Option<Arc<JobSpec>>) {
        let spec = match &warm {
            Some(process) => Ok(Arc::clone(&process.spec)),
            None => self.unless_stopped(self.load_spec()).await,
        };
        let spec = match spec {
            Ok(spec) => spec,
            Err(failure) => return (Err(failure), None),
        };
        let (Worker { launcher, meter, idle, .. }, assignment) = (&*self.worker, self.assignment.clone());
        let mut runner = TaskRunner {
            launcher,
            meter,
            store: &self.store,
            spec: Arc::clone(&spec),
            assignment,
            gpus: Some((&self.worker.devices, &self.gpus)),
            process: warm,
            measurement: self.measurement.clone(),
        };
        let mut result =
            self.unless_stopped(async { runner.attempt(log, &self.progress).await.result }).await;
        match runner.process {
            Some(process) if result.is_ok() => idle.put(self.assignment.ticket, process),
            Some(process) => {
                process.collect_output(log);
                process.end().await;
            }
            None => {}
        }
        if let Err(failure) = &mut result
            && failure.kind == FailureKind::Worker
            && let Ok(Some(plan)) = timeout(PLAN_CHECK_TIMEOUT, self.lost_plan()).await
        {
            failure.kind = FailureKind::SourceLost { producer: plan };
        }
        (result, Some(spec))
    }

    /// The attempt that made this one's plan, if the plan is gone.
    async fn lost_plan(&self) -> Option<AttemptId> {
        let (Work::Map { plan } | Work::Merge { plan, .. } | Work::Reduce { plan, .. }) =
            self.assignment.work
        else {
            return None;
        };
        let job = self.assignment.ticket.job;
        let is_missing = self.store.data(job, plan).file().await.ok()?.is_none();
        // A worker that has lost sight of the whole store must not cost the job its finished maps.
        (is_missing && self.store.spec(job).file().await.ok()?.is_some()).then_some(plan)
    }

    /// Completes once the worker drains, or this attempt is told to stop.
    async fn stopping(&self) {
        self.stop.run_until_cancelled(self.worker.drain.cancelled()).await;
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let stopped = || Err(Failure::new(FailureKind::Stopped, "the attempt was stopped"));
        self.stop.run_until_cancelled(work).await.unwrap_or_else(stopped)
    }

    async fn load_spec(&self) -> Result<Arc<JobSpec>, Failure> {
        let ticket = self.assignment.ticket;
        let spec: JobSpec = self.store.spec(ticket.job).load().await.map_err(|error| {
            let is_too_new = matches!(error, StorageError::Unreadable { .. });
            let kind = if is_too_new { FailureKind::Unsupported } else { FailureKind::Worker };
            Failure::new(kind, format!("cannot read the job's spec: {error}"))
        })?;
        // Names in the spec become paths on this worker, so the stored spec is checked again.
        spec.validate().map_err(|error| Failure::new(FailureKind::Refused, error.0))?;
        if spec.steps.len() <= usize::from(ticket.attempt.task.step) {
            return Err(Failure::new(FailureKind::Fatal, "the job's spec lacks this step"));
        }
        Ok(Arc::new(spec))
    }

    /// Adds what only the worker knows: the end of the log, and the input that was last being read.
    fn add_context(&self, failure: &mut Failure, log: &Log) {
        if failure.log_tail.is_empty() {
            failure.log_tail = log.excerpt();
        }
        if failure.input.is_none() {
            failure.input = Some(self.progress.borrow().input.clone()).filter(|input| !input.is_empty());
        }
    }

    /// Returns `None` if the report can never be delivered.
    async fn report(&self, mut report: Report) -> Option<Receipt> {
        let mut answer = self.send_report(&report).await;
        // A refused success is most likely too large. Left unreported, its task would run again and again.
        if let (Err(reason), Outcome::Succeeded(_)) = (&answer, &report.outcome) {
            let message = format!("the attempt's result cannot be reported: {reason}");
            report.outcome = Outcome::Failed(Failure::new(FailureKind::Task, message));
            answer = self.send_report(&report).await;
        }
        if let Err(reason) = &answer {
            let Ticket { job, attempt, .. } = report.ticket;
            tracing::debug!(%job, task = %attempt.task, %attempt, "cannot report the attempt: {reason}");
        }
        answer.ok()
    }

    /// Repeats the report until there is a receipt, or the reason for a refusal.
    async fn send_report(&self, report: &Report) -> Result<Receipt, String> {
        let request = Request::Report(report.clone());
        let send = || async {
            match self.worker.bus.request(&request).await {
                Ok(Response::Receipt(receipt)) => Ok(Ok(receipt)),
                Ok(Response::Refused(reason)) | Err(BusError::Fatal(reason)) => Ok(Err(reason)),
                _ => Err("no coordinator answers".to_owned()),
            }
        };
        send.retry(REPORT_BACKOFF).await?
    }

    async fn discard(&self, spec: &JobSpec) -> Result<(), StorageError> {
        let Ticket { job, attempt, .. } = self.assignment.ticket;
        let url = &spec.steps[usize::from(attempt.task.step)].output.url;
        Output::new(&self.store, job, url)?.discard(attempt).await
    }
}
