//! Measures the scheduler alone: the real machine, among workers and a store that take no real time.
//!
//! `cargo run --release -p jetmill-coordinator --example scale -- MAPS REDUCERS WORKERS`

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use jetmill_config::settings::CoordinatorSettings;
use jetmill_config::{InputSpec, JobSpec, OutputSpec, Program, Resources, Size, StepSpec};
use jetmill_coordinator::machine::{Done, Effect, Event, Machine, Operation, TICK};
use jetmill_history::JobHistory;
use jetmill_protocol::{
    Claim, Counters, Format, HEARTBEAT_INTERVAL, Heartbeat, JobId, Offer, Outcome, Phase, Product, Profile,
    Progress, Report, Request, Response, StagedFile, Success, TaskKind, Ticket, Timestamp, Verdict,
    WorkerCondition, WorkerId,
};

const JOB: JobId = JobId::from_bits(1);
const WORKER: Resources = Resources::new(Size::mib(4096), 4);
/// The output of each map. With 200,000 of them, the job is a 100 TB sort.
const MAP_BYTES: u64 = 500_000_000;
const TASK_MILLIS: std::ops::Range<u64> = 8_000..12_000;

struct Cluster {
    machine: Machine,
    plan: Product,
    now: Timestamp,
    rng: fastrand::Rng,
    /// What each worker runs.
    workers: Vec<(WorkerId, Vec<Ticket>)>,
    free_slots: VecDeque<usize>,
    offers: VecDeque<Offer>,
    finishing: BTreeMap<(Timestamp, u64), (usize, Ticket)>,
    inbox: VecDeque<Event>,
    has_ended: bool,
    events: u64,
    handling: Duration,
    journal: (u64, usize),
}

