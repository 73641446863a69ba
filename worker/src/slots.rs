//! Fills the worker's slots: pulls offers, claims them, and tells the coordinator what is running.
//!
//! Claims and heartbeats go out one at a time from this one loop, which is what gives their sequence numbers
//! a meaning. Once a claim's answer is given up for lost, a heartbeat may follow it and say so.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jetmill_bus::{BusError, Delivery};
use jetmill_config::settings::WorkerSettings;
use jetmill_config::{MIN_TASK_MEMORY, Resources, Size};
use jetmill_protocol::{
    Assignment, AttemptId, Claim, HEARTBEAT_INTERVAL, Heartbeat, JobId, Progress, Request, Response, Ticket,
    Verdict, WorkerCondition,
};
use jetmill_storage::Store;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::attempt::{AttemptEvent, RunningAttempt};
use crate::fitness::{self, Fitness};
use crate::gpus::{GpuRoom, GpuShare};
use crate::idle::IdleRoom;
use crate::process::TaskProcess;
use crate::pull_failures::PullFailures;
use crate::usage::Measurement;
use crate::{Control, Worker, WorkerError, idle};

/// Gives other workers a turn at an offer, or the coordinator a moment to recover.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const BROKEN_QUEUE_PAUSE: Duration = Duration::from_secs(1);
/// With the default grace period, these two keep a drain within the ten seconds that Docker allows.
const LAST_REPORTS_TIMEOUT: Duration = Duration::from_millis(1200);
const LAST_HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(400);
/// Keeps the heartbeat of a worker with many slots within one message.
const MAX_PROGRESS_TEXT_BYTES: usize = 300;
/// With two, another step's tasks can come and go without costing a slot its loaded model.
const IDLE_PER_SLOT: u32 = 2;

/// An attempt for which there is no receipt yet.
struct HeldAttempt {
    ticket: Ticket,
    /// Zero once the attempt has ended.
    uses: Resources,
    gpus: GpuShare,
    progress: watch::Receiver<Progress>,
    measurement: watch::Receiver<Measurement>,
    stop: CancellationToken,
}

pub struct Slots {
    worker: Arc<Worker>,
    settings: WorkerSettings,
    capacity: Resources,
    control: Control,
    fitness: Fitness,
    /// Asks for the fitness to be checked again.
    fault: Arc<Notify>,
    write_checks: TaskTracker,
    /// Holds claims back until that check is done, so that a broken worker does not use up a task's attempts.
    awaits_check: bool,
    draining: bool,
    sequence: u64,
    held: BTreeMap<(JobId, AttemptId), HeldAttempt>,
    /// Attempts, and the ending of idle processes.
    tasks: JoinSet<()>,
    events: (mpsc::UnboundedSender<AttemptEvent>, mpsc::UnboundedReceiver<AttemptEvent>),
    pulls: JoinSet<Result<Option<Delivery>, BusError>>,
    unclaimed: VecDeque<Delivery>,
    /// The sequence number of the claim for the first unclaimed offer, if that claim got no answer.
    unanswered: Option<u64>,
    heartbeat_due: Instant,
    claims_paused_until: Option<Instant>,
    pulls_paused_until: Option<Instant>,
    pull_failures: PullFailures,
    /// Why the last heartbeat got no answer.
    heartbeat_error: Option<String>,
}

impl Slots {
    pub fn new(worker: Arc<Worker>, settings: WorkerSettings, capacity: Resources, control: Control) -> Self {
        Self {
            worker,
            settings,
            capacity,
            control,
            fitness: Fitness::default(),
            fault: Arc::default(),
            awaits_check: false,
            draining: false,
            sequence: 0,
            held: BTreeMap::new(),
            tasks: JoinSet::new(),
            events: mpsc::unbounded_channel(),
            pulls: JoinSet::new(),
            unclaimed: VecDeque::new(),
            unanswered: None,
            heartbeat_due: Instant::now(),
            claims_paused_until: None,
            pulls_paused_until: None,
            pull_failures: PullFailures::default(),
            heartbeat_error: None,
            write_checks: TaskTracker::new(),
        }
    }

