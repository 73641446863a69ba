//! Open uploads that expire, get damaged or vanish, and keys that read like S3's errors.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use serde_json::Value;

use super::{visible, write_old_output};
use crate::cli::job_of;
use crate::harness::*;
use crate::s3::faults::{self, Fault};

pub(super) const PARTS: usize = 6;

/// Returns the arguments of a job that overwrites `out`, and the output of an undisturbed run.
pub(super) fn job(sandbox: &Sandbox) -> (String, Output) {
    let job = format!("wordcount --reducers {PARTS} --overwrite --input {} --output", sandbox.url("in"));
    let (text, clean) = (random_text(1, 2_000), Sandbox::new());
    sandbox.write(sandbox.url("in"), &text);
    clean.write("in", text);
    clean.jetmill(format!("run wordcount --reducers {PARTS} --input in --output out")).succeeds();
    (format!("{job} {}", sandbox.url("out")), clean.output("out"))
}

fn is_completion(head: &str) -> bool {
    head.starts_with("post ") && head.contains("uploadid=")
}

fn is_inspection(head: &str) -> bool {
    head.starts_with("get ") && head.contains("uploadid=")
}

/// An endpoint that never answers the `chosen` requests, and a receiver that hears of each.
pub(super) fn stalling(sandbox: &Sandbox, chosen: fn(&str) -> bool) -> (String, mpsc::Receiver<()>) {
    let (reached, receiver) = mpsc::channel();
    let choose =
        move |head: &str| if chosen(head) && reached.send(()).is_ok() { Fault::Stall } else { Fault::None };
    (faults::proxy(sandbox.minio().port, choose), receiver)
}

#[track_caller]
pub(super) fn assert_finished(sandbox: &Sandbox, status: &Value, reduce_attempts: usize, expected: &Output) {
    assert_eq!([&status["maps"]["attempts"], &status["reduces"]["attempts"]], [1, reduce_attempts]);
    assert_eq!(&sandbox.output(sandbox.url("out")), expected);
    sandbox.assert_no_leftovers(&sandbox.url("out"));
}

/// Kills a run when its commit `inspects` a staged part, has `lose` take the parts, and resumes the job. `stages`
/// picks the request with which a task stores its part.
pub(super) fn assert_losses_are_all_found_first(
    sandbox: &Sandbox,
    inspects: fn(&str) -> bool,
    lose: impl Fn(),
    stages: fn(&str) -> bool,
) {
    let ((job, expected), old) = (job(sandbox), write_old_output(sandbox, &sandbox.url("out")));
    let (endpoint, inspections) = stalling(sandbox, inspects);
    let mut run = sandbox.jetmill("run").line(job).env("AWS_ENDPOINT_URL", endpoint).spawn();
    let job = job_of(&mut run);
    wait_for("the commit to begin", || inspections.try_recv().ok());
    run.kill();
    lose();

    // No task can store its part, so none finishes. All of them start only if all losses were found at once.
    let (endpoint, writes) = stalling(sandbox, stages);
    let resume = sandbox.jetmill(format!("resume {job} --slots {PARTS} --memory 8GiB"));
    let mut resume = resume.env("AWS_ENDPOINT_URL", endpoint).spawn();
    (0..PARTS).for_each(|_| wait_for("a task to run again", || writes.try_recv().ok()));
    assert_eq!(visible(sandbox, &sandbox.url("out")), Some(old));
    resume.kill();

    sandbox.jetmill(format!("resume {job}")).succeeds();
    assert_eq!(sandbox.output(sandbox.url("out")), expected);
    sandbox.assert_no_leftovers(&sandbox.url("out"));
}

#[test]
fn lost_uploads_are_all_found_before_the_old_output_is_touched() {
    for lose in [Minio::expire_uploads, Minio::damage_uploads] {
        let sandbox = Sandbox::on(Backend::Minio);
        assert_losses_are_all_found_first(
            &sandbox,
            is_inspection,
            || lose(sandbox.minio()),
            |head| head.contains("?uploads"),
        );
    }
}

#[test]
fn a_successor_replaces_the_uploads_that_a_stopped_leader_left_damaged() {
    let mut cluster = Cluster::new(Backend::Minio);
    let (job, expected) = job(&cluster);
    write_old_output(&cluster, &cluster.url("out"));
    let (endpoint, completions) =
        stalling(&cluster, |head| is_completion(head) && head.contains("part-00003"));
    cluster.set_env("JETMILL_COORDINATOR_LEASE", "2s");
    let mut leader = cluster.coordinator().env("AWS_ENDPOINT_URL", endpoint).spawn();
    cluster.add_worker("--slots 2");
    cluster.wait_for_workers(1);
    let job = cluster.submit(job);
    wait_for("the commit to stall", || completions.try_recv().ok());
    wait_until("the other parts to be published", || cluster.minio().open_uploads() == 1);
    cluster.minio().damage_uploads();
    leader.signal(Signal::TERM);
    leader.wait().succeeded();

    cluster.add_coordinator();
    assert_finished(&cluster, &cluster.wait(&job).succeeded().json(), PARTS + 1, &expected);
}

#[test]
fn a_completion_is_believed_only_if_its_object_is_there() {
    let success = "<CompleteMultipartUploadResult><ETag>0</ETag></CompleteMultipartUploadResult>";
    for fault in [Fault::Answer(success), Fault::Refuse("400 Bad Request", "InvalidPart")] {
        let sandbox = Sandbox::on(Backend::Minio);
        let ((job, expected), completions) = (job(&sandbox), Arc::new(AtomicUsize::new(0)));
        write_old_output(&sandbox, &sandbox.url("out"));
        let endpoint = faults::proxy(sandbox.minio().port, move |head| {
            if is_completion(head) && completions.fetch_add(1, SeqCst) < 4 { fault } else { Fault::None }
        });
        let run = sandbox.jetmill("run --json").line(job).env("AWS_ENDPOINT_URL", endpoint);
        assert_finished(&sandbox, &run.succeeds().json(), PARTS + 4, &expected);
    }
}

#[test]
fn a_role_that_may_not_list_parts_can_still_commit() {
    let sandbox = Sandbox::on(Backend::Minio);
    let (job, expected) = job(&sandbox);
    let endpoint = faults::proxy(sandbox.minio().port, |head| {
        if is_inspection(head) { Fault::Refuse("403 Forbidden", "AccessDenied") } else { Fault::None }
    });
    let run = sandbox.jetmill("run --json").line(job).env("AWS_ENDPOINT_URL", endpoint);
    assert_finished(&sandbox, &run.succeeds().json(), PARTS, &expected);
}

#[test]
fn keys_may_hold_the_names_of_errors() {
    [Backend::Minio, Backend::MinioCopying].into_iter().for_each(write_keys_that_name_errors);
}

fn write_keys_that_name_errors(backend: Backend) {
    let sandbox = Sandbox::on(backend);
    let output = sandbox.url("SlowDown");
    for (input, name) in [("InternalError\tfirst\n", "InternalError"), ("other\tsecond\n", "other")] {
        sandbox.write("in", input);
        let job = "run --map cat --route-output --overwrite --input in --output";
        sandbox.jetmill(job).arg(&output).succeeds();
        let mut parts = sandbox.files(&output);
        parts.retain(|name| name.contains('/'));
        assert_eq!(parts, [format!("{name}/part-00000")]);
    }
}
