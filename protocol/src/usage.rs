//! The memory and CPU time that attempts were measured to use.

use std::time::Duration;

use jetmill_config::Size;
use serde::{Deserialize, Serialize};

/// Of one attempt or of many, with every process that they started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The most that one attempt held. Mapped files do not count, as for `--task-memory`.
    pub peak_memory: Size,
    /// User and system time together.
    pub cpu_micros: u64,
}

impl Usage {
    pub fn cpu_time(self) -> Duration {
        Duration::from_micros(self.cpu_micros)
    }

    /// The highest peak and the sum of the times. `None` if none of the parts was measured.
    pub fn total(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts.into_iter().flatten().reduce(|total, part| Self {
            peak_memory: total.peak_memory.max(part.peak_memory),
            cpu_micros: total.cpu_micros.saturating_add(part.cpu_micros),
        })
    }
}
