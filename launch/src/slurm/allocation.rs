//! The allocation that this process runs in, and a worker on each of its nodes.

use std::env;
use std::net::IpAddr;

use super::{address_facing_nodes, slurm, unfiltered};
use crate::child::output_of;
use crate::pipe::WorkerPipe;
use crate::{Connection, Jetmill, LaunchError, Machine, Result};

/// `srun` takes these variables for options. They describe the tasks that the allocation was sized for, and would
/// give a worker one task's share of its node, or ask one node for what all of them have.
const TASK_VARIABLES: [&str; 8] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_GPUS",
    "SLURM_TRES_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_LABELIO",
];

pub struct Allocation {
    /// In Slurm's short form, such as `n[1-3]`.
    node_list: String,
}

/// Each node has an `srun` of its own, so that losing or restarting one worker disturbs no other.
pub struct Node {
    name: String,
    worker: Jetmill,
    connection: Connection,
}

impl Allocation {
    pub fn current() -> Result<Self> {
        let outside = "--slurm uses the nodes of an allocation, and this is not in one: run it from `sbatch` or \
             `salloc`. From a login node, `jetmill up --slurm` asks for workers as it needs them";
        env::var("SLURM_JOB_NODELIST")
            .map(|node_list| Self { node_list })
            .map_err(|_| LaunchError(outside.into()))
    }

    /// The address of this machine that the nodes can reach.
    pub async fn address(&self) -> Result<IpAddr> {
        address_facing_nodes(Some(&self.node_list)).await
    }

    /// `worker` is the command of a worker that reads its connection from stdin.
    pub async fn nodes(&self, worker: &Jetmill, connection: &Connection) -> Result<Vec<Node>> {
        let names = output_of(unfiltered("scontrol").args(["show", "hostnames", &self.node_list])).await?;
        let node =
            |name: &str| Node { name: name.into(), worker: worker.clone(), connection: connection.clone() };
        Ok(names.split_whitespace().map(node).collect())
    }
}

impl Machine for Node {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start_worker(&self) -> Result<WorkerPipe> {
        let mut srun = slurm("srun", |name| TASK_VARIABLES.iter().any(|start| name.starts_with(start)));
        // With `--overlap`, the step does not wait for CPUs that the user's own step, or a shell, is holding.
        srun.args(["--job-name=jetmill-worker", "--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none"]);
        srun.args(["--mpi=none", "--export=ALL", "--nodelist", &self.name]).args(self.worker.words());
        let mut pipe = WorkerPipe::spawn(srun)?;
        pipe.send(&self.connection.to_line()).await;
        Ok(pipe)
    }
}
