//! What a worker learns from the Slurm job that it runs in: its name, what it may use, and how long it has.

use std::env;
use std::time::Duration;

use jetmill_config::Size;
use jetmill_config::settings::WorkerSettings;
use jetmill_protocol::WorkerId;

use super::unfiltered;
use crate::child::output_of;
use crate::{LaunchError, Result};

pub struct WorkerJob {
    id: String,
    node: String,
}

impl WorkerJob {
    pub fn current() -> Result<Self> {
        let outside =
            "--slurm is for a worker that `sbatch` or `srun` has started, and this one is in no Slurm job";
        let (id, node) =
            variable("SLURM_JOB_ID").zip(variable("SLURMD_NODENAME")).ok_or(LaunchError(outside.into()))?;
        Ok(Self { id, node })
    }

    /// Fills in what the flags leave open. Slurm may enforce none of it, so the machine itself cannot be asked.
    pub fn fill_in(&self, settings: &mut WorkerSettings) {
        settings.name = Some(format!("{}-{}", self.node, self.id));
        fill_in_resources(settings, variable);
    }

    /// The id of the Slurm job that a worker named by [`Self::fill_in`] runs in.
    pub(super) fn id_of(worker: &WorkerId) -> Option<&str> {
        // The worker has added a random suffix.
        worker.0.rsplit('-').nth(1)
    }

    /// `None` if the job has no time limit.
    pub async fn time_left(&self) -> Result<Option<Duration>> {
        let mut squeue = unfiltered("squeue");
        let listing = output_of(squeue.args(["--noheader", "--format=%A %L", "--jobs", &self.id])).await?;
        // The id of an array's last job lists the whole array.
        let mut rows = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(rows.find(|(id, _)| *id == self.id).and_then(|(_, left)| parse_time(left)))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok()
}

fn fill_in_resources(settings: &mut WorkerSettings, variable: impl Fn(&str) -> Option<String>) {
    let number = |name| variable(name)?.parse::<u32>().ok().filter(|&number| number > 0);
    let cpus_on_node = number("SLURM_CPUS_ON_NODE");
    // `srun` may start several workers on one node, and a batch script is alone there.
    let cpus = variable("SLURM_STEP_ID").and(number("SLURM_CPUS_PER_TASK")).or(cpus_on_node);
    let gpus = number("SLURM_GPUS_ON_NODE");
    let times = |each: Option<u32>, count: Option<u32>| Some(u64::from(each?) * u64::from(count?));
    let share_of_node = || Some(times(number("SLURM_MEM_PER_NODE"), cpus)? / u64::from(cpus_on_node?));
    let memory = times(number("SLURM_MEM_PER_CPU"), cpus).or(times(number("SLURM_MEM_PER_GPU"), gpus));

    settings.slots = settings.slots.or(cpus);
    settings.memory_limit = memory.or_else(share_of_node).map(Size::mib);
    settings.gpus = settings.gpus.or(match (gpus, variable("CUDA_VISIBLE_DEVICES")) {
        (Some(_), Some(_)) => None,
        // With no GPUs from Slurm, the variable came from the submitter's shell, and names devices of others.
        (gpus, visible) => gpus.or(visible.map(|_| 0)),
    });
}

/// Reads `[[DAYS-]HOURS:]MINUTES:SECONDS`. Anything else, such as `UNLIMITED`, is `None`.
fn parse_time(text: &str) -> Option<Duration> {
    let fields = text.rsplit([':', '-']).zip([1, 60, 3600, 24 * 3600]);
    fields.map(|(field, unit)| Some(Duration::from_secs(field.parse::<u64>().ok()? * unit))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources(variables: &str) -> (Option<u32>, Option<u64>, Option<u32>) {
        let lookup = |name: &str| {
            let name = name.trim_start_matches("SLURM_");
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let mut settings = WorkerSettings::default();
        fill_in_resources(&mut settings, lookup);
        (settings.slots, settings.memory_limit.map(|size| size.0 >> 20), settings.gpus)
    }

    #[test]
    fn a_worker_takes_its_share_of_what_slurm_gave() {
        assert_eq!(resources("CPUS_ON_NODE=8 CPUS_PER_TASK=2 MEM_PER_CPU=100"), (Some(8), Some(800), None));
        let one_of_four = "STEP_ID=0 CPUS_ON_NODE=8 CPUS_PER_TASK=2 MEM_PER_NODE=4000";
        assert_eq!(resources(one_of_four), (Some(2), Some(1000), None));
        assert_eq!(resources("CPUS_ON_NODE=1 MEM_PER_NODE=0"), (Some(1), None, None));
        assert_eq!(
            resources("CPUS_ON_NODE=1 GPUS_ON_NODE=2 MEM_PER_GPU=500"),
            (Some(1), Some(1000), Some(2))
        );
    }

    #[test]
    fn visible_devices_count_only_if_slurm_gave_gpus() {
        assert_eq!(resources("GPUS_ON_NODE=1 CUDA_VISIBLE_DEVICES=3").2, None);
        assert_eq!(resources("CUDA_VISIBLE_DEVICES=3").2, Some(0));
    }

    #[test]
    fn times_are_read_as_squeue_prints_them() {
        let seconds =
            ["0:59", "1:00:01", "2-00:01:00", "UNLIMITED"].map(|it| Some(parse_time(it)?.as_secs()));
        assert_eq!(seconds, [Some(59), Some(3601), Some(172_860), None]);
    }
}
