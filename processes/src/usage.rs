//! What one process has used, as the system tells it.

use std::time::Duration;

use rustix::process::Pid;

pub struct ProcessUsage {
    pub children: Vec<Pid>,
    /// Of all its threads, living or ended.
    pub cpu_time: Duration,
    /// Of the children that it has waited for, and of theirs.
    pub ended_children_cpu_time: Duration,
    /// It was forked and runs no program of its own, so it shares pages with its parent.
    pub is_fork: bool,
    /// `None` once it has ended.
    pub memory: Option<ProcessMemory>,
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct ProcessMemory {
    /// What it holds now, apart from mapped files.
    pub anonymous: u64,
    /// What it holds now of mapped files, its code among them.
    pub mapped: u64,
    /// The most of both that it has held since [`crate::reset_peak_memory`].
    pub peak: u64,
    pub address_space: u64,
}

impl ProcessMemory {
    /// The system keeps no such figure. Mapped files are taken to have been what they are now.
    pub fn anonymous_peak(self) -> u64 {
        self.peak.saturating_sub(self.mapped).max(self.anonymous)
    }

    /// A child that is being spawned uses its parent's very memory for a moment, and reports it as its own.
    pub fn is_borrowed_from(self, parent: Self) -> bool {
        self.address_space == parent.address_space && self.mapped >= parent.mapped
    }
}
