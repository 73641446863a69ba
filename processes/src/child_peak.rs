//! The peak memory of this process's children that have ended, which only their parent can learn.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Pid, getpid};

use crate::system;

/// The largest peak since the last [`take_child_peak`].
static LARGEST: AtomicU64 = AtomicU64::new(0);
/// The system's own figure as of that call. It covers every child, but can never be reset.
static LARGEST_EVER: AtomicU64 = AtomicU64::new(0);

/// [`Child::wait`], which also notes the child's peak. The child must not have been waited for.
pub fn wait_and_measure(child: &mut Child) -> io::Result<ExitStatus> {
    LARGEST.fetch_max(system::peak_at_exit(Pid::from_child(child), 0), Relaxed);
    child.wait()
}

/// The same for [`Child::try_wait`].
pub fn try_wait_and_measure(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    LARGEST.fetch_max(system::peak_at_exit(Pid::from_child(child), libc::WNOHANG), Relaxed);
    child.try_wait()
}

/// The bytes that the largest process held, of the descendants that have ended since the last call.
///
/// A child that the job's own code waited for shows only if it is the largest that this process has ever had.
pub fn take_child_peak() -> Option<u64> {
    let ever = system::largest_child_ever();
    let new_record = if LARGEST_EVER.swap(ever, Relaxed) < ever { ever } else { 0 };
    let peak = Some(LARGEST.swap(0, Relaxed).max(new_record)).filter(|&peak| peak > 0)?;
    // A child starts with its parent's peak as its own, so only a clearly higher one says anything about it.
    let own = system::usage_of(getpid())?.memory?.peak;
    (peak > own + own / 4).then_some(peak)
}
