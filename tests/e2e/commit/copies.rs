//! The copy committer, when its hidden objects vanish or its copies do nothing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::uploads::{PARTS, assert_finished, assert_losses_are_all_found_first, job, stalling};
use super::write_old_output;
use crate::harness::*;
use crate::s3::faults::{self, Fault};

fn is_copy(head: &str) -> bool {
    head.contains("\nx-amz-copy-source: ")
}

fn is_about_a_hidden_part(head: &str) -> bool {
    head.lines().next().is_some_and(|line| line.contains("/out/_jetmill/") && line.contains("-reduce-"))
}

fn delete_hidden_parts(sandbox: &Sandbox) {
    let private = sandbox.url("out/_jetmill");
    let hidden: Vec<_> =
        sandbox.files(&private).into_iter().filter(|name| name.contains("-reduce-")).collect();
    assert_eq!(hidden.len(), PARTS);
    hidden.iter().for_each(|name| sandbox.minio().delete(&format!("{private}/{name}")));
}

#[test]
fn lost_objects_are_all_found_before_the_old_output_is_touched() {
    let sandbox = Sandbox::on(Backend::MinioCopying);
    assert_losses_are_all_found_first(
        &sandbox,
        |head| head.starts_with("head ") && is_about_a_hidden_part(head),
        || delete_hidden_parts(&sandbox),
        |head| head.starts_with("put ") && is_about_a_hidden_part(head),
    );
}

#[test]
fn a_successor_makes_again_only_the_part_that_was_neither_copied_nor_kept() {
    let mut cluster = Cluster::new(Backend::MinioCopying);
    let (job, expected) = job(&cluster);
    let (endpoint, copies) = stalling(&cluster, |head| is_copy(head) && head.contains("part-00003"));
    cluster.set_env("JETMILL_COORDINATOR_LEASE", "2s");
    let mut leader = cluster.coordinator().env("AWS_ENDPOINT_URL", endpoint).spawn();
    cluster.add_worker("--slots 2");
    cluster.wait_for_workers(1);
    let job = cluster.submit(job);
    wait_for("the commit to stall", || copies.try_recv().ok());
    let published = || cluster.files(cluster.url("out")).iter().filter(|it| it.starts_with("part-")).count();
    wait_until("the other parts to be published", || published() == PARTS - 1);
    leader.kill();
    delete_hidden_parts(&cluster);

    // It goes by what the attempts staged, and not by a setting of its own.
    cluster.remove_env("JETMILL_S3_COMMITTER");
    cluster.add_coordinator();
    assert_finished(&cluster, &cluster.wait(&job).succeeded().json(), PARTS + 1, &expected);
}

#[test]
fn a_copy_is_believed_only_if_its_object_is_there() {
    let sandbox = Sandbox::on(Backend::MinioCopying);
    let ((job, expected), copies) = (job(&sandbox), AtomicUsize::new(0));
    write_old_output(&sandbox, &sandbox.url("out"));
    let success = Fault::Answer("<CopyObjectResult><ETag>0</ETag></CopyObjectResult>");
    let endpoint = faults::proxy(sandbox.minio().port, move |head| {
        if is_copy(head) && copies.fetch_add(1, SeqCst) < PARTS { success } else { Fault::None }
    });
    let run = sandbox.jetmill("run --json").line(job).env("AWS_ENDPOINT_URL", endpoint);
    assert_finished(&sandbox, &run.succeeds().json(), 2 * PARTS, &expected);
}
