//! A model worker, which keeps the protocol's rules and runs model tasks.

use std::collections::{BTreeMap, BTreeSet};

use jetmill_config::Resources;
use jetmill_protocol::{
    Assignment, AttemptId, Claim, Counters, Failure, FailureKind, Heartbeat, JobId, Outcome, Product,
    Profile, Progress, Receipt, Report, Request, Response, Success, TaskKind, Ticket, Timestamp, Work,
    WorkerCondition, WorkerId,
};

use crate::audit::{Verdict, require};
use crate::job::{Quirk, hash};
use crate::store::Marker;
use crate::world::World;

const HEARTBEAT: u64 = 500;
const RETRY: u64 = 300;
const PAUSE: u64 = 100;

type Key = (JobId, AttemptId);

pub struct Worker {
    pub id: WorkerId,
    pub capacity: Resources,
    pub is_alive: bool,
    /// It fails every task but prepare.
    pub is_broken: bool,
    pub frozen_until: Timestamp,
    pub started: BTreeSet<Key>,
    pub running: BTreeMap<Key, Assignment>,
    unacknowledged: BTreeMap<Key, Ticket>,
    claiming: Option<Claim>,
    paused_until: Timestamp,
    sequence: u64,
}

impl Worker {
    fn free(&self) -> Resources {
        self.running.values().fold(self.capacity, |free, attempt| free.minus(attempt.needs))
    }
}

impl World {
    pub fn add_worker(&mut self, capacity: Resources) -> usize {
        let (me, (started, running, unacknowledged)) = (self.workers.len(), Default::default());
        self.workers.push(Worker {
            id: WorkerId(format!("w{me}").into()),
            capacity,
            is_alive: true,
            is_broken: false,
            frozen_until: self.now,
            started,
            running,
            unacknowledged,
            claiming: None,
            paused_until: self.now,
            sequence: 0,
        });
        self.on_worker(me, 0, move |world| world.heartbeat(me));
        me
    }

    /// Has a worker do something after a while, or when it thaws, or never if it has died by then.
    fn on_worker(&mut self, me: usize, millis: u64, action: impl FnOnce(&mut Self) -> Verdict + 'static) {
        self.after(millis, move |world| match &world.workers[me] {
            Worker { is_alive: false, .. } => Ok(()),
            Worker { frozen_until, .. } if *frozen_until > world.now => {
                world.on_worker(me, frozen_until.0 - world.now.0, action);
                Ok(())
            }
            _ => action(world),
        });
    }

    fn worker_asks(
        &mut self,
        me: usize,
        request: Request,
        then: impl Fn(&mut Self, Response) -> Verdict + Copy + 'static,
    ) {
        self.ask(request, move |world, response| {
            world.on_worker(me, 0, move |world| then(world, response));
            Ok(())
        });
    }

    fn heartbeat(&mut self, me: usize) -> Verdict {
        let worker = &mut self.workers[me];
        if worker.claiming.is_some() {
            self.on_worker(me, PAUSE, move |world| world.heartbeat(me));
            return Ok(());
        }
        worker.sequence += 1;
        let beat = Heartbeat {
            idle: Vec::new(),
            memory_used: None,
            version: None,
            worker: worker.id.clone(),
            pool: "default".into(),
            capacity: worker.capacity,
            condition: WorkerCondition::Ready,
            sequence: worker.sequence,
            attempts: worker.unacknowledged.values().map(|&ticket| (ticket, Progress::default())).collect(),
        };
        self.worker_asks(me, Request::Heartbeat(beat), move |world, response| {
            let Response::Stop(tickets) = response else { return Ok(()) };
            let stopped = Outcome::Failed(Failure::new(FailureKind::Stopped, "as told"));
            tickets.into_iter().try_for_each(|ticket| world.finish(me, ticket, |_, _| stopped.clone()))
        });
        self.on_worker(me, HEARTBEAT, move |world| world.heartbeat(me));
        self.pull(me)
    }

    pub fn pull_all(&mut self) -> Verdict {
        let mut order: Vec<_> = (0..self.workers.len()).collect();
        self.rng.shuffle(&mut order);
        order.into_iter().try_for_each(|me| self.pull(me))
    }

    /// A frozen worker's pull may still be answered, so it too can take an offer from the queue.
    fn pull(&mut self, me: usize) -> Verdict {
        let worker = &mut self.workers[me];
        let is_pulling = worker.is_alive && worker.claiming.is_none() && worker.paused_until <= self.now;
        if let Some(offer) = self.queue.pop_front_if(|_| is_pulling && worker.free().cpus > 0) {
            worker.sequence += 1;
            let sequence = worker.sequence;
            worker.claiming = Some(Claim { worker: worker.id.clone(), sequence, offer, free: worker.free() });
            self.on_worker(me, 0, move |world| world.claim(me, sequence));
        }
        Ok(())
    }

    fn claim(&mut self, me: usize, sequence: u64) -> Verdict {
        let Some(claim) = self.workers[me].claiming.clone().filter(|claim| claim.sequence == sequence) else {
            return Ok(());
        };
        self.on_worker(me, RETRY, move |world| world.claim(me, sequence));
        self.worker_asks(me, Request::Claim(claim), move |world, response| {
            let Response::Verdict(verdict) = response else { return Ok(()) };
            if world.workers[me].claiming.take_if(|claim| claim.sequence == sequence).is_none() {
                return Ok(());
            }
            match verdict {
                jetmill_protocol::Verdict::Run(assignment) => world.start(me, assignment)?,
                jetmill_protocol::Verdict::Pass => {
                    world.workers[me].paused_until = Timestamp(world.now.0 + PAUSE);
                    world.on_worker(me, PAUSE, move |world| world.pull(me));
                }
                jetmill_protocol::Verdict::Drop => {}
            }
            world.pull(me)
        });
        Ok(())
    }

