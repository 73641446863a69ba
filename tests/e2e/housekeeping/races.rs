//! Deleting beside frozen coordinators, and beside commands that want the same job or the same files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::cli::job_of;
use crate::s3::faults::{self, Fault};

/// A command that is held just before a chosen request to MinIO.
struct Held {
    process: Process,
    is_released: Arc<AtomicBool>,
}

impl Held {
    /// Returns once a request of this method, with `text` in its first line, has come.
    fn before(sandbox: &Sandbox, command: Cmd, method: &'static str, text: &'static str) -> Self {
        let [has_come, is_released] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (come, released) = (has_come.clone(), is_released.clone());
        let endpoint = faults::proxy(sandbox.minio().port, move |head| {
            if head.starts_with(method) && head.lines().next().unwrap().contains(text) {
                come.store(true, SeqCst);
                wait_until("the request to be released", || released.load(SeqCst));
            }
            Fault::None
        });
        let process = command.env("AWS_ENDPOINT_URL", endpoint).spawn();
        wait_until(&format!("a {method} of {text}"), || has_come.load(SeqCst));
        Self { process, is_released }
    }

    fn release(mut self) -> Finished {
        self.is_released.store(true, SeqCst);
        self.process.wait()
    }
}

/// Another job writes the same output, which the deleted one must leave as it is.
fn replace_output(sandbox: &Sandbox) -> Output {
    sandbox.write("newer", "newer\n");
    let run = format!("run sort --input newer --output {} --overwrite", sandbox.url("out"));
    sandbox.jetmill(run).env("JETMILL_STORE", sandbox.store()).succeeds();
    sandbox.output(sandbox.url("out"))
}

#[test]
fn a_coordinator_that_thaws_with_its_lease_brings_nothing_back() {
    for backend in BACKENDS {
        let mut cluster = Cluster::new(backend);
        cluster.set_env("JETMILL_COORDINATOR_LEASE", "10m");
        cluster.add_coordinator();
        cluster.add_worker("--slots 1");
        let (gate, input, output) = (Gate::new(&cluster), cluster.url("in"), cluster.url("out"));
        cluster.write(&input, "a\n");
        let job =
            cluster.submit(format!("--map {} --input {input} --output {output} --overwrite", gate.command()));
        gate.wait_until_reached();
        cluster.coordinators[0].signal(Signal::STOP);

        // On another NATS it has a lease of its own, so only the store stands between the two.
        let other = Nats::start();
        let mut rival = cluster.coordinator().env("JETMILL_NATS", other.url()).spawn();
        rival.wait_for_log("job taken up");
        for verb in ["cancel", "delete"] {
            cluster.jetmill(format!("{verb} {job}")).env("JETMILL_NATS", other.url()).succeeds();
        }
        let newer = replace_output(&cluster);

        gate.open();
        cluster.coordinators[0].signal(Signal::CONT);
        cluster.coordinators[0].wait_for_log("or the job has been deleted");
        cluster.wait_for_workers(1);
        assert!(!listed_jobs(&cluster).contains(&job));
        // The attempt has outlived its job, and may have written once more.
        cluster.workers[0].signal(Signal::TERM);
        cluster.workers[0].wait().succeeded();
        cluster.jetmill("gc").succeeds();
        assert_deleted(&cluster, &job);
        assert_eq!(cluster.output(&output), newer);
    }
}

#[test]
fn a_run_that_thaws_even_after_its_fences_have_gone_commits_nothing() {
    let sandbox = Sandbox::on(Backend::Minio);
    let (gate, output) = (Gate::new(&sandbox), sandbox.url("out"));
    sandbox.write("in", "a\n");
    sandbox.write("../far/empty", "");
    // With a temporary directory of its own, it is as if on another machine.
    let run =
        sandbox.jetmill(format!("run --map {} --input in --output {output} --overwrite", gate.command()));
    let mut run = run.line("--reducers 0").env("TMPDIR", sandbox.path("../far")).spawn();
    let job = job_of(&mut run);
    gate.wait_until_reached();
    run.signal(Signal::STOP);
    sandbox.jetmill(format!("delete {job}")).exits(2).says("Cancel it first");
    sandbox.jetmill(format!("cancel {job}")).succeeds();
    sandbox.jetmill(format!("delete {job}")).succeeds();
    let journal = format!("{}/jobs/{job}/journal", sandbox.store());
    sandbox.files(&journal).iter().for_each(|entry| sandbox.minio().delete(&format!("{journal}/{entry}")));
    let newer = replace_output(&sandbox);

    gate.open();
    run.signal(Signal::CONT);
    run.wait().exited(2).says("or the job has been deleted");
    sandbox.jetmill(format!("status {job}")).exits(2).says("there is no job");
    assert_eq!((sandbox.output(&output), listed_jobs(&sandbox).len()), (newer, 1));
}

#[test]
fn the_next_number_of_every_earlier_writer_stays_taken() {
    let sandbox = Sandbox::new();
    let job = failed_job(&sandbox, "run", "out");
    let entries = || sandbox.files(format!("{}/jobs/{job}/journal", sandbox.store()));
    let mut next_numbers = vec![0, entries().len()];
    sandbox.write("mended", "");
    sandbox.jetmill(format!("resume {job}")).succeeds();
    next_numbers.push(entries().len());
    sandbox.jetmill(format!("delete {job}")).succeeds();
    sandbox.jetmill("gc --older-than 0s").succeeds();
    assert_eq!(entries(), Vec::from_iter(next_numbers.iter().map(|number| format!("{number:010}"))));
}

