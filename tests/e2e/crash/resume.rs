//! Cancelling, resuming and expiry.

use super::gates::*;
use crate::harness::*;

fn only_job(sandbox: &Sandbox) -> String {
    sandbox.files(format!("{}/history", sandbox.store())).remove(0)
}

#[test]
fn a_cancelled_job_stops_and_resumes_from_its_finished_tasks() {
    let cluster = Cluster::start(Backend::Minio, 1);
    let gates = Gates::new(&cluster);
    gates.hold_once("a");
    let job = cluster.submit(gates.job());
    let held = gates.wait_for_start("a", 1);
    wait_for_maps(&cluster, &job, 5);
    cluster.jetmill(format!("cancel {job}")).succeeds();
    wait_for_death(held.process);
    assert_eq!(cluster.wait(&job).exited(1).json()["state"], "cancelled");

    cluster.jetmill(format!("resume {job}")).succeeds();
    gates.assert_output(&cluster);
    assert_eq!(gates.map_starts(), [2, 1, 1, 1, 1, 1]);
    assert_eq!((work_files(&cluster), cluster.minio().open_uploads()), (vec![], 0));
}

#[test]
fn a_failed_job_resumes_without_running_its_maps_again() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.begin_with(REDUCE, "exit 3");
    sandbox.jetmill("run").line(gates.job()).exits(1).says("failed 4 times");
    gates.begin_with(REDUCE, "");
    sandbox.jetmill(format!("resume {}", only_job(&sandbox))).succeeds();
    gates.assert_output(&sandbox);
    assert_eq!(gates.map_starts(), [1; 6]);
}

#[test]
fn a_job_whose_work_area_was_deleted_resumes_from_the_start() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.begin_with(REDUCE, "exit 3");
    sandbox.jetmill("run --max-attempts 1").line(gates.job()).exits(1);
    std::fs::remove_dir_all(format!("{}/work", sandbox.store())).unwrap();
    gates.begin_with(REDUCE, "");
    sandbox.jetmill(format!("resume {}", only_job(&sandbox))).succeeds();
    gates.assert_output(&sandbox);
    assert_eq!(gates.map_starts(), [2; 6]);
}

#[test]
fn a_failed_jobs_leftovers_do_not_block_its_command() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.begin_with(REDUCE, "exit 3");
    sandbox.jetmill("run").line(gates.job()).exits(1);
    gates.begin_with(REDUCE, "");
    sandbox.jetmill("run").line(gates.job()).succeeds();
    gates.assert_output(&sandbox);
}

#[test]
fn an_embedded_run_resumes_however_it_was_stopped() {
    for signal in [Some(Signal::INT), Some(Signal::KILL), None] {
        let sandbox = Sandbox::new();
        let gates = Gates::new(&sandbox);
        gates.hold_once("a");
        let mut run = sandbox.jetmill("run --slots 2").line(gates.job()).spawn();
        let held = gates.wait_for_start("a", 1);
        let job = only_job(&sandbox);
        wait_for_maps(&sandbox, &job, 5);
        match signal {
            Some(signal) => run.signal_group(signal),
            None => drop(sandbox.jetmill(format!("cancel {job}")).succeeds()),
        }
        assert!(!run.wait().status.success());
        wait_for_death(held.process);

        sandbox.jetmill(format!("resume {job}")).succeeds();
        gates.assert_output(&sandbox);
        assert_eq!(gates.map_starts(), [2, 1, 1, 1, 1, 1], "{signal:?}");
    }
}

#[test]
fn a_second_job_cannot_write_the_directory_of_a_running_one() {
    let cluster = Cluster::start(Backend::Disk, 1);
    let gates = Gates::new(&cluster);
    gates.hold("a");
    let job = cluster.submit(gates.job());
    cluster.jetmill("submit --overwrite").line(gates.job()).exits(2).says(&job);
    let elsewhere = cluster.path("another-store");
    let embedded =
        cluster.jetmill("run --overwrite").env_remove("JETMILL_NATS").env("JETMILL_STORE", elsewhere);
    embedded.line(gates.job()).exits(2).says(&job);
    gates.release("a");
    gates.finishes(&cluster, &job);
}

#[test]
fn a_failed_job_expires_and_leaves_nothing() {
    let mut cluster = Cluster::new(Backend::Minio);
    cluster.set_env("JETMILL_COORDINATOR_KEEP_FAILED", "1s");
    cluster.add_coordinator();
    add_worker(&mut cluster, "only", "--slots 2");
    let gates = Gates::new(&cluster);
    gates.hold_once(REDUCE);
    let job = cluster.submit(gates.job());
    cluster.wait_for_status(&job, "one reduce to be done", |status| status["reduces"]["done"] == 1);
    assert!(cluster.minio().open_uploads() > 0);
    assert_eq!(cluster.jetmill(format!("cancel {job} --json")).succeeds().json()["resumable"], true);

    cluster.wait_for_status(&job, "the job to expire", |status| status["resumable"] == false);
    wait_until("its files to go", || work_files(&cluster).is_empty());
    assert_eq!((cluster.files(&gates.output), cluster.minio().open_uploads()), (vec![], 0));
    cluster.jetmill(format!("resume {job}")).exits(2).says("expired");
}