    fn start(&mut self, me: usize, assignment: Assignment) -> Verdict {
        let ticket @ Ticket { job, attempt, .. } = assignment.ticket;
        let is_new = self.workers.iter().all(|worker| !worker.started.contains(&(job, attempt)));
        require(is_new, || format!("{attempt} was started twice"))?;
        let worker = &mut self.workers[me];
        require(worker.free().fits(assignment.needs), || format!("{attempt} over-commits {}", worker.id))?;
        worker.started.insert((job, attempt));
        worker.unacknowledged.insert((job, attempt), ticket);
        worker.running.insert((job, attempt), assignment);

        let millis =
            if attempt.task.kind == TaskKind::Prepare { 10 } else { self.jobs[&job].model.task_millis };
        match self.quirk(ticket) {
            Some(Quirk::HangsOnce) => {}
            Some(Quirk::KillsItsWorker) => {
                self.workers[me].is_alive = false;
                self.add_worker(self.workers[me].capacity);
            }
            _ => {
                let millis = self.rng.u64(millis * 3 / 4..=millis * 5 / 4);
                self.on_worker(me, millis, move |world| {
                    world.finish(me, ticket, |world, work| world.compute(me, ticket, work))
                });
            }
        }
        Ok(())
    }

    fn quirk(&self, Ticket { job, attempt, .. }: Ticket) -> Option<Quirk> {
        let (_, quirk) = self.jobs[&job].model.quirk.filter(|(task, _)| *task == attempt.task)?;
        let is_first = (attempt.epoch, attempt.number) == (1, 0);
        (is_first || matches!(quirk, Quirk::AlwaysFails | Quirk::KillsItsWorker)).then_some(quirk)
    }

    fn compute(&mut self, me: usize, ticket: Ticket, work: Work) -> Outcome {
        let (attempt, task) = (ticket.attempt, ticket.attempt.task);
        let fail = |kind, message: &str| Outcome::Failed(Failure::new(kind, message));
        if self.quirk(ticket).is_some() || (self.workers[me].is_broken && task.kind != TaskKind::Prepare) {
            return fail(FailureKind::Task, "it broke");
        }
        let job = self.job(ticket.job);
        let step = &job.model.steps[usize::from(task.step)];
        let inputs = job.model.needed_steps().filter(|(earlier, _)| step.after.contains(earlier));
        if inputs
            .map(|(it, _)| job.outputs.get(&it))
            .any(|it| it.is_none_or(|output| output.marker != Marker::New))
        {
            return fail(FailureKind::Fatal, "it started before its input was committed");
        }
        let (mut records, sources) = match &work {
            Work::Prepare => (Vec::new(), &[][..]),
            Work::Map { .. } => (vec![job.model.record(attempt)], &[][..]),
            Work::Merge { manifest, sources, .. } => {
                (Vec::new(), &job.manifests[manifest].sources[sources.start as usize..sources.end as usize])
            }
            Work::Reduce { manifest, .. } => (Vec::new(), &job.manifests[manifest].sources[..]),
        };
        for source in sources {
            match job.written.get(&source.attempt) {
                Some(found) => records.extend(found),
                None => {
                    return fail(FailureKind::SourceLost { producer: source.attempt }, "a source is missing");
                }
            }
        }
        let product = match task.kind {
            TaskKind::Prepare => Product::Plan { maps: step.maps, reducers: step.reducers },
            TaskKind::Map | TaskKind::Merge if step.reducers > 0 => {
                Product::Shuffle { size: 1, digest: hash(&records) }
            }
            _ => Product::Files(Vec::new()),
        };
        job.written.insert(attempt, records);
        let mut counters = Counters::default();
        counters.add("model", "tasks", matches!(task.kind, TaskKind::Map | TaskKind::Reduce).into());
        counters.add("model", "changed", job.model.has_changes(task.step).into());
        Outcome::Succeeded(Box::new(Success {
            peak_shows_need: true,
            product,
            counters,
            profile: Profile::default(),
            reused: false,
        }))
    }

    fn finish(
        &mut self,
        me: usize,
        ticket: Ticket,
        outcome: impl FnOnce(&mut Self, Work) -> Outcome,
    ) -> Verdict {
        let Some(assignment) = self.workers[me].running.remove(&(ticket.job, ticket.attempt)) else {
            return Ok(());
        };
        let outcome = outcome(self, assignment.work);
        self.report(
            me,
            Report { worker: self.workers[me].id.clone(), ticket, outcome, logged: false, usage: None },
        )?;
        self.pull(me)
    }

    fn report(&mut self, me: usize, report: Report) -> Verdict {
        let key @ (job, attempt) = (report.ticket.job, report.ticket.attempt);
        if !self.workers[me].unacknowledged.contains_key(&key) {
            return Ok(());
        }
        self.worker_asks(me, Request::Report(report.clone()), move |world, response| {
            let Response::Receipt(receipt) = response else { return Ok(()) };
            let (is_news, job) = (world.workers[me].unacknowledged.remove(&key).is_some(), world.job(job));
            let has_succeeded = job.status.as_ref().is_some_and(|it| it.state.has_ended() && !it.resumable);
            if is_news && receipt == Receipt::Discard && !has_succeeded {
                job.written.remove(&attempt);
                job.audit.discard(attempt)?;
            }
            Ok(())
        });
        self.on_worker(me, RETRY, move |world| world.report(me, report));
        Ok(())
    }
}
