//! Measures the peak memory and the CPU time of each attempt that a task process runs.
//!
//! It is done from outside, so it works for any job executable. An attempt's peak is the task process's own peak,
//! which the system keeps exactly, plus the most that the processes it started were seen to hold together.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use jetmill_config::Size;
use jetmill_processes::{
    Pid, ProcessUsage, private_memory, proportional_memory, reset_peak_memory, usage_of,
};
use jetmill_protocol::Usage;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::memory::MEMORY_CHECK_INTERVAL;
use crate::threads::unblock;

/// Readings start this close together, to see the commands of a short attempt, and then grow further apart.
const FIRST_INTERVAL: Duration = Duration::from_millis(10);

/// What is known of a running attempt.
#[derive(Clone, Copy, Default)]
pub struct Measurement {
    pub usage: Option<Usage>,
    pub memory_now: Size,
}

/// Follows one task process from run to run. An attempt is one run, or many if it looks for bad records.
#[derive(Default)]
pub struct UsageMeter {
    task: Option<Pid>,
    /// What the processes had used at the latest reading, and when the current run began.
    cpu_time: Duration,
    cpu_time_before: Duration,
    memory_now: Size,
    /// The system would not forget an earlier run's peak, so this one's is unknown.
    has_stale_peak: bool,
    /// What the attempt used before the current run.
    earlier_runs: Option<Usage>,
    /// The two parts of the current run's peak.
    task_peak: Option<u64>,
    others_peak: u64,
}

/// One look at a supervisor and all its descendants.
#[derive(Default)]
struct Reading {
    task: Option<Pid>,
    cpu_time: Duration,
    memory_now: u64,
    /// `None` once the task process has ended.
    task_peak: Option<u64>,
    others_peak: u64,
}

impl UsageMeter {
    /// What the processes held at the latest reading.
    pub fn memory_now(&self) -> Size {
        self.memory_now
    }

    pub fn begin_run(&mut self, shown: &watch::Sender<Measurement>) {
        (self.cpu_time_before, self.earlier_runs) = (self.cpu_time, shown.borrow().usage);
        (self.task_peak, self.others_peak) = (None, 0);
        self.show(shown);
    }

    /// Takes readings for as long as it is polled.
    pub async fn follow(
        &mut self,
        supervisor: Option<Pid>,
        shown: &watch::Sender<Measurement>,
    ) -> Infallible {
        let started = Instant::now();
        loop {
            sleep((started.elapsed() / 4).clamp(FIRST_INTERVAL, MEMORY_CHECK_INTERVAL)).await;
            let task = self.task;
            self.add(unblock(move || Reading::take(supervisor?, task)).await);
            self.show(shown);
        }
    }

    /// `child_peak` is what the task process says of its children that have ended, which readings may have missed.
    pub async fn end_run(
        &mut self,
        supervisor: Option<Pid>,
        child_peak: Size,
        shown: &watch::Sender<Measurement>,
    ) {
        let task = self.task;
        let (reading, is_reset) = unblock(move || {
            let reading = supervisor.and_then(|supervisor| Reading::take(supervisor, task));
            let task = reading.as_ref().and_then(|reading| reading.task);
            (reading, task.is_some_and(|task| reset_peak_memory(task).is_ok()))
        })
        .await;
        self.add(reading);
        self.others_peak = self.others_peak.max(child_peak.0);
        self.show(shown);
        self.has_stale_peak = !is_reset;
    }

    fn add(&mut self, reading: Option<Reading>) {
        let Some(reading) = reading else { return };
        // A child that ends in the middle of a reading is missed until the next, when its parent has its time.
        self.cpu_time = self.cpu_time.max(reading.cpu_time);
        (self.task, self.memory_now) = (reading.task, Size(reading.memory_now));
        // The latest stands, since the task resets its peak once it has freed an earlier attempt's buffers.
        self.task_peak = reading.task_peak.or(self.task_peak);
        self.others_peak = self.others_peak.max(reading.others_peak);
    }

    fn show(&self, shown: &watch::Sender<Measurement>) {
        let this_run = self.task_peak.filter(|_| !self.has_stale_peak).map(|task_peak| Usage {
            peak_memory: Size(task_peak.saturating_add(self.others_peak)),
            cpu_micros: (self.cpu_time - self.cpu_time_before).as_micros() as u64,
        });
        let usage = Usage::total([self.earlier_runs, this_run]);
        shown.send_replace(Measurement { usage, memory_now: self.memory_now });
    }
}

impl Reading {
    /// The task process is the supervisor's first child. Any others are orphans that it has adopted.
    fn take(supervisor: Pid, task: Option<Pid>) -> Option<Self> {
        let ProcessUsage { children, ended_children_cpu_time, memory, .. } = usage_of(supervisor)?;
        let task = task.or(children.first().copied());
        let mut reading = Self { task, cpu_time: ended_children_cpu_time, ..Self::default() };
        // A parent is read before its children, so that one which it reaps meanwhile is not counted twice.
        let mut unread: Vec<_> = children.into_iter().map(|child| (child, memory)).collect();
        let (mut family, mut has_forks, mut task_memory) = (Vec::new(), false, 0);
        while let Some((process, parents_memory)) = unread.pop() {
            let Some(usage) = usage_of(process) else { continue };
            unread.extend(usage.children.iter().map(|&child| (child, usage.memory)));
            reading.cpu_time += usage.cpu_time + usage.ended_children_cpu_time;
            let Some(memory) = usage.memory else { continue };
            if Some(process) == task {
                reading.memory_now += memory.anonymous;
                (reading.task_peak, task_memory) = (Some(memory.anonymous_peak()), memory.anonymous);
                family.push(process);
            } else if !parents_memory.is_some_and(|parents| memory.is_borrowed_from(parents)) {
                // The pages that a fork shares are counted once, in its parent.
                let private = usage.is_fork.then(|| private_memory(process).unwrap_or(0));
                reading.memory_now += private.unwrap_or(memory.anonymous);
                reading.others_peak += private.unwrap_or(memory.anonymous_peak());
                has_forks |= usage.is_fork;
                family.push(process);
            }
        }
        if has_forks {
            // Pages that only forks share are in no parent's figure. The memory limit counts them in this way.
            let shares: u64 = family.into_iter().filter_map(proportional_memory).sum();
            reading.memory_now = reading.memory_now.max(shares);
            reading.others_peak = reading.others_peak.max(shares.saturating_sub(task_memory));
        }
        Some(reading)
    }
}
