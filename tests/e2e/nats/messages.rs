//! What else may be on a NATS server: other clusters, and messages that make no sense.

use super::cluster_with;
use crate::crash::gates::*;
use crate::harness::*;

#[test]
fn clusters_with_different_names_share_one_server() {
    let mut first = Cluster::start(Backend::Disk, 1);
    let mut second = Sandbox::new();
    second.set_env("JETMILL_NATS", first.nats[0].url());
    second.set_env("JETMILL_CLUSTER", "second");
    let mut coordinator = second.jetmill("coordinator --http 127.0.0.1:0").spawn();
    coordinator.wait_for_log("leading");
    let (theirs, ours) = (Gates::new(&second), Gates::new(&first));
    let job = second.jetmill("submit --detach").line(theirs.job()).succeeds().stdout.trim().to_owned();
    ours.finishes(&first, &first.submit(ours.job()));
    assert_eq!(wait_for_reason(&second, &job, "no workers")["state"], "pending");
    assert!(!first.jetmill(format!("status {job}")).run().status.success());

    let _worker = second.jetmill("worker").spawn();
    theirs.finishes(&second, &job);
    first.set_env("JETMILL_CLUSTER", "a.>");
    assert!(!first.jetmill("jobs").run().says("cluster name").status.success());
}

#[test]
fn a_cluster_leaves_the_jobs_of_another_on_the_same_store_alone() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    let gates = Gates::new(&cluster);
    let job = cluster.submit(gates.job());
    let mut blue = cluster.coordinator().line("--cluster blue").spawn();
    blue.wait_for_log("leading");
    cluster.jetmill(format!("cancel {job} --cluster blue")).exits(2).says("--cluster default");

    cluster.add_worker("--slots 2");
    gates.finishes(&cluster, &job);
    assert!(!blue.stderr().contains(&job), "{}", blue.stderr());
}

#[test]
fn a_standby_on_another_store_is_refused() {
    let cluster = Cluster::start(Backend::Disk, 0);
    let standby = cluster.jetmill("coordinator --http 127.0.0.1:0 --store other");
    standby.exits(2).says(format!("uses another store, at {}", cluster.store()));
}

#[test]
fn malformed_messages_are_refused_and_crash_nothing() {
    let mut cluster = Cluster::start(Backend::Disk, 1);
    let nested = [b"\x01\x81\xa6cancel\x81\xa1x".as_slice(), &[0x91; 500_000]].concat();
    let junk: [&[u8]; 6] = [
        b"",
        b"text",
        b"\x01\xdd\xff\xff\xff\xff",
        b"\x01\x81\xa6submit\x81\xa3job\xac../../../etc",
        &nested,
        &[1; 1 << 20],
    ];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    cluster.workers[0].wait_for_log("taking tasks");
    runtime.block_on(async {
        let client = async_nats::connect(cluster.nats[0].url()).await.unwrap();
        for bytes in junk {
            let answer = client.request("jetmill.default.coordinator", bytes.to_vec().into()).await.unwrap();
            assert!(answer.payload.starts_with(b"\x01\x81\xa7refused"), "{:?}", answer.payload);
            client.publish("jetmill.default.coordinator", bytes.to_vec().into()).await.unwrap();
            while client.request("jetmill.default.tasks.default", bytes.to_vec().into()).await.is_err() {}
        }
    });
    cluster.workers[0].wait_for_log("dropping a message from the work queue");
    let gates = Gates::new(&cluster);
    gates.finishes(&cluster, &cluster.submit(gates.job()));
}

#[test]
fn a_result_too_large_for_nats_fails_its_job_with_the_cause() {
    let mut cluster = cluster_with("max_payload: 16KB");
    cluster.add_coordinator().wait_for_log("leading");
    cluster.add_worker("--slots 1");
    let gates = Gates::new(&cluster);
    gates.begin_with("a", "seq -f 'reporter:counter:group,%0100g,1' 500 >&2");
    cluster.jetmill("submit").line(gates.job()).exits(1).says("raise its max_payload");
    assert!(cluster.workers[0].is_running());
}
