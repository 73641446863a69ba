//! Workers that join, leave, die, freeze, are cut off or are broken.

use super::gates::*;
use super::impatient;
use crate::harness::*;

/// A job on the worker `first`, with every map done but `a`, whose first attempt is held.
fn held_on_first_worker(cluster: &mut Cluster) -> (Gates, String, Start) {
    cluster.add_coordinator();
    let gates = Gates::new(cluster);
    gates.hold_once("a");
    // Losing a worker must not use up the one attempt.
    let job = cluster.submit(format!("{} --max-attempts 1", gates.job()));
    let held = gates.wait_for_start("a", 1);
    wait_for_maps(cluster, &job, 5);
    (gates, job, held)
}

#[test]
fn a_killed_worker_costs_only_its_running_attempt() {
    let mut cluster = impatient(Cluster::new(Backend::Minio));
    add_worker(&mut cluster, "first", "--slots 2");
    let (gates, job, held) = held_on_first_worker(&mut cluster);
    cluster.workers[0].kill();
    wait_for_death(held.process);
    add_worker(&mut cluster, "second", "--slots 2");

    let status = gates.finishes(&cluster, &job);
    assert_eq!(gates.map_starts(), [2, 1, 1, 1, 1, 1]);
    assert_eq!(status["maps"]["attempts"], 7);
    assert_eq!((work_files(&cluster), cluster.minio().open_uploads()), (vec![], 0));
}

#[test]
fn a_frozen_worker_that_wakes_after_the_commit_changes_nothing() {
    for backend in [Backend::Disk, Backend::Minio] {
        let mut cluster = impatient(Cluster::new(backend));
        cluster.add_coordinator();
        add_worker(&mut cluster, "frozen", "--slots 1");
        let gates = Gates::new(&cluster);
        gates.hold_once(REDUCE);
        gates.begin_with(REDUCE, "[ $WORKER = frozen ] && echo stale output");
        let job = cluster.submit(gates.job());
        let held = gates.wait_for_start(REDUCE, 1);
        cluster.workers[0].signal(Signal::STOP);
        add_worker(&mut cluster, "other", "--slots 2");
        gates.finishes(&cluster, &job);

        gates.release_attempt(REDUCE, &held);
        wait_for_death(held.process);
        // Its task process is not frozen, and in S3 it stages a whole part that must never be published.
        wait_until("the stale attempt to record a finished upload", || {
            let record = |name| cluster.read(format!("{}/work/{name}", cluster.store()));
            let lists_a_part = |record: Vec<u8>| record.windows(6).any(|bytes| bytes == b"parts\x91");
            backend == Backend::Disk || work_files(&cluster).into_iter().map(record).any(lists_a_part)
        });
        cluster.workers[0].signal(Signal::CONT);
        cluster.wait_for_workers(2);
        cluster.workers[0].signal(Signal::TERM);
        cluster.workers[0].wait().succeeded();
        gates.assert_output(&cluster);
        assert_eq!(work_files(&cluster), [""; 0]);
        assert!(backend == Backend::Disk || cluster.minio().open_uploads() == 0);
    }
}

#[test]
fn a_worker_cut_off_the_network_is_replaced_and_comes_back() {
    let mut cluster = impatient(Cluster::new(Backend::Disk));
    let proxy = Proxy::to(cluster.nats[0].port);
    add_worker(&mut cluster, "first", &format!("--slots 2 --nats 127.0.0.1:{}", proxy.port));
    let (gates, job, held) = held_on_first_worker(&mut cluster);
    proxy.stall();
    add_worker(&mut cluster, "second", "--slots 2");
    gates.finishes(&cluster, &job);
    assert_eq!(gates.map_starts(), [2, 1, 1, 1, 1, 1]);

    assert!(is_alive(held.process));
    proxy.cut();
    proxy.restore();
    wait_for_death(held.process);
    cluster.wait_for_workers(2);
    gates.assert_output(&cluster);
}

#[test]
fn a_draining_worker_finishes_its_attempt_and_takes_no_other() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_WORKER_GRACE", "10m");
    add_worker(&mut cluster, "first", "--slots 2");
    let (gates, job, held) = held_on_first_worker(&mut cluster);
    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].wait_for_log("draining");
    gates.release_attempt("a", &held);
    cluster.workers[0].wait().succeeded();
    assert_eq!(cluster.status(&job)["maps"]["done"], 6);
    assert!(gates.starts(REDUCE).is_empty());

    add_worker(&mut cluster, "second", "--slots 2");
    gates.finishes(&cluster, &job);
    assert_eq!(gates.map_starts(), [1; 6]);
}

