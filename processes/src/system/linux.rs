//! What Linux tells and offers. A process that has gone, or may not be inspected, reads as `None`.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io, mem};

use procfs::process::{Process, StatFlags, all_processes};
use rustix::process::{Pid, Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

use crate::{ProcessMemory, ProcessUsage};

pub const CAN_MEASURE: bool = true;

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
    total_of_mappings(process, "Pss_Anon")
}

/// The bytes that a process has written and shares with no other. It is slow to read too.
pub fn private_memory(process: Pid) -> Option<u64> {
    total_of_mappings(process, "Private_Dirty")
}

fn total_of_mappings(process: Pid, field: &str) -> Option<u64> {
    let totals = open(process)?.smaps_rollup().ok()?.memory_map_rollup;
    totals.iter().next()?.extension.map.get(field).copied()
}

pub fn usage_of(process: Pid) -> Option<ProcessUsage> {
    let stat = open(process)?.stat().ok()?;
    let ticks = (stat.cutime + stat.cstime).unsigned_abs();
    Some(ProcessUsage {
        cpu_time: cpu_time(process)?,
        ended_children_cpu_time: Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()),
        is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
        memory: memory_of(process),
        children: children_of(process)?,
    })
}

/// Each thread lists the children that it started.
fn children_of(process: Pid) -> Option<Vec<Pid>> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_pid())).ok()?.flatten();
    let lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    Some(lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect())
}

fn memory_of(process: Pid) -> Option<ProcessMemory> {
    let status = fs::read(format!("/proc/{}/status", process.as_raw_pid())).ok()?;
    let status = String::from_utf8_lossy(&status);
    let bytes = |field: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    };
    Some(ProcessMemory {
        anonymous: bytes("RssAnon:")?,
        mapped: bytes("RssFile:")? + bytes("RssShmem:")?,
        peak: bytes("VmHWM:")?,
        address_space: bytes("VmSize:")?,
    })
}

/// Lowers the process's recorded peak to what it holds now.
pub fn reset_peak_memory(process: Pid) -> io::Result<()> {
    const RESET_PEAK: &str = "5";
    fs::write(format!("/proc/{}/clear_refs", process.as_raw_pid()), RESET_PEAK)
}

/// `/proc` counts in hundredths of a second, which is longer than many attempts take.
#[expect(unsafe_code, reason = "no safe call reads another process's CPU clock")]
fn cpu_time(process: Pid) -> Option<Duration> {
    // SAFETY: zeroes are a valid clock id and time, and both pointers point to locals.
    let time = unsafe {
        let (mut clock, mut time): (libc::clockid_t, libc::timespec) = mem::zeroed();
        let is_read = libc::clock_getcpuclockid(process.as_raw_pid(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0;
        is_read.then_some(time)?
    };
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

/// Waits for a child to end, as `flags` say, and leaves it to be reaped. Returns the peak in bytes of the largest of
/// it and its descendants, or zero if it has not ended.
#[expect(unsafe_code, reason = "only the raw system call gives a child's usage without reaping it")]
pub fn peak_at_exit(child: Pid, flags: i32) -> u64 {
    let flags = flags | libc::WEXITED | libc::WNOWAIT;
    // SAFETY: zeroes are valid for both structures, and both pointers point to locals.
    let usage = unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = mem::zeroed();
        libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            child.as_raw_pid(),
            &raw mut info,
            flags,
            &raw mut usage,
        );
        usage
    };
    peak_bytes(&usage)
}

/// The peak in bytes of the largest descendant that has been waited for.
#[expect(unsafe_code, reason = "rustix has no `getrusage`")]
pub fn largest_child_ever() -> u64 {
    // SAFETY: zeroes are a valid `rusage`, and the pointer points to a local.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    peak_bytes(&usage)
}

fn peak_bytes(usage: &libc::rusage) -> u64 {
    u64::try_from(usage.ru_maxrss).unwrap_or(0) << 10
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
