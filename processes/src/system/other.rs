//! Systems other than Linux, which have no `/proc` and cannot adopt orphans.

use std::io;
use std::process::Command;

use rustix::process::Pid;

use crate::ProcessUsage;

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn end_with_parent(_: &mut Command) {}

pub fn resident_memory(_: Pid) -> Option<u64> {
    None
}

pub fn proportional_memory(_: Pid) -> Option<u64> {
    None
}

pub fn ignores(_: Pid, _: i32) -> bool {
    false
}

pub fn parents() -> impl Iterator<Item = (Pid, Pid)> {
    std::iter::empty()
}

pub const CAN_MEASURE: bool = false;

pub fn usage_of(_: Pid) -> Option<ProcessUsage> {
    None
}

pub fn private_memory(_: Pid) -> Option<u64> {
    None
}

pub fn reset_peak_memory(_: Pid) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn peak_at_exit(_: Pid, _: i32) -> u64 {
    0
}

pub fn largest_child_ever() -> u64 {
    0
}