#[test]
fn a_drain_hands_back_what_outlasts_the_grace_period() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_COORDINATOR_WORKER_TIMEOUT", "10m");
    cluster.set_env("JETMILL_WORKER_GRACE", "200ms");
    add_worker(&mut cluster, "first", "--slots 2");
    let (gates, job, held) = held_on_first_worker(&mut cluster);
    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].wait().succeeded();
    wait_for_death(held.process);
    cluster.wait_for_workers(0);

    add_worker(&mut cluster, "second", "--slots 2");
    assert_eq!(gates.finishes(&cluster, &job)["maps"]["failed"], 0);
    assert_eq!(gates.map_starts(), [2, 1, 1, 1, 1, 1]);
}

#[test]
fn a_job_waits_for_workers_and_each_one_that_joins_gets_work() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    let gates = Gates::new(&cluster);
    gates.hold("a");
    let job = cluster.submit(gates.job());
    assert_eq!(wait_for_reason(&cluster, &job, "no workers in pool `default`")["state"], "pending");

    add_worker(&mut cluster, "first", "--slots 1");
    assert_eq!(gates.wait_for_start("a", 1).worker, "first");
    add_worker(&mut cluster, "second", "--slots 1");
    assert_eq!(gates.wait_for_start("f", 1).worker, "second");
    gates.release("a");
    gates.finishes(&cluster, &job);
}

#[test]
fn a_task_that_kills_its_workers_still_ends() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_COORDINATOR_WORKER_TIMEOUT", "1200ms");
    cluster.add_coordinator();
    let gates = Gates::new(&cluster);
    gates.hold("a");
    let job = cluster.submit(gates.job());
    // The test does the killing on the task's behalf, each time that it starts.
    for round in 1.. {
        add_worker(&mut cluster, "victim", "--slots 1");
        let has_failed = wait_for("the task to start or the job to fail", || {
            let has_failed = cluster.status(&job)["state"] == "failed";
            (has_failed || gates.starts("a").len() >= round).then_some(has_failed)
        });
        if has_failed {
            break;
        }
        cluster.workers.pop().unwrap().kill();
    }
    cluster.wait(&job).exited(1).says("s0-map-00000 was lost 8 times");
}

#[test]
fn a_worker_that_fails_everything_is_set_aside() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    add_worker(&mut cluster, "broken", "--slots 4");
    add_worker(&mut cluster, "sound", "--slots 1");
    cluster.wait_for_workers(2);
    let gates = Gates::new(&cluster);
    for task in MAPS.into_iter().chain([REDUCE]) {
        gates.begin_with(task, "[ $WORKER = broken ] && exit 127");
        gates.hold(task);
    }
    let job = cluster.submit(format!("{} --max-attempts 2", gates.job()));
    wait_until("a worker to be set aside", || {
        let listing = cluster.jetmill("workers --json").succeeds().json();
        listing["workers"].as_array().unwrap().iter().any(|worker| worker["set_aside_by"][0] == job)
    });
    MAPS.into_iter().chain([REDUCE]).for_each(|task| gates.release(task));
    gates.finishes(&cluster, &job);
    assert!(gates.starts(REDUCE).iter().all(|start| start.worker == "sound"));
}

#[test]
fn a_worker_without_the_store_says_so_and_takes_tasks_once_it_has_it() {
    let mut cluster = Cluster::start(Backend::Minio, 0);
    let proxy = Proxy::to(cluster.minio().port);
    proxy.cut();
    let endpoint = format!("http://127.0.0.1:{}", proxy.port);
    let mut worker = cluster.jetmill("worker").env("AWS_ENDPOINT_URL", endpoint).spawn();
    let gates = Gates::new(&cluster);
    let job = cluster.submit(gates.job());
    worker.wait_for_log("cannot reach the store");
    assert_eq!(wait_for_reason(&cluster, &job, "cannot reach the store")["state"], "pending");
    cluster.workers.push(worker);
    proxy.restore();
    gates.finishes(&cluster, &job);
}

#[test]
fn a_worker_that_sees_another_store_at_the_same_path_takes_no_tasks() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    let gates = Gates::new(&cluster);
    let job = cluster.submit(gates.job());
    let id = format!("{}/id", cluster.store());
    let true_id = cluster.read(&id);
    cluster.write(&id, "another");
    add_worker(&mut cluster, "stranger", "").wait_for_log("another store");
    assert_eq!(wait_for_reason(&cluster, &job, "another store")["state"], "pending");
    cluster.write(&id, true_id);
    gates.finishes(&cluster, &job);
}
