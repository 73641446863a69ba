//! Attempts that fail, and what the user is told.

use crate::harness::*;

#[test]
fn a_failed_attempt_is_retried_and_leaves_no_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\nb\n");
    let tries = sandbox.path("tries").display().to_string();
    let map = format!("cat; echo >> {tries}; test $(wc -l < {tries}) = 3");
    let status = sandbox.jetmill("run --input in --output out --json --map").arg(map).succeeds().json();
    assert_eq!([&status["maps"]["attempts"], &status["maps"]["failed"]], [3, 2]);
    assert_eq!(sandbox.output("out").text().split_whitespace().collect::<Vec<_>>(), ["a", "b"]);
    sandbox.assert_no_leftovers("out");
}

#[test]
fn the_last_failure_names_the_task_its_input_and_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("in/bad.txt", "a\n");
    for (flags, attempts) in [("", 4), ("--max-attempts 2", 2)] {
        let job =
            sandbox.jetmill("run --input in --output out --json --map 'echo no such $((6*7)) >&2; exit 3'");
        let status = job.line(flags).exits(1).says("map-00000").says("in/bad.txt").says("no such 42").json();
        assert_eq!(status["state"], "failed");
        assert_eq!(status["maps"]["attempts"], attempts);
        assert!(!sandbox.path("out/_SUCCESS").exists());
    }
}

#[test]
fn a_rust_job_shows_its_error_and_where_in_the_input_it_arose() {
    let sandbox = Sandbox::new();
    sandbox.write("in/2025", "oslo 01-01 3\noslo 01-02 warm\n");
    let job = sandbox.jetmill("run").arg(example("secondary-sort")).line("--input in --output out");
    job.exits(1).says("in/2025").says("byte 13").says("invalid float literal");
}

fn an_input_that_changes_fails_the_job(backend: Backend) {
    let sandbox = Sandbox::on(backend);
    let (input, output, gate) = (sandbox.url("in.txt"), sandbox.url("out"), Gate::new(&sandbox));
    sandbox.write(&input, "old\n".repeat(1_000));
    let job = format!("run --map {} --input {input} --output {output}", gate.command());
    let mut job = sandbox.jetmill(job).line("--split-size 1000 --slots 1").spawn();
    gate.wait_until_reached();
    sandbox.write(&input, "new\n".repeat(1_000));
    gate.open();
    job.wait().exited(1).says("in.txt changed while the job was running");
    assert!(!sandbox.files(&output).contains(&"_SUCCESS".to_owned()));
}

#[test]
fn an_input_that_changes_fails_the_job_on_disk() {
    an_input_that_changes_fails_the_job(Backend::Disk);
}

#[test]
fn an_input_that_changes_fails_the_job_on_minio() {
    an_input_that_changes_fails_the_job(Backend::Minio);
}

/// Sorts more than fits, with a file system of 256 KiB at `small` that only this run sees.
fn sort_on_small_disk(variables: &str, output: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("in", random_text(1, 2_000_000));
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=256k tmpfs small
        {variables} exec jetmill run sort --input in --output {output}"
    );
    let job = sandbox.command("unshare").line("--map-root-user --mount sh -ec").arg(script);
    job.exits(1).says("No space left on device").says("/small/");
}

#[test]
fn a_full_disk_under_the_output_fails_the_job() {
    sort_on_small_disk("", "small/out");
}

#[test]
fn a_full_disk_under_the_store_fails_the_job() {
    sort_on_small_disk("JETMILL_STORE=small/store", "out");
}
