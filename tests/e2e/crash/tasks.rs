//! Tasks that are slow, stuck or greedy.

use super::gates::*;
use crate::harness::*;

#[test]
fn a_straggler_gets_a_backup_and_the_first_to_finish_wins() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_COORDINATOR_BACKUP_AFTER", "1s");
    cluster.add_coordinator();
    add_worker(&mut cluster, "first", "--slots 1");
    add_worker(&mut cluster, "second", "--slots 1");
    let gates = Gates::new(&cluster);
    gates.hold_once("a");
    let job = cluster.submit(gates.job_with_backups());
    assert_eq!(gates.finishes(&cluster, &job)["maps"]["failed"], 0);

    let starts = gates.starts("a");
    assert_ne!(starts[0].worker, starts[1].worker);
    wait_for_death(starts[0].process);
}

#[test]
fn a_task_without_progress_times_out() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.hold("a");
    let run = sandbox.jetmill("run --task-timeout 2s --max-attempts 1").line(gates.job()).exits(1);
    run.says("no progress for 2s").says("--task-timeout").says("job/in/a");
    assert!(!is_alive(gates.starts("a")[0].process));
}

#[test]
fn a_task_that_reports_its_status_does_not_time_out() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.begin_with("a", "for beat in $(seq 30); do echo reporter:status:$beat >&2; sleep 0.1; done");
    sandbox.jetmill("run --task-timeout 2s --max-attempts 1").line(gates.job()).succeeds();
    gates.assert_output(&sandbox);
}

#[test]
fn a_task_past_its_memory_is_stopped_with_the_limit_named() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    // Neither is over the limit alone, and one has left the task's process group and session.
    let eater = "python3 -c 'import time; held = b\"x\" * (36 << 20); time.sleep(600)'";
    gates.begin_with("a", &format!("(setsid {eater} &); {eater}"));
    let run = sandbox.jetmill("run --max-attempts 1").line(gates.job()).exits(1);
    run.says("over its limit of 64 MiB").says("--task-memory");
}

#[test]
fn memory_shared_since_a_fork_counts_once() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    let forks = "import os, time; held = b\"x\" * (25 << 20); os.fork(); os.fork(); time.sleep(1)";
    gates.begin_with("a", &format!("python3 -c '{forks}'"));
    sandbox.jetmill("run --max-attempts 1").line(gates.job()).succeeds();
    gates.assert_output(&sandbox);
}
