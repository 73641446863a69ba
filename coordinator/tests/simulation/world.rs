//! Virtual time, and a network that loses, repeats and reorders messages.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash};

use jetmill_protocol::{JobId, JobStatus, Offer, Request, Response, Timestamp};

use crate::audit::{Verdict, require};
use crate::client::Client;
use crate::node::Node;
use crate::store::StoredJob;
use crate::worker::Worker;

type Action = Box<dyn FnOnce(&mut World) -> Verdict>;
pub type Callback = std::rc::Rc<dyn Fn(&mut World, Response) -> Verdict>;

/// How unreliable the network and the store are.
#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub loss: f32,
    pub repetition: f32,
    pub max_delay: u64,
}

pub const CALM: Weather = Weather { loss: 0.0, repetition: 0.0, max_delay: 2 };

pub struct World {
    pub rng: fastrand::Rng,
    pub now: Timestamp,
    pub weather: Weather,
    /// Whether journal entries are written create-if-absent.
    pub has_fence: bool,
    pub verbose: bool,
    pub jobs: BTreeMap<JobId, StoredJob>,
    pub clients: BTreeMap<JobId, Client>,
    pub nodes: Vec<Node>,
    pub workers: Vec<Worker>,
    pub queue: VecDeque<Offer>,
    /// Sums up all that has happened.
    pub trace: DefaultHasher,
    agenda: BTreeMap<(Timestamp, u64), Action>,
    actions: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (jobs, clients, nodes, workers, queue, trace, agenda) = Default::default();
        let (rng, now) = (fastrand::Rng::with_seed(seed), Timestamp(1_000_000));
        let (weather, has_fence, verbose) = (CALM, true, false);
        let mut world = Self {
            rng,
            now,
            weather,
            has_fence,
            verbose,
            jobs,
            clients,
            nodes,
            workers,
            queue,
            trace,
            agenda,
            actions: 0,
        };
        world.start_coordinator();
        world
    }

    pub fn after(&mut self, millis: u64, action: impl FnOnce(&mut Self) -> Verdict + 'static) {
        self.actions += 1;
        self.agenda.insert((Timestamp(self.now.0 + millis), self.actions), Box::new(action));
    }

    /// Mostly short, now and then long.
    pub fn delay(&mut self) -> u64 {
        (self.rng.f64().powi(6) * self.weather.max_delay as f64) as u64
    }

    pub fn transmit(&mut self, arrive: impl FnOnce(&mut Self) -> Verdict + Clone + 'static) {
        let copies = usize::from(self.rng.f32() >= self.weather.loss)
            + usize::from(self.rng.f32() < self.weather.repetition);
        for arrive in std::iter::repeat_n(arrive, copies) {
            let delay = self.delay();
            self.after(delay, arrive);
        }
    }

    /// Sends a request to any coordinator that believes that it leads.
    pub fn ask(&mut self, request: Request, answered: impl Fn(&mut Self, Response) -> Verdict + 'static) {
        let answered: Callback = std::rc::Rc::new(answered);
        self.transmit(move |world| match world.rng.choice(world.leaders()) {
            Some(node) => world.deliver(node, request, answered),
            None => Ok(()),
        });
    }

    pub fn run_until(&mut self, millis: u64, done: impl Fn(&Self) -> bool) -> Verdict {
        let deadline = self.now.0 + millis;
        while !done(self) {
            let ((at, serial), action) = self.agenda.pop_first().ok_or("nothing is left to happen")?;
            require(at.0 <= deadline, || format!("still waiting after {millis} ms: {:#?}", self.clients))?;
            (at.0, serial).hash(&mut self.trace);
            self.now = at;
            action(self)?;
        }
        Ok(())
    }

    pub fn run_for(&mut self, millis: u64) -> Verdict {
        let end = self.now.0 + millis;
        self.after(millis, |_| Ok(()));
        self.run_until(millis, |world| world.now.0 >= end)
    }

    pub fn run_to_end(&mut self, job: JobId) -> JobStatus {
        self.run_until(600_000, |world| world.clients[&job].has_finished).unwrap();
        self.status(job)
    }

    /// The job's status, as its client last heard it.
    pub fn status(&self, job: JobId) -> JobStatus {
        self.clients[&job].heard.clone().expect("the client has heard nothing")
    }

    pub fn job(&mut self, id: JobId) -> &mut StoredJob {
        self.jobs.get_mut(&id).expect("the job is in the store")
    }
}
