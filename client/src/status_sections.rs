//! The parts of `jetmill status` that tell how a job runs: its graph, memory, throughput, lost workers and attempts.
//!
//! Each gives its lines, or none if it has nothing to say.

use indicatif::HumanCount;
use jetmill_config::Size;
use jetmill_protocol::{AttemptStatus, JobStatus, LostWorker, Rate, StepNode, Usage};

use crate::report::{duration, elapsed};
use crate::table::Table;

/// Stands for a figure that was not measured.
pub(crate) const UNKNOWN: &str = "-";
/// From an interval in which nothing was read to the busiest one.
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LOST_WORKERS_SHOWN: usize = 10;

pub(crate) fn graph(status: &JobStatus) -> Vec<String> {
    if status.graph.len() < 2 {
        return Vec::new();
    }
    let is_waiting = status.graph.iter().any(|node| node.waits_for.is_some());
    let mut table = Table::new(&["STEP", "RUNS AFTER", if is_waiting { "WAITS FOR" } else { "" }], &[]);
    for node in &status.graph {
        let after = if node.after.is_empty() { UNKNOWN.into() } else { status.names_of(&node.after) };
        table.row(&[label(node), after, status.awaited_by(node).unwrap_or_default()]);
    }
    table.lines()
}

pub(crate) fn memory_and_cpu(status: &JobStatus) -> Vec<String> {
    let (Some(reserved), Some(_)) = (status.task_memory, status.usage) else { return Vec::new() };
    let mut table =
        Table::new(&["STEP", "MEMORY RESERVED", "PEAK USED", "SUGGESTED", "CPU TIME"], &[1, 2, 3, 4]);
    let mut add = |name: String, reserved: Size, usage: Option<Usage>, suggested: Option<Size>| {
        let [peak, cpu_time] = usage_cells(usage);
        table.row(&[name, reserved.to_string(), peak, or_unknown(suggested), cpu_time]);
    };
    for node in &status.graph {
        add(label(node), node.task_memory, node.usage, node.suggested_task_memory);
    }
    if status.graph.len() != 1 {
        add("all steps".into(), reserved, status.usage, status.suggested_task_memory);
    }
    table.lines().into_iter().chain(status.memory_advice()).collect()
}

pub(crate) fn throughput(status: &JobStatus) -> Vec<String> {
    let Some(throughput) = &status.throughput else { return Vec::new() };
    let rates: Vec<_> = throughput.rates().map(Rate::records).collect();
    let (mean, highest) = (throughput.mean_rate(), rates.iter().copied().fold(0.0, f64::max));
    let bar = |rate: &f64| BARS[(rate / highest * (BARS.len() - 1) as f64).ceil() as usize];
    vec![
        format!(
            "throughput: {} on average, with {}/s of input",
            records_per_second(mean.records()),
            mean.input()
        ),
        format!("  0s |{}| {}", rates.iter().map(bar).collect::<String>(), duration(throughput.duration())),
        format!("  the highest bar is {}", records_per_second(highest)),
    ]
}

pub(crate) fn lost_workers(workers: &[LostWorker]) -> Vec<String> {
    if workers.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(&["LOST WORKER", "POOL", "LOST", "ATTEMPTS LOST"], &[2, 3]);
    for worker in workers.iter().take(LOST_WORKERS_SHOWN) {
        let when = format!("{} ago", elapsed(worker.lost_at, None));
        table.row(&[worker.id.to_string(), worker.pool.clone(), when, worker.attempts.to_string()]);
    }
    let has_more = workers.len() > LOST_WORKERS_SHOWN;
    table.lines().into_iter().chain(has_more.then(|| "--json lists earlier ones too".into())).collect()
}

pub(crate) fn attempts(attempts: &[AttemptStatus]) -> Vec<String> {
    let mut table =
        Table::new(&["ATTEMPT", "STATE", "TIME", "CPU TIME", "PEAK MEMORY", "WORKER"], &[2, 3, 4]);
    for attempt in attempts {
        let (state, time) = (attempt.state.label().into(), elapsed(attempt.started_at, attempt.ended_at));
        let [peak, cpu_time] = usage_cells(attempt.usage);
        table.row(&[attempt.id.to_string(), state, time, cpu_time, peak, attempt.worker.to_string()]);
    }
    table.lines()
}

pub(crate) fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.into(), |value| value.to_string())
}

fn records_per_second(rate: f64) -> String {
    if rate < 10.0 {
        format!("{rate:.2} records/s")
    } else {
        format!("{} records/s", HumanCount(rate as u64))
    }
}

fn usage_cells(usage: Option<Usage>) -> [String; 2] {
    [or_unknown(usage.map(|it| it.peak_memory)), or_unknown(usage.map(|it| duration(it.cpu_time())))]
}

fn label(node: &StepNode) -> String {
    match node.rounds {
        Some(rounds) => format!("{} ({} of {} rounds)", node.name, rounds.started, rounds.at_most),
        None => node.name.clone(),
    }
}
