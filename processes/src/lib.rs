//! The process table, stop signals, how jetmill starts itself, and ending all that a process started.
//!
//! Only Linux is read. Elsewhere the table is empty, and orphans end with their process group.

mod host;
mod orphans;
mod signals;
#[cfg_attr(target_os = "linux", path = "system/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "system/other.rs")]
mod system;
mod table;

pub use host::{Host, arguments};
pub use orphans::kill_descendants;
pub use rustix::process::Pid;
pub use signals::{STOP_SIGNALS, SignalWatch, catch_ignored_stop_signals, ignore_stop_signals, is_ignored};
pub use system::{adopt_orphans, end_with_parent, proportional_memory, resident_memory};
pub use table::ProcessTable;
