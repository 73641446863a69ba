//! Processes that start before what they need is there, or that cannot use it.

use std::fs;

use crate::dashboard::http::{get, wait_for_reply};
use crate::harness::*;

/// Makes a signed request of MinIO that object_store has no call for.
fn put_to_minio(sandbox: &Sandbox, path: &str, body: &str) {
    let signed =
        sandbox.command("curl").line("--silent --show-error --fail --aws-sigv4 aws:amz:us-east-1:s3");
    signed
        .line(format!("--user {}:{}", Minio::ACCESS_KEY, Minio::SECRET_KEY))
        .line("--header x-amz-content-sha256:UNSIGNED-PAYLOAD --request PUT --data-binary")
        .args([body.to_owned(), format!("{}/{path}", sandbox.minio().endpoint())])
        .succeeds();
}

/// Sets what requests without credentials may do in the bucket.
fn allow_anyone(sandbox: &Sandbox, actions: &[&str]) {
    let bucket = format!("arn:aws:s3:::{}", Minio::BUCKET);
    let policy = serde_json::json!({ "Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Principal": "*", "Action": actions, "Resource": [format!("{bucket}/*"), bucket],
    }]});
    put_to_minio(sandbox, &format!("{}?policy=", Minio::BUCKET), &policy.to_string());
}

#[test]
fn a_worker_that_may_only_read_the_store_takes_no_tasks_until_it_may_write() {
    const REASON: &str = "cannot write to the store";
    const READ: [&str; 2] = ["s3:GetObject", "s3:ListBucket"];
    let cluster = Cluster::start(Backend::Minio, 0);
    allow_anyone(&cluster, &READ);
    let anonymous = cluster.jetmill("worker --slots 1 --http 127.0.0.1:0").env("AWS_SKIP_SIGNATURE", "true");
    let mut worker = anonymous.spawn();
    let probes = worker.http_address();
    cluster.write("in", "line\n");
    let job = cluster.submit(format!("sort --input in --output {}", cluster.url("out")));
    wait_for_reply(&probes, "/readyz", 503, REASON);
    cluster.jetmill("workers").succeeds().prints(REASON);
    cluster.jetmill(format!("status {job}")).succeeds().prints("pending").prints(REASON);

    allow_anyone(&cluster, &["s3:*"]);
    cluster.wait(&job).succeeded();
    get(&probes, "/readyz").assert(200, "ok");
    cluster.assert_no_leftovers(&cluster.url("out"));
}

#[test]
fn a_worker_whose_task_finds_the_store_unwritable_stops_taking_tasks() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    let probes = cluster.add_worker("--slots 1 --http 127.0.0.1:0").http_address();
    wait_for_reply(&probes, "/readyz", 200, "ok");
    // Permissions would not stop tests that run as root. A file in the directory's place does.
    let work = format!("{}/work", cluster.store());
    fs::remove_dir(&work).unwrap();
    cluster.write(&work, "");
    cluster.write("in", "line\n");
    let job = cluster.submit("sort --input in --output out --max-attempts 2");
    wait_for_reply(&probes, "/readyz", 503, "cannot write to the store");

    fs::remove_file(&work).unwrap();
    cluster.wait(&job).succeeded();
    cluster.assert_no_leftovers("out");
}

#[test]
fn a_coordinator_waits_for_its_endpoint_and_its_bucket_but_a_run_does_not() {
    let mut cluster = Cluster::new(Backend::Minio);
    cluster.minio_mut().kill();
    cluster.write("in", "line\n");
    let mut coordinator = cluster.jetmill("coordinator --http 127.0.0.1:0 --store s3://later/store").spawn();
    let probes = coordinator.http_address();
    let run = "run sort --input in --output out --store s3://later/store";
    cluster.jetmill(run).exits(2).says("no answer from");
    assert!(coordinator.wait_for_log("waiting for the store").contains("no answer from"));

    cluster.minio_mut().restart();
    wait_for_reply(&probes, "/readyz", 503, "NoSuchBucket");
    get(&probes, "/healthz").assert(200, "ok");
    cluster.jetmill(run).exits(2).says("NoSuchBucket");
    put_to_minio(&cluster, "later", "");
    wait_for_reply(&probes, "/readyz", 200, "ok");
}

#[test]
fn a_coordinator_does_not_wait_for_a_directory_that_it_cannot_make() {
    let cluster = Cluster::new(Backend::Disk);
    cluster.write("file", "");
    cluster.jetmill("coordinator --http 127.0.0.1:0 --store file/store").exits(2).says("file/store");
}

#[test]
fn the_documented_cluster_commands_work_when_pasted() {
    let text = fs::read_to_string(repository("docs/how-to/cluster.md")).unwrap();
    let block = text.split("```").find_map(|block| block.strip_prefix("sh\nnats-server")).unwrap();
    let (mut sandbox, port) = (Sandbox::new(), free_port());
    sandbox.remove_env("JETMILL_STORE");
    sandbox.set_env("JETMILL_COORDINATOR_HTTP", "127.0.0.1:0");
    sandbox.write("samples/mill.txt", fs::read(repository("samples/mill.txt")).unwrap());
    // The server takes a port of this test's own, and starts only after `submit` has missed it.
    let server = program("nats-server");
    let late = format!("until [ -e missed ]; do sleep 0.02; done; exec {} --port {port}", server.display());
    let block = block.replace(":4222", &format!(":{port}"));
    let script = format!("late() {{ {late} \"$@\"; }}\nlate{block}echo status $? >&2; wait");
    let mut shell = sandbox.command("sh").args(["-c", &script]).spawn();
    wait_until("submit to miss the server", || {
        let log = shell.stderr();
        log.contains("waiting up to 5s for NATS") || log.contains("status ")
    });
    sandbox.write("missed", "");
    assert_eq!(shell.wait_for_log("status "), "status 0");
    assert!(sandbox.output("counts").text().contains("mill"));
}
