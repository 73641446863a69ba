//! The workers that have been heard from, indexed so that finding room costs the same in any cluster.

use std::collections::{BTreeMap, BTreeSet};

use jetmill_config::{Resources, Size};
use jetmill_protocol::{AttemptId, Claim, JobId, Timestamp, Verdict, WorkerCondition, WorkerId};

pub(super) struct Worker {
    pub pool: String,
    pub capacity: Resources,
    pub condition: WorkerCondition,
    pub used: Resources,
    pub memory_used: Option<Size>,
    pub version: Option<String>,
    pub attempts: BTreeSet<(JobId, AttemptId)>,
    pub last_heard: Timestamp,
    /// The highest sequence number seen. A message with a lower one is out of date.
    pub sequence: u64,
    /// Kept so that a repeated claim gets the same answer.
    pub last_claim: Option<(Claim, Verdict)>,
}

impl Worker {
    pub fn free(&self) -> Resources {
        self.capacity.minus(self.used)
    }

    pub fn is_ready(&self) -> bool {
        self.condition == WorkerCondition::Ready
    }
}

/// The ready workers of one pool.
#[derive(Default)]
pub(super) struct Pool {
    /// By what they have free. There are few such amounts, however many workers there are.
    by_free: BTreeMap<Resources, BTreeSet<WorkerId>>,
    pub capacity: Resources,
}

impl Pool {
    fn groups(&self) -> impl Iterator<Item = (Resources, &BTreeSet<WorkerId>)> {
        self.by_free.iter().rev().map(|(&free, workers)| (free, workers))
    }

    /// How many more tasks with these needs could start.
    pub fn room(&self, needs: Resources) -> u64 {
        self.groups().map(|(free, workers)| u64::from(free.holds(needs)) * workers.len() as u64).sum()
    }

    pub fn free_cpus(&self) -> u64 {
        self.groups().map(|(free, workers)| u64::from(free.cpus) * workers.len() as u64).sum()
    }

    pub fn with_room(&self, needs: Resources) -> impl Iterator<Item = &WorkerId> {
        self.groups().filter(move |(free, _)| free.fits(needs)).flat_map(|(_, workers)| workers)
    }

    /// The emptiest come first.
    pub fn members(&self) -> impl Iterator<Item = &WorkerId> {
        self.groups().flat_map(|(_, workers)| workers)
    }
}

#[derive(Default)]
pub(super) struct Workers {
    all: BTreeMap<WorkerId, Worker>,
    pools: BTreeMap<String, Pool>,
}

impl Workers {
    pub fn get(&self, id: &WorkerId) -> Option<&Worker> {
        self.all.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&WorkerId, &Worker)> {
        self.all.iter()
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.get(name)
    }

    /// The pool's ready workers that could run such a task, were they idle. The emptiest come first.
    pub fn capable(&self, pool: &str, needs: Resources) -> impl Iterator<Item = &WorkerId> {
        let members = self.pool(pool).into_iter().flat_map(Pool::members);
        members.filter(move |id| self.all[*id].capacity.fits(needs))
    }

    /// Makes sure that a worker is known, so that its silence will be noticed.
    pub fn expect(&mut self, id: &WorkerId, pool: &str, now: Timestamp) {
        self.all.entry(id.clone()).or_insert_with(|| Worker {
            pool: pool.to_owned(),
            capacity: Resources::default(),
            condition: WorkerCondition::Unfit("this coordinator has not heard from it yet".into()),
            used: Resources::default(),
            memory_used: None,
            version: None,
            attempts: BTreeSet::new(),
            last_heard: now,
            sequence: 0,
            last_claim: None,
        });
    }

    pub fn update(&mut self, id: &WorkerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.all.get_mut(id) else { return };
        unlist(&mut self.pools, id, worker);
        change(worker);
        if worker.is_ready() {
            let pool = self.pools.entry(worker.pool.clone()).or_default();
            pool.by_free.entry(worker.free()).or_default().insert(id.clone());
            pool.capacity = pool.capacity.plus(worker.capacity);
        }
    }

    pub fn remove(&mut self, id: &WorkerId) -> Option<Worker> {
        let worker = self.all.remove(id)?;
        unlist(&mut self.pools, id, &worker);
        Some(worker)
    }
}

fn unlist(pools: &mut BTreeMap<String, Pool>, id: &WorkerId, worker: &Worker) {
    let Some(pool) = pools.get_mut(&worker.pool).filter(|_| worker.is_ready()) else { return };
    pool.capacity = pool.capacity.minus(worker.capacity);
    if pool.by_free.get_mut(&worker.free()).is_some_and(|group| group.remove(id) && group.is_empty()) {
        pool.by_free.remove(&worker.free());
    }
}
