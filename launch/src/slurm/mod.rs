//! Workers on a Slurm cluster: in jobs of their own while there is work, or on the nodes of an allocation.

mod allocation;
mod autoscaler;
mod batch;
mod network;
mod node;
mod policy;

use std::env;

use tokio::process::Command;

pub use self::allocation::{Allocation, Node};
pub use self::autoscaler::Autoscaler;
pub use self::batch::Batch;
pub use self::network::address_facing_nodes;
pub use self::node::WorkerJob;
pub use self::policy::Limits;
use crate::child::command;

/// One of Slurm's programs, without the variables whose names `is_unwanted` picks.
fn slurm(program: &str, is_unwanted: impl Fn(&str) -> bool) -> Command {
    let mut slurm = command(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_unwanted)) {
        slurm.env_remove(name);
    }
    slurm
}

/// Like [`slurm`], for a program that must see every job and node. Users set variables such as `SQUEUE_PARTITION`
/// to narrow what it shows them.
fn unfiltered(program: &str) -> Command {
    let prefix = format!("{}_", program.to_uppercase());
    slurm(program, |name| name.starts_with(&prefix))
}
