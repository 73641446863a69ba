//! Shuffle data, input and staged output that go bad in the middle of a job.

use std::fs;

use super::gates::*;
use crate::harness::*;

/// A job whose last map is held, and the place of map `b`'s shuffle object.
fn before_the_shuffle(cluster: &Cluster) -> (Gates, String, String) {
    let gates = Gates::new(cluster);
    gates.hold("f");
    let job = cluster.submit(format!("{} --max-attempts 1", gates.job()));
    wait_for_maps(cluster, &job, 5);
    let object = work_files(cluster).into_iter().find(|name| name.contains("data/s0-map-00001")).unwrap();
    (gates, job, format!("{}/work/{object}", cluster.store()))
}

#[test]
fn deleted_shuffle_data_runs_its_map_again() {
    let cluster = Cluster::start(Backend::Minio, 1);
    let (gates, job, object) = before_the_shuffle(&cluster);
    cluster.minio().delete(&object);
    gates.release("f");
    gates.finishes(&cluster, &job);
    assert_eq!(gates.map_starts(), [1, 2, 1, 1, 1, 1]);
}

#[test]
fn corrupt_shuffle_data_runs_its_map_again() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[100] ^= 1, |bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes.truncate(100)];
    for damage in damages {
        let cluster = Cluster::start(Backend::Disk, 1);
        let (gates, job, object) = before_the_shuffle(&cluster);
        let mut bytes = cluster.read(&object);
        damage(&mut bytes);
        cluster.write(&object, bytes);
        gates.release("f");
        gates.finishes(&cluster, &job);
        assert_eq!(gates.map_starts(), [1, 2, 1, 1, 1, 1]);
    }
}

#[test]
fn a_deleted_staged_part_runs_its_reduce_again() {
    let cluster = Cluster::start(Backend::Disk, 1);
    let gates = Gates::new(&cluster);
    gates.hold_once(REDUCE);
    let job = cluster.submit(gates.job());
    cluster.wait_for_status(&job, "one reduce to be done", |status| status["reduces"]["done"] == 1);
    gates.wait_for_start(REDUCE, 2);
    let staged = cluster.files(&gates.output).into_iter().filter(|name| name.contains("s0-reduce"));
    let finished =
        staged.map(|name| format!("{}/{name}", gates.output)).max_by_key(|path| cluster.read(path).len());
    fs::remove_file(finished.unwrap()).unwrap();
    let held = wait_for("one reduce to be left", || {
        let mut alive = gates.starts(REDUCE).into_iter().filter(|start| is_alive(start.process));
        alive.next().filter(|_| alive.next().is_none())
    });
    gates.release_attempt(REDUCE, &held);
    gates.finishes(&cluster, &job);
    assert_eq!(gates.starts(REDUCE).len(), 3);
}

#[test]
fn an_input_changed_in_the_middle_fails_the_job_with_the_cause() {
    let sandbox = Sandbox::new();
    let gates = Gates::new(&sandbox);
    gates.hold("a");
    let mut run = sandbox.jetmill("run --slots 1").line(gates.job()).spawn();
    gates.wait_for_start("a", 1);
    sandbox.write("job/in/f", "f\nother words\n");
    gates.release("a");
    run.wait().exited(1).says("job/in/f changed while the job was running");
    assert!(sandbox.files(&gates.output).iter().all(|name| name.starts_with("_jetmill/")));
}
