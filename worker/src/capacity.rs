//! The slots, memory and GPUs that a worker offers.

use std::fs;
use std::path::Path;

use jetmill_config::settings::WorkerSettings;
use jetmill_config::{MIN_TASK_MEMORY, Resources, Size};

use crate::error::WorkerError;
use crate::gpus::Devices;

/// Each free slot keeps a pull open.
const MAX_SLOTS: u32 = 1024;
/// What tasks get of the usable memory. The worker itself and the page cache need the rest.
const DEFAULT_MEMORY_PERCENT: u64 = 80;

/// The settings, with defaults from the machine and its cgroup.
pub fn capacity(settings: &WorkerSettings) -> Result<Resources, WorkerError> {
    // The standard library already heeds CPU affinity and cgroup quotas.
    let usable_cpus = || std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32);
    let cpus = settings.slots.unwrap_or_else(|| usable_cpus().min(MAX_SLOTS));
    if !(1..=MAX_SLOTS).contains(&cpus) {
        return Err(WorkerError::Settings(format!("--slots is {cpus}, and must be 1 to {MAX_SLOTS}")));
    }

    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership).unwrap_or(u64::MAX);
    let usable = Size(limit.min(physical_memory())).min(settings.memory_limit.unwrap_or(Size(u64::MAX)));
    let memory = settings.memory.unwrap_or(Size::mib((usable.0 >> 20) * DEFAULT_MEMORY_PERCENT / 100));
    if memory < MIN_TASK_MEMORY {
        return Err(WorkerError::Settings(format!(
            "the worker's memory is {memory}, and the smallest task needs {MIN_TASK_MEMORY}: raise --memory to that"
        )));
    }
    if memory > usable {
        tracing::warn!("--memory is {memory}, but this process may use only {usable}");
    }
    Ok(Resources { memory, cpus, gpus: Devices::of(settings)?.total() })
}

#[expect(unsafe_code, reason = "no safe call gives this on every Unix")]
fn physical_memory() -> u64 {
    // SAFETY: sysconf takes a number and returns one.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.unsigned_abs().saturating_mul(rustix::param::page_size() as u64)
}

/// The tightest memory limit on the process's cgroup or any above it. In a container the group's path may
/// not exist, and the limit is at the root of the mount.
fn cgroup_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)], membership: &str) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_limit(mount.path(), membership)
    }

    #[test]
    fn the_tightest_cgroup_limit_counts() {
        let nested = [("a/memory.max", "1000\n"), ("a/b/memory.max", "max\n"), ("c/memory.max", "1\n")];
        assert_eq!(limit(&nested, "0::/a/b\n"), Some(1000));
        assert_eq!(limit(&[("memory.max", "max\n")], "0::/\n"), None);
        let version_one = [("memory/memory.limit_in_bytes", "2000\n")];
        assert_eq!(limit(&version_one, "5:cpu:/x\n4:memory:/docker/abc\n0::/\n"), Some(2000));
    }

    #[test]
    fn a_worker_that_could_run_nothing_is_refused() {
        let problem = |settings| capacity(&settings).unwrap_err().to_string();
        assert!(problem(WorkerSettings { slots: Some(0), ..Default::default() }).contains("--slots"));
        assert!(problem(WorkerSettings { memory: Some(Size(4)), ..Default::default() }).contains("--memory"));
    }
}
