//! The process table, what processes use, stop signals, how jetmill starts itself, and ending all that a process started.
//!
//! Only Linux is read. Elsewhere the table is empty, and orphans end with their process group.

mod child_peak;
mod host;
mod orphans;
mod signals;
#[cfg_attr(target_os = "linux", path = "system/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "system/other.rs")]
mod system;
mod table;
mod usage;

pub use child_peak::{take_child_peak, try_wait_and_measure, wait_and_measure};
pub use host::{Host, arguments, host_name};
pub use orphans::kill_descendants;
pub use rustix::process::Pid;
pub use signals::{STOP_SIGNALS, SignalWatch, catch_ignored_stop_signals, ignore_stop_signals, is_ignored};
pub use system::{
    CAN_MEASURE, adopt_orphans, end_with_parent, private_memory, proportional_memory, reset_peak_memory,
    resident_memory, usage_of,
};
pub use table::ProcessTable;
pub use usage::{ProcessMemory, ProcessUsage};
