//! Systems other than Linux, which have no `/proc` and cannot adopt orphans.

use std::io;
use std::process::Command;

use rustix::process::Pid;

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
