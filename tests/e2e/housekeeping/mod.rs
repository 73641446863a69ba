//! `delete`, `gc` and retention: the store shrinks, and nothing that is still wanted goes.

mod cuts;
mod delete;
mod gc;
mod races;

use crate::harness::*;

const BACKENDS: [Backend; 2] = [Backend::Disk, Backend::Minio];

/// A job that ships `NAME.sh`, logs a line and copies a line to the output `NAME`.
fn job_args(sandbox: &Sandbox, name: &str) -> String {
    sandbox.write(sandbox.url("in"), "a\n");
    sandbox.write(format!("{name}.sh"), format!("echo {name} >&2; cat"));
    let (input, output) = (sandbox.url("in"), sandbox.url(name));
    format!("--map 'sh {name}.sh' --file {name}.sh --input {input} --output {output} --overwrite")
}

/// `verb` is `run` or `submit`. Returns the job's id.
#[track_caller]
fn succeeded_job(sandbox: &Sandbox, verb: &str, name: &str) -> String {
    id_of(&sandbox.jetmill(format!("{verb} --json {}", job_args(sandbox, name))).succeeds())
}

/// Its first map stages a part in the output `name`. Its second fails until there is a file `mended`.
#[track_caller]
fn failed_job(sandbox: &Sandbox, verb: &str, name: &str) -> String {
    let (first, mended) = (sandbox.path(format!("{name}.first")), sandbox.path("mended"));
    let script = format!("mkdir {} || test -e {} && cat", first.display(), mended.display());
    sandbox.write(format!("{name}.sh"), script);
    sandbox.write(sandbox.url("two"), "a\nb\n");
    let (input, output) = (sandbox.url("two"), sandbox.url(name));
    let job = format!("--map 'sh {name}.sh' --file {name}.sh --input {input} --output {output} --overwrite");
    // Each task takes both slots, so that they run in turn.
    let run = sandbox.jetmill(format!("{verb} --json {job} --reducers 0 --rows-per-task 1 --task-cpus 2"));
    let failed = run.line("--max-attempts 1").env("JETMILL_WORKER_SLOTS", "2").exits(1);
    assert_eq!(failed.json()["maps"]["done"], 1);
    id_of(&failed)
}

fn id_of(run: &Finished) -> String {
    run.json()["id"].as_str().unwrap().to_owned()
}

fn listed_jobs(sandbox: &Sandbox) -> Vec<String> {
    let page = sandbox.jetmill("jobs --json").succeeds().json();
    let jobs = page["jobs"].as_array().unwrap();
    assert_eq!(page["total"], jobs.len());
    jobs.iter().map(|job| job["id"].as_str().unwrap().to_owned()).collect()
}

fn blobs(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files(format!("{}/blobs", sandbox.store())).into_iter().filter(|it| !it.contains('/')).collect()
}

/// All that may stay is a few entries of its journal, and its claim on blobs, which goes with those.
#[track_caller]
fn assert_deleted(sandbox: &Sandbox, job: &str) {
    let mut left = sandbox.files(sandbox.store());
    left.retain(|file| file.contains(job) && !file.starts_with("blobs/claims/"));
    assert!(left.len() <= 4 && left.iter().all(|file| file.contains("/journal/")), "{left:?}");
    sandbox.jetmill(format!("status {job}")).exits(2).says(format!("there is no job {job}"));
    assert!(!listed_jobs(sandbox).iter().any(|listed| listed == job));
}

/// Gives every file below a directory on disk the time that `touch -d` takes.
fn backdate(sandbox: &Sandbox, directory: &str, time: &str) {
    sandbox.command("find").args([directory, "-exec", "touch", "-d", time, "{}", "+"]).succeeds();
}
