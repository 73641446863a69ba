//! A job executable that was built at an earlier release runs on today's binary.
//!
//! The executable holds that release's task code. So it reads today's specs, and stages the output files that
//! today's coordinator commits.

use std::path::PathBuf;

use crate::harness::*;

/// The commit of each release. Add a line for a new one, and remove none.
const RELEASES: &[&str] = &["d3047ea"];

#[test]
#[ignore = "compiles a job at each release; scripts/test runs it"]
fn jobs_built_at_earlier_releases_still_run() {
    for release in RELEASES {
        let builder = Sandbox::new();
        let word_count = build_word_count(&builder, release).display().to_string();
        for backend in [Backend::Disk, Backend::Minio] {
            println!("release {release}, on {backend:?}");
            check_runs(&Sandbox::on(backend), &format!("run {word_count}"));
            check_runs(&Cluster::start(backend, 2), &format!("submit {word_count}"));
        }
    }
}

/// Builds from a git URL, not from a copy of the release's files. In the shared build directory, cargo would take
/// a copy's crates for the working tree's, which have the same names, versions and relative paths.
fn build_word_count(sandbox: &Sandbox, release: &str) -> PathBuf {
    let found =
        Cmd::new("git").current_dir(repository("")).line(format!("cat-file -e {release}^{{commit}}")).run();
    assert!(
        found.status.success(),
        "this checkout lacks the commit of release {release}: in a shallow clone, run `git fetch --unshallow`"
    );
    let install = format!("install --locked --debug --root . --rev {release} jetmill-examples --bin fragile");
    cargo(sandbox, &install).arg("--git").arg(format!("file://{}", repository("").display())).succeeds();
    sandbox.path("bin/fragile")
}

fn check_runs(sandbox: &Sandbox, command: &str) {
    let (input, output) = (sandbox.url("in"), sandbox.url("out"));
    let run = |flags: &str| {
        let job = format!("{command} --input {input} --output {output} --overwrite --json {flags}");
        let status = sandbox.jetmill(job).succeeds().json();
        sandbox.assert_no_leftovers(&output);
        (status, sandbox.output(&output))
    };

    let text = random_text(1, 100_000);
    sandbox.write(&input, &text);
    let map_and_reduce = "--split-size 40000 --reducers 3 --cache";
    let (status, counts) = run(map_and_reduce);
    assert_eq!((&status["maps"]["done"], counts.parts().len()), (&3.into(), 3));
    assert_eq!(status["counters"]["fragile"]["lines"], text.lines().count());
    assert!(
        status["usage"]["peak_memory"].as_u64() > Some(0) && status["usage"]["cpu_micros"].as_u64() > Some(0)
    );
    assert_eq!(counts.sorted_lines(), word_counts(&text));

    let (status, cached) = run(map_and_reduce);
    assert_eq!((&status["maps"]["reused"], cached), (&3.into(), counts));

    // It writes finished parts where today's programs stage records, and the pack step copies them.
    let (status, table) = run("--reducers 3 --output-format csv");
    assert_eq!(table.names(), ["_SUCCESS", "part-00000.csv", "part-00001.csv", "part-00002.csv"]);
    assert_eq!(table.sorted_lines().len(), word_counts(&text).len() + 3);
    assert_eq!(status["counters"]["jetmill"]["output_bytes"], table.bytes().len());
    assert_eq!(status["findings"][0]["kind"], "older_program");
    let flags = "--output-format csv --output-columns word,count:int32 --shard-size 1MB";
    let refused = sandbox.jetmill(format!("{command} --input {input} --output {output} --overwrite {flags}"));
    refused.exits(2).says("column-types");

    // With no reduce, the map stages the output. At 20 MB, S3 takes it in several pieces.
    let long_words: String = (0..200).map(|number| format!("{number}{}\n", "x".repeat(100_000))).collect();
    sandbox.write(&input, format!("{long_words}ERROR\n"));
    let (_, mapped) = run("--split-size 1GiB --reducers 0 --task-memory 64MiB --skip-bad-records 1");
    assert!(mapped.sorted_lines() == word_counts(&long_words), "wrong output: {mapped:?}");
    assert_eq!(sandbox.files(format!("{output}/_bad-records")).len(), 1);
}