    pub async fn serve(mut self) -> Result<(), WorkerError> {
        let (Control { drain, stop, .. }, grace) = (self.control.clone(), self.settings.grace);
        let grace_over = async {
            drain.cancelled().await;
            sleep(grace).await;
        };
        let result = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            () = grace_over => Ok(()),
            result = self.work_until_drained() => result,
        };
        self.leave().await;
        result
    }

    async fn work_until_drained(&mut self) -> Result<(), WorkerError> {
        let (found, mut fitness) = watch::channel(Fitness::default());
        let mut checker = JoinSet::new();
        let (bus, fault) = (Arc::clone(&self.worker.bus), Arc::clone(&self.fault));
        // The checker is tracked too: aborting it takes a moment, in which it may start one more write.
        let checks = fitness::keep_checking(bus, found, fault, self.write_checks.clone());
        checker.spawn(self.write_checks.track_future(checks));
        while !(self.draining && self.tasks.is_empty()) {
            self.start_pulls();
            let may_claim =
                !self.awaits_check && self.claims_paused_until.is_none() && !self.unclaimed.is_empty();
            tokio::select! {
                biased;
                Some(event) = self.events.1.recv() => self.record(event),
                Some(ended) = self.tasks.join_next() => propagate_panic(ended),
                Some(error) = checker.join_next() => return Err(propagate_panic(error)),
                Ok(()) = fitness.changed() => {
                    self.fitness = fitness.borrow_and_update().clone();
                    self.awaits_check = false;
                    self.send_heartbeat().await?;
                }
                () = self.control.retire.cancelled(), if !self.draining => {
                    tracing::info!(attempts = self.held.len(), grace = ?self.settings.grace, "draining");
                    self.draining = true;
                    self.send_heartbeat().await?;
                }
                () = sleep_until(self.heartbeat_due) => {
                    self.end_idle(self.worker.idle.surplus(self.room_for_idle()));
                    self.send_heartbeat().await?;
                }
                () = until(self.claims_paused_until) => self.claims_paused_until = None,
                () = until(self.pulls_paused_until) => self.pulls_paused_until = None,
                () = async {}, if may_claim => self.claim().await?,
                Some(pulled) = self.pulls.join_next() => self.pull_ended(propagate_panic(pulled)).await?,
            }
        }
        Ok(())
    }

    /// Hands back what is still running, and tells the coordinator that this worker is gone.
    async fn leave(&mut self) {
        self.set_readiness(Err("stopping".into()));
        self.pulls.abort_all();
        self.held.values().for_each(|held| held.stop.cancel());
        let reports = async { while self.tasks.join_next().await.is_some() {} };
        let _ = timeout(LAST_REPORTS_TIMEOUT, reports).await;
        self.tasks.shutdown().await;
        self.held.clear();
        if !matches!(self.fitness, Fitness::Unknown(_)) {
            let last = self.heartbeat(WorkerCondition::Gone);
            let _ = timeout(LAST_HEARTBEAT_TIMEOUT, self.worker.bus.request(&last)).await;
        }
        self.write_checks.close();
        let _ = timeout(LAST_HEARTBEAT_TIMEOUT, self.write_checks.wait()).await;
        tracing::info!("worker stopped");
    }

    fn free(&self) -> Resources {
        let free = self.held.values().fold(self.capacity, |free, held| free.minus(held.uses));
        Resources { gpus: self.free_gpus().largest(), ..free }
    }

    fn free_gpus(&self) -> GpuRoom {
        self.held.values().fold(self.worker.devices.all_free(), |free, held| free.minus(&held.gpus))
    }

    fn memory_used(&self) -> Size {
        let running = self.held.values().filter(|held| held.uses != Resources::default());
        let by_running: u64 = running.map(|held| held.measurement.borrow().memory_now.0).sum();
        Size(by_running + self.worker.idle.memory_used().0)
    }

    /// Idle processes keep their memory and their GPUs, but use no CPU.
    fn room_for_idle(&self) -> IdleRoom {
        let resources = Resources::new(self.free().memory, self.capacity.cpus * IDLE_PER_SLOT);
        IdleRoom { resources, gpus: self.free_gpus() }
    }

    fn end_idle(&mut self, processes: Vec<TaskProcess>) {
        if !processes.is_empty() {
            self.tasks.spawn(idle::end(processes));
        }
    }

    /// The store, while the worker takes tasks.
    fn store_for_new_tasks(&self) -> Option<&Store> {
        match &self.fitness {
            Fitness::Fit { store, .. } if !self.draining => Some(store),
            _ => None,
        }
    }

    fn start_pulls(&mut self) {
        if self.store_for_new_tasks().is_none() || self.pulls_paused_until.is_some() {
            return;
        }
        let free_slots = self.free().holds(Resources::new(MIN_TASK_MEMORY, 1)) as usize;
        // One pull is enough to find out when a broken queue works again.
        let wanted =
            if self.pull_failures.lasting_error().is_some() { free_slots.min(1) } else { free_slots };
        for _ in self.pulls.len() + self.unclaimed.len()..wanted {
            let (bus, pool) = (Arc::clone(&self.worker.bus), self.settings.pool.clone());
            self.pulls.spawn(async move { bus.pull(&pool).await });
        }
    }

    async fn pull_ended(&mut self, result: Result<Option<Delivery>, BusError>) -> Result<(), WorkerError> {
        match result {
            Ok(delivery) => {
                self.unclaimed.extend(delivery);
                if self.pull_failures.clear() {
                    tracing::info!("the work queue is available again");
                    self.send_heartbeat().await?;
                }
            }
            Err(BusError::Unavailable(reason)) => {
                self.pull_failures.add(reason);
                let is_lasting = self.pull_failures.lasting_error().is_some();
                let pause = if is_lasting { BROKEN_QUEUE_PAUSE } else { RETRY_PAUSE };
                self.pulls_paused_until = Some(Instant::now() + pause);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn record(&mut self, event: AttemptEvent) {
        // A task that did not fit, by this worker's count or the coordinator's, may fit now.
        self.pulls_paused_until = None;
        match event {
            AttemptEvent::Ended(ticket) => {
                self.held.entry(key(ticket)).and_modify(|held| (held.uses, held.gpus) = Default::default());
            }
            AttemptEvent::WorkerFault => {
                self.awaits_check = true;
                self.fault.notify_one();
            }
            AttemptEvent::Reported(ticket) => drop(self.held.remove(&key(ticket))),
        }
    }

    async fn claim(&mut self) -> Result<(), BusError> {
        let Some(delivery) = self.unclaimed.pop_front() else { return Ok(()) };
        let store = self.store_for_new_tasks().cloned();
        // Claiming with nothing free hands the offer straight back.
        let free = if store.is_some() { self.free() } else { Resources::default() };
        // A repeat keeps its number, unless a heartbeat has since said that the worker is not running what it was granted.
        if self.unanswered.take() != Some(self.sequence) {
            self.sequence += 1;
        }
        let claim =
            Claim { worker: self.worker.id.clone(), sequence: self.sequence, offer: delivery.offer, free };
        match (self.worker.bus.request(&Request::Claim(claim)).await, store) {
            (Ok(Response::Verdict(Verdict::Run(assignment))), Some(store)) if free.fits(assignment.needs) => {
                self.start(assignment, store);
            }
            // A repeated claim can be granted what no longer fits. The next heartbeat hands that back.
            (Ok(Response::Verdict(Verdict::Run(_) | Verdict::Drop)), _) => {}
            (Ok(Response::Verdict(Verdict::Pass) | Response::Refused(_)), _) => {
                self.pulls_paused_until = Some(Instant::now() + RETRY_PAUSE);
            }
            (Err(error @ BusError::Fatal(_)), _) => return Err(error),
            _ => {
                self.unclaimed.push_front(delivery);
                self.unanswered = Some(self.sequence);
                self.claims_paused_until = Some(Instant::now() + RETRY_PAUSE);
                return Ok(());
            }
        }
        tokio::spawn(delivery.ack);
        Ok(())
    }

    fn start(&mut self, assignment: Assignment, store: Store) {
        let ticket = assignment.ticket;
        if self.held.contains_key(&key(ticket)) {
            return;
        }
        let (free, needs) = (self.free_gpus(), assignment.needs);
        let warm = self.worker.idle.take(ticket.into(), &free);
        // A device that no idle process holds comes first, so that none has to load its model again.
        let choose =
            || self.worker.idle.leave_of(free.clone()).choose(needs.gpus).or(free.choose(needs.gpus));
        let gpus = warm.as_ref().map(|it| it.gpus.clone()).or_else(choose).expect("the claim found room");
        let (progress, latest) = watch::channel(Progress::default());
        let (measurement, measured) = watch::channel(Measurement::default());
        let stop = CancellationToken::new();
        let held = HeldAttempt {
            ticket,
            uses: needs,
            gpus: gpus.clone(),
            progress: latest,
            measurement: measured,
            stop: stop.clone(),
        };
        self.held.insert(key(ticket), held);
        let displaced = self.worker.idle.surplus(self.room_for_idle());
        let (worker, events) = (Arc::clone(&self.worker), self.events.0.clone());
        let attempt = RunningAttempt { worker, store, assignment, gpus, progress, measurement, stop, events };
        self.tasks.spawn(attempt.run(warm, displaced));
    }

    /// `None` until a coordinator has answered.
    fn condition(&self) -> Option<WorkerCondition> {
        match (&self.fitness, self.pull_failures.lasting_error()) {
            (Fitness::Unknown(_), _) => None,
            _ if self.draining => Some(WorkerCondition::Draining),
            (Fitness::Unfit(reason), _) | (_, Some(reason)) => Some(WorkerCondition::Unfit(reason.clone())),
            (Fitness::Fit { .. }, None) => Some(WorkerCondition::Ready),
        }
    }

    fn readiness(&self) -> Result<(), String> {
        Err(match (&self.fitness, self.condition(), &self.heartbeat_error) {
            _ if self.draining => "draining".into(),
            (Fitness::Unknown(reason), ..) | (.., Some(reason)) => {
                format!("waiting for a coordinator: {reason}")
            }
            (_, Some(WorkerCondition::Unfit(reason)), _) => reason,
            (Fitness::Fit { queue_error: Some(error), .. }, ..) => format!("tasks cannot be queued: {error}"),
            _ => return Ok(()),
        })
    }

    fn set_readiness(&self, readiness: Result<(), String>) {
        self.control.readiness.send_modify(|shown| *shown = readiness);
    }

    async fn send_heartbeat(&mut self) -> Result<(), WorkerError> {
        if let Some(condition) = self.condition() {
            let heartbeat = self.heartbeat(condition);
            let response = self.worker.bus.request(&heartbeat).await;
            if response.is_ok() && self.heartbeat_error.take().is_some() {
                tracing::info!("found the coordinator again");
            }
            match response {
                Ok(Response::Stop(tickets)) => {
                    self.end_idle(self.worker.idle.remove(&tickets));
                    let named = tickets.into_iter().filter_map(|ticket| self.held.get(&key(ticket)));
                    named.for_each(|held| held.stop.cancel());
                }
                Ok(Response::Refused(reason)) => return Err(WorkerError::Refused(reason)),
                Ok(_) => {}
                Err(BusError::Unavailable(reason)) => {
                    if self.heartbeat_error.is_none() {
                        tracing::warn!("lost the coordinator: {reason}");
                    }
                    self.heartbeat_error = Some(reason);
                    // NATS itself may be away, and then failed pulls say nothing about the queue.
                    self.pull_failures.clear();
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.set_readiness(self.readiness());
        self.heartbeat_due = Instant::now() + HEARTBEAT_INTERVAL;
        Ok(())
    }

    fn heartbeat(&mut self, condition: WorkerCondition) -> Request {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_PROGRESS_TEXT_BYTES)].to_owned();
        let describe = |held: &HeldAttempt| {
            let (latest, usage) = (held.progress.borrow(), held.measurement.borrow().usage);
            (
                held.ticket,
                Progress { status: cut(&latest.status), input: cut(&latest.input), usage, ..*latest },
            )
        };
        self.sequence += 1;
        Request::Heartbeat(Heartbeat {
            worker: self.worker.id.clone(),
            pool: self.settings.pool.clone(),
            capacity: self.capacity,
            condition,
            sequence: self.sequence,
            attempts: self.held.values().map(describe).collect(),
            idle: self.worker.idle.tickets(),
            memory_used: jetmill_processes::CAN_MEASURE.then(|| self.memory_used()),
            version: Some(env!("CARGO_PKG_VERSION").into()),
        })
    }
}

fn key(ticket: Ticket) -> (JobId, AttemptId) {
    (ticket.job, ticket.attempt)
}

async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}

/// A worker that lived on would list the panicked attempt as running for ever.
fn propagate_panic<T>(joined: Result<T, tokio::task::JoinError>) -> T {
    joined.unwrap_or_else(|error| panic!("a part of the worker failed: {error}"))
}
