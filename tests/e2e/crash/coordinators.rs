//! Coordinators that restart, are replaced, or come back deposed.

use super::gates::*;
use super::impatient;
use super::tripwire::Tripwire;
use crate::harness::*;

/// A job with every map done but `a`, which is held.
fn held_job(cluster: &mut Cluster) -> (Gates, String) {
    cluster.add_coordinator().wait_for_log("leading");
    add_worker(cluster, "only", "--slots 2");
    let gates = Gates::new(cluster);
    gates.hold("a");
    let job = cluster.submit(gates.job());
    wait_for_maps(cluster, &job, 5);
    gates.wait_for_start("a", 1);
    (gates, job)
}

#[test]
fn a_restarted_coordinator_adopts_attempts_and_a_waiting_submit_carries_on() {
    let mut cluster = Cluster::start(Backend::Minio, 1);
    let gates = Gates::new(&cluster);
    gates.hold("a");
    gates.hold("f");
    let mut submit = cluster.jetmill("submit --json").line(gates.job()).spawn();
    gates.wait_for_start("a", 1);
    let ends_unheard = gates.wait_for_start("f", 1);
    cluster.coordinators[0].kill();
    gates.release("f");
    wait_for_death(ends_unheard.process);
    cluster.add_coordinator();
    cluster.wait_for_workers(1);
    gates.release("a");

    assert_eq!(submit.wait().succeeded().json()["maps"]["attempts"], 6);
    gates.assert_output(&cluster);
    assert_eq!(gates.map_starts(), [1; 6]);
}

#[test]
fn a_standby_takes_over_from_a_frozen_leader_which_wakes_deposed() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_COORDINATOR_LEASE", "2s");
    let (gates, job) = held_job(&mut cluster);
    cluster.add_coordinator().wait_for_log("standing by");
    cluster.coordinators[0].signal(Signal::STOP);
    cluster.coordinators[1].wait_for_log("job taken up");
    gates.hold(REDUCE);
    gates.release("a");
    gates.wait_for_start(REDUCE, 2);

    cluster.coordinators[0].signal(Signal::CONT);
    cluster.coordinators[0].wait_for_log("stepping down");
    gates.release(REDUCE);
    gates.finishes(&cluster, &job);
    assert_eq!((gates.map_starts(), gates.starts(REDUCE).len()), ([1; 6], 2));
}

#[test]
fn a_leader_that_is_told_to_stop_hands_over() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.set_env("JETMILL_COORDINATOR_LEASE", "10m");
    let (gates, job) = held_job(&mut cluster);
    cluster.add_coordinator().wait_for_log("standing by");
    cluster.coordinators[0].signal(Signal::TERM);
    cluster.coordinators[0].wait().succeeded();
    gates.release("a");
    gates.finishes(&cluster, &job);
    assert_eq!(gates.map_starts(), [1; 6]);
}

#[test]
fn the_fence_stops_a_coordinator_that_still_holds_its_lease() {
    let mut cluster = Cluster::new(Backend::Disk);
    let (gates, job) = held_job(&mut cluster);
    // On another NATS it has a lease of its own, so only the journal stands between the two.
    let other = Nats::start();
    let mut rival = cluster.coordinator().env("JETMILL_NATS", other.url()).spawn();
    let journal = format!("{}/jobs/{job}/journal", cluster.store());
    rival.wait_for_log("job taken up");
    wait_until("the rival to answer for the job", || {
        cluster.jetmill(format!("status {job}")).env("JETMILL_NATS", other.url()).run().status.success()
    });
    rival.signal(Signal::TERM);
    rival.wait().succeeded();
    let entries: Vec<_> = cluster.files(&journal).iter().map(|name| format!("{journal}/{name}")).collect();
    let before: Vec<_> = entries.iter().map(|entry| cluster.read(entry)).collect();

    gates.release("a");
    cluster.coordinators[0].wait_for_log("another coordinator has taken the job over");
    gates.finishes(&cluster, &job);
    assert!(entries.iter().map(|entry| cluster.read(entry)).eq(before));
    assert_eq!(gates.map_starts(), [1; 6]);
}

#[test]
fn a_commit_cut_off_at_any_step_is_finished() {
    let mut cluster = impatient(Cluster::new(Backend::Minio));
    add_worker(&mut cluster, "only", "--slots 2");
    let steps = [("part", "POST", "part-00001?"), ("success", "PUT", "_SUCCESS")];
    for (name, method, file) in steps {
        let gates = Gates::named(&cluster, name);
        let wire = format!("{method} /{}/{file}", gates.output.trim_start_matches("s3://"));
        let tripwire = Tripwire::new(cluster.minio().port, wire);
        let endpoint = format!("http://127.0.0.1:{}", tripwire.port);
        let mut doomed = cluster.coordinator().env("AWS_ENDPOINT_URL", endpoint).spawn();
        doomed.wait_for_log("leading");
        let job = cluster.submit(gates.job());
        wait_until("the commit to be under way", || tripwire.has_tripped());
        doomed.kill();
        assert!(!cluster.files(&gates.output).contains(&"_SUCCESS".to_owned()));

        let mut successor = cluster.coordinator().spawn();
        gates.finishes(&cluster, &job);
        assert_eq!((gates.map_starts(), gates.starts(REDUCE).len()), ([1; 6], 2));
        assert_eq!((work_files(&cluster), cluster.minio().open_uploads()), (vec![], 0));
        successor.signal(Signal::TERM);
        successor.wait().succeeded();
    }
}