fn main() {
    let numbers: Vec<u32> = std::env::args().skip(1).filter_map(|argument| argument.parse().ok()).collect();
    let &[maps, reducers, workers] = numbers.as_slice() else {
        eprintln!("usage: scale MAPS REDUCERS WORKERS");
        std::process::exit(2);
    };
    let (now, workers) = (Timestamp(0), workers as usize);
    let mut cluster = Cluster {
        machine: Machine::new(&CoordinatorSettings::default(), 0, now),
        plan: Product::Plan { maps, reducers },
        now,
        rng: fastrand::Rng::with_seed(0),
        workers: (0..workers).map(|index| (WorkerId(format!("worker-{index}").into()), Vec::new())).collect(),
        free_slots: (0..workers).cycle().take(workers * WORKER.cpus as usize).collect(),
        offers: VecDeque::new(),
        finishing: BTreeMap::new(),
        inbox: [Event::Unfinished(vec![JOB])].into(),
        has_ended: false,
        events: 0,
        handling: Duration::ZERO,
        journal: (0, 0),
    };
    for tick in 0.. {
        cluster.tick(tick);
        if cluster.has_ended {
            break;
        }
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    let (Cluster { events, handling, .. }, (entries, bytes)) = (&cluster, cluster.journal);
    println!("{events} events in {} simulated seconds", cluster.now.0 / 1000);
    println!("{:.2} microseconds an event", handling.as_secs_f64() * 1e6 / *events as f64);
    println!("journal: {entries} entries, {}", Size(bytes as u64));
    println!("peak memory: {peak}");
}

impl Cluster {
    fn tick(&mut self, tick: usize) {
        self.now = self.now + TICK;
        self.handle(Event::Tick { connected: true });
        let period = HEARTBEAT_INTERVAL.div_duration_f32(TICK).round() as usize;
        for worker in (tick % period..self.workers.len()).step_by(period) {
            let (id, running) = &self.workers[worker];
            self.ask(Request::Heartbeat(Heartbeat {
                idle: Vec::new(),
                memory_used: None,
                version: None,
                worker: id.clone(),
                pool: "default".into(),
                capacity: WORKER,
                condition: WorkerCondition::Ready,
                sequence: self.events,
                attempts: running.iter().map(|&ticket| (ticket, Progress::default())).collect(),
            }));
        }
        while let Some(due) = self.finishing.first_entry().filter(|due| due.key().0 <= self.now) {
            let (worker, ticket) = due.remove();
            self.workers[worker].1.retain(|running| *running != ticket);
            self.free_slots.push_back(worker);
            let (worker, outcome) = (self.workers[worker].0.clone(), self.success(ticket));
            self.ask(Request::Report(Report { worker, ticket, outcome, logged: false, usage: None }));
        }
        while let Some(event) = self.inbox.pop_front() {
            self.handle(event);
        }
        for _ in 0..self.offers.len().min(self.free_slots.len()) {
            let Some((offer, worker)) = self.offers.pop_front().zip(self.free_slots.pop_front()) else {
                break;
            };
            let claim =
                Claim { worker: self.workers[worker].0.clone(), sequence: self.events, offer, free: WORKER };
            if let Some(Response::Verdict(Verdict::Run(assignment))) = self.ask(Request::Claim(claim)) {
                self.workers[worker].1.push(assignment.ticket);
                let end = Timestamp(self.now.0 + self.rng.u64(TASK_MILLIS));
                self.finishing.insert((end, self.events), (worker, assignment.ticket));
            } else {
                self.free_slots.push_back(worker);
            }
        }
    }

    fn ask(&mut self, request: Request) -> Option<Response> {
        self.handle(Event::Request(self.events, request))
    }

    /// Returns the last reply that the event brought about.
    fn handle(&mut self, event: Event) -> Option<Response> {
        let began = Instant::now();
        let effects = self.machine.handle(event, self.now);
        (self.events, self.handling) = (self.events + 1, self.handling + began.elapsed());
        let mut reply = None;
        for effect in effects {
            match effect {
                Effect::Reply(_, response) => reply = Some(response),
                Effect::Offer(_, offer) => self.offers.push_back(offer),
                Effect::Load(..) => {
                    self.inbox.push_back(Event::Loaded(JOB, Ok(Box::new(JobHistory::new(JOB, spec())))))
                }
                Effect::Append(_, batch) => {
                    self.journal = (self.journal.0 + 1, self.journal.1 + batch.encode().len());
                    self.inbox.push_back(Event::Appended(JOB));
                }
                Effect::Operation(_, operation) => self.inbox.push_back(Event::Done(JOB, done(operation))),
                Effect::Unload(_) => self.has_ended = true,
                Effect::Consult(..) | Effect::List(..) => {}
            }
        }
        reply
    }

    /// As much detail as a real attempt reports.
    fn success(&self, ticket: Ticket) -> Outcome {
        let task = ticket.attempt.task;
        let product = match task.kind {
            TaskKind::Prepare => self.plan.clone(),
            TaskKind::Map | TaskKind::Merge => {
                Product::Shuffle { size: MAP_BYTES, digest: task.index.into() }
            }
            TaskKind::Reduce => {
                let name = format!("part-{:05}", task.index);
                Product::Files(vec![StagedFile { name, size: 1, records: 1, stamp: "0".repeat(32) }])
            }
        };
        let mut counters = Counters::default();
        (0..12).for_each(|index| {
            counters.add("engine", &format!("{}_counter_{index}", task.kind.name()), 1 << 30)
        });
        let phases = ["read", "sort", "write"].map(|name| Phase { name: name.into(), millis: 3_000 }).into();
        let input =
            format!("s3://bucket/some/long/path/to/the/input/file-{:08}, bytes 0 to {MAP_BYTES}", task.index);
        let profile = Profile { input, phases, ..Profile::default() };
        Outcome::Succeeded(Box::new(Success {
            product,
            counters,
            profile,
            reused: false,
            peak_shows_need: true,
        }))
    }
}

fn spec() -> JobSpec {
    let sort = Program::BuiltIn { name: "sort".into() };
    JobSpec::new(
        "sort",
        vec![StepSpec::new("sort", sort, vec![InputSpec::new("/in")], OutputSpec::new("/out"))],
    )
}

fn done(operation: Operation) -> Done {
    match operation {
        Operation::Lock { .. } => Done::Locked,
        Operation::Open { queue, .. } | Operation::StartRound(queue) => Done::Opened(queue),
        Operation::Publish { steps, .. } => Done::Published(steps.iter().map(|files| files.step).collect()),
        Operation::RenewLocks | Operation::DeleteData(_) | Operation::DeleteOutputs(_) => Done::Tidied,
        Operation::Close(_) => Done::Closed,
    }
}
