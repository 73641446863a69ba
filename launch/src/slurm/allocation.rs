//! The allocation that this process runs in, and a worker on each of its nodes.

use std::collections::BTreeMap;
use std::env;
use std::net::IpAddr;

use super::{address_facing_nodes, slurm, unfiltered};
use crate::child::output_of;
use crate::pipe::WorkerPipe;
use crate::{Connection, Jetmill, LaunchError, Machine, Result};

/// `srun` takes these variables for options. They describe the tasks that the allocation was sized for, and would
/// give a worker one task's share of its node, or ask one node for what all of them have.
const TASK_VARIABLES: [&str; 7] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_GPUS",
    "SLURM_TRES_PER_TASK",
    "SLURM_LABELIO",
];

/// One of these is set if GPUs were asked for in a way that does not say how many each node has.
const UNEVEN_GPU_VARIABLES: [&str; 3] = ["SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET"];

pub struct Allocation {
    job: String,
    /// In Slurm's short form, such as `n[1-3]`.
    node_list: String,
}

/// Each node has an `srun` of its own, so that losing or restarting one worker disturbs no other.
pub struct Node {
    name: String,
    /// `None` where a step gets all of the node's GPUs without asking.
    gpus: Option<u32>,
    worker: Jetmill,
    connection: Connection,
}

impl Allocation {
    pub fn current() -> Result<Self> {
        let outside = "--slurm uses the nodes of an allocation, and this is not in one: run it from `sbatch` or \
             `salloc`. From a login node, `jetmill up --slurm` asks for workers as it needs them";
        if env::var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1") {
            return Err(LaunchError(
                "--slurm starts a worker on each node by itself: leave out the `srun` before it".into(),
            ));
        }
        let (job, node_list) = (env::var("SLURM_JOB_ID").ok(), env::var("SLURM_JOB_NODELIST").ok());
        job.zip(node_list).map(|(job, node_list)| Self { job, node_list }).ok_or(LaunchError(outside.into()))
    }

    /// The address of this machine that the nodes can reach.
    pub async fn address(&self) -> Result<IpAddr> {
        address_facing_nodes(Some(&self.node_list)).await
    }

    /// `worker` is the command of a worker that reads its connection from stdin.
    pub async fn nodes(&self, worker: &Jetmill, connection: &Connection) -> Result<Vec<Node>> {
        let gpus = self.gpus_by_node().await?;
        let node = |name: String| Node {
            gpus: gpus.get(&name).copied(),
            name,
            worker: worker.clone(),
            connection: connection.clone(),
        };
        Ok(expand(&self.node_list).await?.into_iter().map(node).collect())
    }

    async fn gpus_by_node(&self) -> Result<BTreeMap<String, u32>> {
        let mut gpus = BTreeMap::new();
        if UNEVEN_GPU_VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
            let details =
                output_of(unfiltered("scontrol").args(["--details", "show", "job", &self.job])).await?;
            // The id of an array's last job shows the whole array, with a blank line after each job.
            let own = details.split("\n\n").find(|job| job.starts_with(&format!("JobId={} ", self.job)));
            for (nodes, count) in own.unwrap_or_default().lines().filter_map(gpus_of_nodes) {
                gpus.extend(expand(nodes).await?.into_iter().map(|node| (node, count)));
            }
        }
        Ok(gpus)
    }
}

impl Machine for Node {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start_worker(&self) -> Result<WorkerPipe> {
        let mut srun = slurm("srun", |name| TASK_VARIABLES.iter().any(|start| name.starts_with(start)));
        // With `--overlap` and `--mem=0`, the step shares the CPUs and memory that the user's other steps are holding.
        srun.args(["--job-name=jetmill-worker", "--nodes=1", "--ntasks=1", "--overlap", "--mem=0"]);
        srun.args(["--mpi=none", "--export=ALL", "--nodelist", &self.name]);
        srun.args(self.gpus.map(|count| format!("--gpus={count}"))).args(self.worker.words());
        let mut pipe = WorkerPipe::spawn(srun)?;
        pipe.send(&self.connection.to_line()).await;
        Ok(pipe)
    }
}

async fn expand(node_list: &str) -> Result<Vec<String>> {
    let names = output_of(unfiltered("scontrol").args(["show", "hostnames", node_list])).await?;
    Ok(names.split_whitespace().map(String::from).collect())
}

/// Reads a line such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=4000 GRES=gpu:a100:2(IDX:0,3)`.
fn gpus_of_nodes(line: &str) -> Option<(&str, u32)> {
    let (nodes, rest) = line.trim_start().strip_prefix("Nodes=")?.split_once(' ')?;
    let resources = rest.split_once("GRES=")?.1.split(',');
    let count = |resource: &str| {
        resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok()
    };
    Some((nodes, resources.filter_map(count).sum()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_every_kind_are_counted() {
        let line = "   Nodes=n[1,3] CPU_IDs=0,2 Mem=9 GRES=gpu:a100:2(IDX:0,3),nic:4(IDX:0-3),gpu:1(IDX:4)";
        assert_eq!(gpus_of_nodes(line), Some(("n[1,3]", 3)));
        assert_eq!(gpus_of_nodes("   NumNodes=2 GRES=gpu:1"), None);
    }
}
