//! Locking, replacing and cleaning an output directory, on disk and in S3.

use crate::harness::*;

macro_rules! on_both_backends {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn on_disk() {
                super::$test(&super::Sandbox::on(super::Backend::Disk));
            }

            #[test]
            fn on_minio() {
                super::$test(&super::Sandbox::on(super::Backend::Minio));
            }
        }
    )*};
}

on_both_backends!(
    two_jobs_cannot_write_one_directory,
    overwriting_is_all_or_nothing,
    a_failed_job_blocks_nothing
);

fn job(sandbox: &Sandbox, program: impl AsRef<str>) -> Cmd {
    sandbox.write("in", "b\na\nb\nc\n");
    sandbox.jetmill("run --input in --output").arg(sandbox.url("out")).line(program)
}

fn visible(sandbox: &Sandbox) -> Output {
    let mut output = sandbox.output(sandbox.url("out"));
    output.files.retain(|name, _| !name.starts_with("_jetmill/"));
    output
}

fn two_jobs_cannot_write_one_directory(sandbox: &Sandbox) {
    let (output, gate) = (sandbox.url("out"), Gate::new(sandbox));
    let mut first = job(sandbox, format!("--map cat --reduce {}", gate.command())).spawn();
    gate.wait_until_reached();
    // The second has another store, so all that they share is the directory.
    let second = sandbox.jetmill("run wordcount --input in --overwrite --output").arg(&output);
    second.env("JETMILL_STORE", "other-store").exits(2).says("is being written by job");
    gate.open();
    first.wait().succeeded();
    assert_eq!(sandbox.output(&output).text().split_whitespace().collect::<String>(), "abbc");
    sandbox.assert_no_leftovers(&output);
}

fn overwriting_is_all_or_nothing(sandbox: &Sandbox) {
    job(sandbox, "wordcount --reducers 3").succeeds();
    let old = visible(sandbox);
    job(sandbox, "--map cat --reduce 'cat; false' --overwrite --max-attempts 1").exits(1);
    assert_eq!(visible(sandbox), old);

    let gate = Gate::new(sandbox);
    let mut new =
        job(sandbox, format!("--map cat --reduce {} --reducers 1 --overwrite", gate.command())).spawn();
    gate.wait_until_reached();
    assert_eq!(visible(sandbox), old);
    gate.open();
    new.wait().succeeded();
    let output = sandbox.output(sandbox.url("out"));
    assert_eq!(output.names(), ["_SUCCESS", "part-00000"]);
    assert_eq!(output.text().split_whitespace().collect::<String>(), "abbc");
}

fn a_failed_job_blocks_nothing(sandbox: &Sandbox) {
    // One map succeeds and stages its part before the next fails.
    let picky =
        format!("--map 'grep -v c || test -e {}' --split-size 2 --slots 1", sandbox.path("mended").display());
    job(sandbox, &picky).exits(1);
    assert!(sandbox.files(sandbox.url("out")).iter().all(|name| name.starts_with("_jetmill/")));

    sandbox.write("mended", "");
    job(sandbox, &picky).succeeds();
    let output = sandbox.output(sandbox.url("out"));
    assert_eq!(output, visible(sandbox));
    assert_eq!(output.text().split_whitespace().collect::<String>(), "bab");
}

#[test]
fn a_run_leaves_no_temporary_files() {
    let sandbox = Sandbox::new();
    job(&sandbox, "wordcount").succeeds();
    sandbox.assert_no_leftovers("out");
    assert_eq!(sandbox.files("../tmp"), [""; 0]);
}
