//! What Linux tells and offers. A process that has gone, or may not be inspected, reads as `None`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

/// Makes this process the parent of any descendant whose own parent ends, even one in another session.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Has the child get SIGTERM when the thread that starts it ends, even by `kill -9`.
#[expect(unsafe_code, reason = "no safe call runs code between fork and exec")]
pub fn end_with_parent(child: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { child.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
}

/// The bytes of anonymous memory that a process holds. Pages shared since a fork count in full.
pub fn resident_memory(process: Pid) -> Option<u64> {
    // `status` has the same figure, but procfs cannot read that file if the process's name is not UTF-8.
    let pages = open(process)?.statm().ok()?;
    Some(pages.resident.saturating_sub(pages.shared) * procfs::page_size())
}

/// Like [`resident_memory`], but a shared page is divided among its holders. It is slower to read.
pub fn proportional_memory(process: Pid) -> Option<u64> {
    let totals = open(process)?.smaps_rollup().ok()?.memory_map_rollup;
    totals.iter().next()?.extension.map.get("Pss_Anon").copied()
}

pub fn ignores(process: Pid, signal: i32) -> bool {
    let stat = open(process).and_then(|process| process.stat().ok());
    stat.is_some_and(|stat| stat.sigignore & (1 << (signal - 1)) != 0)
}

/// Every process, with its parent.
pub fn parents() -> impl Iterator<Item = (Pid, Pid)> {
    let stats = all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok());
    stats.filter_map(|stat| Pid::from_raw(stat.pid).zip(Pid::from_raw(stat.ppid)))
}

fn open(process: Pid) -> Option<Process> {
    Process::new(process.as_raw_pid()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_is_written_counts_in_both_figures() {
        let held = std::hint::black_box(vec![1_u8; 64 << 20]);
        for bytes in [resident_memory(getpid()), proportional_memory(getpid())] {
            assert!((held.len()..2 * held.len()).contains(&(bytes.unwrap() as usize)), "{bytes:?}");
        }
    }
}