#[test]
fn a_history_that_is_written_late_shows_no_job() {
    let sandbox = Sandbox::new();
    let job = succeeded_job(&sandbox, "run", "out");
    let history = format!("{}/history/{job}", sandbox.store());
    let status = sandbox.read(&history);
    sandbox.jetmill(format!("delete {job}")).succeeds();
    sandbox.write(&history, status);
    sandbox.write(format!("{}/active/{job}", sandbox.store()), "default");
    sandbox.jetmill(format!("status {job}")).exits(2).says("there is no job");
    assert_eq!(listed_jobs(&sandbox), [""; 0]);
    sandbox.jetmill("gc").succeeds().prints(format!("the remains of job {job}"));
    assert_deleted(&sandbox, &job);
}

#[test]
fn of_a_delete_and_a_resume_the_first_to_write_wins() {
    let sandbox = Sandbox::on(Backend::Minio);
    let job = failed_job(&sandbox, "run", "out");
    let gc = Held::before(&sandbox, sandbox.jetmill("gc --older-than 0s"), "put", "/journal/");
    sandbox.write("mended", "");
    sandbox.jetmill(format!("resume {job}")).succeeds();
    gc.release().succeeded().prints("deleted 0 jobs");
    assert_eq!(sandbox.status(&job)["state"], "succeeded");
    std::fs::remove_file(sandbox.path("mended")).unwrap();

    let job = failed_job(&sandbox, "run", "lost");
    sandbox.write("../far/empty", "");
    // New limits make it write the spec again, which must not bring the job back.
    let resume = sandbox.jetmill(format!("resume {job} --max-attempts 9 --slots 2"));
    let resume = Held::before(&sandbox, resume.env("TMPDIR", sandbox.path("../far")), "put", "/spec");
    sandbox.jetmill(format!("delete {job}")).succeeds();
    resume.release().exited(2).says("or the job has been deleted");
    sandbox.jetmill(format!("resume {job} --slots 2")).exits(2).says("there is no job");
    sandbox.jetmill("gc").succeeds();
    assert_deleted(&sandbox, &job);
    sandbox.assert_no_leftovers(&sandbox.url("lost"));
}

/// Leaves a blob that no job uses, and returns a command whose job ships the same file.
fn run_that_reuses_a_blob(sandbox: &Sandbox) -> Cmd {
    sandbox.jetmill(format!("delete {}", succeeded_job(sandbox, "run", "out"))).succeeds();
    sandbox.jetmill(format!("run {}", job_args(sandbox, "out")))
}

#[test]
fn gc_spares_a_blob_that_a_client_has_found_and_not_yet_named_in_a_spec() {
    let sandbox = Sandbox::on(Backend::Minio);
    let run = run_that_reuses_a_blob(&sandbox);
    // It has chosen the blob before the client comes.
    let gc = Held::before(&sandbox, sandbox.jetmill("gc --older-than 0s"), "put", "/blobs/removals/");
    let run = Held::before(&sandbox, run, "put", "/spec");
    gc.release().succeeded();
    sandbox.jetmill("gc --older-than 0s").succeeds();
    run.release().succeeded();
}

#[test]
fn a_client_waits_for_a_gc_that_has_decided_and_then_uploads_the_blob_again() {
    let sandbox = Sandbox::on(Backend::Minio);
    let run = run_that_reuses_a_blob(&sandbox);
    let gc = Held::before(&sandbox, sandbox.jetmill("gc --older-than 0s"), "post", "delete");
    let mut run = run.spawn();
    run.wait_for_log("waiting for a `jetmill gc`");
    gc.release().succeeded().prints(format!("{}/blobs/", sandbox.store()));
    run.wait().succeeded();
}

#[test]
fn gc_spares_the_new_code_of_a_resume() {
    let sandbox = Sandbox::on(Backend::Minio);
    let job = failed_job(&sandbox, "run", "out");
    sandbox.write("out.sh", "cat");
    let resume = sandbox.jetmill(format!("resume {job} --update-code --slots 2"));
    let resume = Held::before(&sandbox, resume, "put", "/proposed-spec");
    // Retention spares a job that can be resumed, and takes any blob that is old and unused.
    let canary = format!("{}/blobs/{}", sandbox.store(), "0".repeat(64));
    sandbox.write(&canary, "unused");
    wait_until("unused blobs to go", || {
        sandbox.jetmill("gc").env("JETMILL_COORDINATOR_RETENTION", "1s").succeeds().stdout.contains(&canary)
    });
    resume.release().succeeded();
}

#[test]
fn gc_spares_output_that_a_command_is_fetching() {
    let cluster = Cluster::start(Backend::Minio, 1);
    cluster.write("in", "a\n");
    cluster.write("../far/empty", "");
    let submit =
        cluster.jetmill("submit sort --input in --output local").env("TMPDIR", cluster.path("../far"));
    let submit = Held::before(&cluster, submit, "get", "/part-00000");
    cluster.jetmill("gc --older-than 0s").succeeds().says("may still be fetching");
    submit.release().succeeded();
    cluster.jetmill("gc --older-than 0s").succeeds().prints("deleted 1 job");
    assert_eq!(cluster.output("local").text(), "a\n");
}
