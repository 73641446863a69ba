//! Slurm jobs that each run one worker: submitting, listing and cancelling them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::{slurm, unfiltered};
use crate::child::{output_of, shell_line};
use crate::{Jetmill, LaunchError, Result};

/// Options that would not give one worker for each job, each with what to do instead.
const REFUSED: [(&[&str], &str); 3] = [
    (
        &["--nodes", "-N", "--array", "-a"],
        "each worker is a job on one node, and --max-workers says how many",
    ),
    (&["--wrap", "--wait", "-W"], "jetmill writes the job's command, and follows the job itself"),
    (&["--clusters", "-M"], "set SLURM_CLUSTERS, so that squeue and scancel use that cluster too"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum JobState {
    /// Queued, running or ending.
    Active,
    Failed,
    /// It finished, or something outside it ended it.
    Ended,
}

pub struct Batch {
    /// The user's options for `sbatch`.
    options: Vec<String>,
}

impl Batch {
    /// Has Slurm check the options now, so that a mistake does not wait for the first job.
    pub async fn new(options: Vec<String>) -> Result<Self> {
        check_options(&options)?;
        let batch = Self { options };
        let checked = output_of(batch.sbatch(&[]).args(["--test-only", "--wrap=true"])).await;
        checked.map_err(LaunchError::cannot("ask Slurm for workers")).map(|_| batch)
    }

    /// Returns the job's id. Its log goes in `logs`.
    pub(super) async fn submit(&self, worker: &Jetmill, logs: &Path) -> Result<String> {
        let output = format!("--output={}/slurm-%j.log", logs.display().to_string().replace('%', "%%"));
        let script = format!("--wrap=exec {}", shell_line(worker.words()));
        let answer = output_of(self.sbatch(&[&output]).args(["--parsable", &script])).await?;
        // A site's filter may print a notice first, and the cluster's name may follow a semicolon.
        let id = answer.lines().last().and_then(|line| line.split(';').next()?.trim().parse::<u64>().ok());
        id.map(|id| id.to_string()).ok_or_else(|| LaunchError(format!("sbatch gave no job id: {answer}")))
    }

    /// The user's options come last, so that they beat the defaults.
    fn sbatch(&self, defaults: &[&str]) -> Command {
        // Inside an allocation, the new job would inherit variables that describe this one.
        let is_setting =
            |name: &str| ["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT"].iter().any(|it| name.starts_with(it));
        let mut sbatch = slurm("sbatch", |name| name.starts_with("SLURM_") && !is_setting(name));
        sbatch
            .args(["--job-name=jetmill-worker", "--nodes=1", "--no-requeue"])
            .args(defaults)
            .args(&self.options);
        sbatch
    }
}

/// This user's jobs by id, with those that ended in the last few minutes.
pub(super) async fn states() -> Result<BTreeMap<String, JobState>> {
    let mut squeue = unfiltered("squeue");
    let listing =
        output_of(squeue.args(["--noheader", "--all", "--me", "--states=all", "--format=%A %T"])).await?;
    let state = |name: &str| match name {
        "FAILED" | "OUT_OF_MEMORY" | "BOOT_FAIL" => JobState::Failed,
        "COMPLETED" | "CANCELLED" | "TIMEOUT" | "PREEMPTED" | "NODE_FAIL" | "DEADLINE" => JobState::Ended,
        _ => JobState::Active,
    };
    Ok(listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(id, name)| (id.into(), state(name)))
        .collect())
}

/// Slurm sends each worker SIGTERM, on which it drains.
pub(super) async fn cancel(jobs: &[String]) -> Result<()> {
    output_of(unfiltered("scancel").arg("--quiet").args(jobs)).await.map(drop)
}

pub(super) fn log_file(logs: &Path, job: &str) -> PathBuf {
    logs.join(format!("slurm-{job}.log"))
}

/// What a failed job's log gives as the cause.
pub(super) fn failure(logs: &Path, job: &str) -> LaunchError {
    let log = fs::read(log_file(logs, job)).unwrap_or_default();
    let no_log = format_args!(
        "it left no log in {}. If you gave sbatch --output or --error, read that file. Otherwise the nodes may not \
         share this folder, which XDG_STATE_HOME moves",
        logs.display()
    );
    LaunchError::from_log(&String::from_utf8_lossy(&log), no_log)
}

fn check_options(options: &[String]) -> Result<()> {
    for (index, option) in options.iter().enumerate() {
        let long_name = option.starts_with("--").then(|| option.find('=').unwrap_or(option.len()));
        let Some((name, attached)) = option.split_at_checked(long_name.unwrap_or("-N".len())) else {
            continue;
        };
        let value = match attached.trim_start_matches('=') {
            "" => options.get(index + 1).map_or("", String::as_str),
            value => value,
        };
        let is_one_node = matches!((name, value), ("--nodes" | "-N", "1"));
        if let Some((_, advice)) = REFUSED.iter().find(|(names, _)| names.contains(&name) && !is_one_node) {
            return Err(LaunchError(format!("sbatch's {option} cannot be used: {advice}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_that_would_not_give_one_worker_a_job_are_refused() {
        let check = |line: &str| check_options(&line.split(' ').map(String::from).collect::<Vec<_>>());
        for line in ["-N1 -c 4", "--nodes=1", "-N 1", "--nodelist=n1 --wait-all-nodes=1 -A lab"] {
            assert_eq!(check(line), Ok(()), "{line}");
        }
        for line in ["-N2", "-c 4 --nodes 3", "--array=1", "--wrap=ls", "-Mother"] {
            assert!(check(line).is_err(), "{line}");
        }
    }
}
