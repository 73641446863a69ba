//! Who descends from whom, and how much memory they hold, as Linux's /proc tells it. Elsewhere it is empty.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jetmill_config::Size;
use tokio::sync::Mutex;

use crate::unblock;

pub const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct ProcessTable {
    children: HashMap<u32, Vec<u32>>,
}

impl ProcessTable {
    pub fn read() -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(process) = entry.file_name().to_str().and_then(|name| name.parse().ok())
                && let Some(parent) = parent_of(process)
            {
                children.entry(parent).or_default().push(process);
            }
        }
        Self { children }
    }

    /// Parents come before their children.
    pub fn descendants(&self, ancestor: u32) -> Vec<u32> {
        let mut family = vec![ancestor];
        let mut next = 0;
        while let Some(process) = family.get(next) {
            // The table is not read in an instant, so a reused id could make it circular.
            family
                .extend(self.children.get(process).into_iter().flatten().filter(|&&child| child != ancestor));
            next += 1;
        }
        family.split_off(1)
    }
}

fn parent_of(process: u32) -> Option<u32> {
    // "ID (NAME) STATE PARENT ...", where the name can hold anything.
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

fn bytes_in(process: u32, file: &str, field: &str) -> Option<u64> {
    let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// Shares one reading of the table between all of a worker's slots.
#[derive(Default)]
pub struct MemoryMeter {
    latest: Mutex<Option<(Instant, Arc<ProcessTable>)>>,
}

impl MemoryMeter {
    /// What the supervisor's descendants hold, if it is more than `limit`. Mapped files do not count, since
    /// the kernel can take those pages back.
    pub async fn excess(&self, supervisor: u32, limit: Size) -> Option<Size> {
        let family = self.table().await.descendants(supervisor);
        unblock(move || {
            let resident = |&process: &u32| bytes_in(process, "status", "RssAnon:");
            if family.iter().filter_map(resident).sum::<u64>() <= limit.0 {
                return None;
            }
            // That counted pages shared since a fork once for each process. The true figure is slower to get.
            let share =
                |process: &u32| bytes_in(*process, "smaps_rollup", "Pss_Anon:").or_else(|| resident(process));
            Some(Size(family.iter().filter_map(share).sum())).filter(|&used| used > limit)
        })
        .await
    }

    async fn table(&self) -> Arc<ProcessTable> {
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some((read_at, table)) if read_at.elapsed() < MEMORY_CHECK_INTERVAL => Arc::clone(table),
            _ => Arc::clone(&latest.insert((Instant::now(), Arc::new(unblock(ProcessTable::read).await))).1),
        }
    }
}
