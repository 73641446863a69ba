//! NATS, a store, coordinators and workers, each a process of its own.

use std::ops::{Deref, DerefMut};

use serde_json::Value;

use super::{Backend, Cmd, Nats, Process, Sandbox, wait_until};

/// A [`Sandbox`] whose commands act on a cluster. For a settings file, write `jetmill.toml` before starting
/// the processes that should read it.
pub struct Cluster {
    pub workers: Vec<Process>,
    pub coordinators: Vec<Process>,
    pub nats: Vec<Nats>,
    sandbox: Sandbox,
}

impl Cluster {
    /// A coordinator, and this many workers of two slots each, which have all joined.
    pub fn start(backend: Backend, workers: usize) -> Self {
        let mut cluster = Self::new(backend);
        cluster.add_coordinator();
        for _ in 0..workers {
            cluster.add_worker("--slots 2");
        }
        cluster.wait_for_workers(workers);
        cluster
    }

    /// Only the servers: no coordinator or worker yet.
    pub fn new(backend: Backend) -> Self {
        Self::on_nats(backend, vec![Nats::start()])
    }

    pub fn on_nats(backend: Backend, nats: Vec<Nats>) -> Self {
        let mut sandbox = Sandbox::on(backend);
        sandbox.set_env("JETMILL_NATS", nats.iter().map(Nats::url).collect::<Vec<_>>().join(","));
        // Workers and clients must learn it from the coordinator.
        sandbox.remove_env("JETMILL_STORE");
        Self { workers: Vec::new(), coordinators: Vec::new(), nats, sandbox }
    }

    /// The command alone, for a test to change and spawn.
    pub fn coordinator(&self) -> Cmd {
        self.jetmill("coordinator --http 127.0.0.1:0 --store").arg(self.store())
    }

    /// Starts one, and waits until it serves HTTP.
    #[track_caller]
    pub fn add_coordinator(&mut self) -> &mut Process {
        let mut coordinator = self.coordinator().spawn();
        coordinator.http_address();
        self.coordinators.push_mut(coordinator)
    }

    /// Starts one with these flags, without waiting for it to join.
    pub fn add_worker(&mut self, flags: &str) -> &mut Process {
        let worker = self.jetmill("worker").line(flags).spawn();
        self.workers.push_mut(worker)
    }

    /// Waits until a coordinator answers, and knows exactly this many workers.
    #[track_caller]
    pub fn wait_for_workers(&self, count: usize) {
        wait_until(&format!("the cluster to have {count} workers"), || {
            let answer = serde_json::from_str::<Value>(&self.jetmill("workers --json").run().stdout);
            answer.is_ok_and(|cluster| cluster["workers"].as_array().map(Vec::len) == Some(count))
        });
    }

    /// `jetmill submit --detach JOB-ARGS`. Returns the job's id.
    #[track_caller]
    pub fn submit(&self, job_args: impl AsRef<str>) -> String {
        self.jetmill("submit --detach").line(job_args).succeeds().stdout.trim().to_owned()
    }
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}
