//! What a task needs, and what a worker has.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub memory: Size,
    /// A slot is one CPU, so a task with two CPUs fills two of its worker's slots.
    pub cpus: u32,
}

impl Resources {
    /// How many tasks that each need `task` fit in these resources.
    pub fn holds(self, task: Self) -> u32 {
        let by_memory = self.memory.0 / task.memory.0.max(1);
        (self.cpus / task.cpus.max(1)).min(by_memory.try_into().unwrap_or(u32::MAX))
    }

    pub fn fits(self, task: Self) -> bool {
        self.holds(task) > 0
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            memory: Size(self.memory.0.saturating_add(other.memory.0)),
            cpus: self.cpus.saturating_add(other.cpus),
        }
    }

    /// Stops at zero.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        Self {
            memory: Size(self.memory.0.saturating_sub(other.memory.0)),
            cpus: self.cpus.saturating_sub(other.cpus),
        }
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.cpus == 1 { "" } else { "s" };
        write!(f, "{} of memory and {} CPU{plural}", self.memory, self.cpus)
    }
}
