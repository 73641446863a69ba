//! Which files a job reads, and in what order.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::harness::*;

/// Each file holds its own name, so the output of `grep` lists the files that were read.
fn files_read(sandbox: &Sandbox, input: &str) -> Vec<String> {
    let output = sandbox.url("out é 100% #1");
    let job = sandbox.jetmill("run grep --param pattern=. --overwrite");
    job.args(["--input", &sandbox.url(input), "--output", &output]).succeeds();
    sandbox.output(output).text().lines().map(str::to_owned).collect()
}

fn directories_globs_and_odd_names(backend: Backend) {
    let sandbox = Sandbox::on(backend);
    let odd = ["odd/100% é+&=?.txt", "odd/[1].txt", "odd/a%20b", "odd/issue#12"];
    let logs = ["logs/a/1.log", "logs/a/deep/2.log", "logs/a.log", "logs/b/3.txt"];
    let hidden = ["logs/_SUCCESS", "logs/.git/4.log", "logs/a/_5.log", "logs-old/6.log"];
    for name in [odd, logs, hidden].concat() {
        sandbox.write(sandbox.url(name), name);
    }
    assert_eq!(files_read(&sandbox, "logs"), logs);
    assert_eq!(files_read(&sandbox, "logs/*/*.{log,txt}"), [logs[0], logs[3]]);
    assert_eq!(files_read(&sandbox, "logs/**/*.log"), logs[..3]);
    assert_eq!(files_read(&sandbox, "logs/a/_5.log"), ["logs/a/_5.log"]);
    assert_eq!(files_read(&sandbox, "odd/"), odd);
    assert_eq!(files_read(&sandbox, "odd/[1].txt"), ["odd/[1].txt"]);
}

#[test]
fn directories_globs_and_odd_names_on_disk() {
    directories_globs_and_odd_names(Backend::Disk);
}

#[test]
fn directories_globs_and_odd_names_on_minio() {
    directories_globs_and_odd_names(Backend::Minio);
}

#[test]
fn a_name_need_not_be_utf8() {
    let sandbox = Sandbox::new();
    sandbox.write("in/tab\there", "tab");
    std::fs::write(sandbox.path("in").join(OsStr::from_bytes(b"caf\xE9")), "latin").unwrap();
    assert_eq!(files_read(&sandbox, "in"), ["latin", "tab"]);
}

#[test]
fn small_files_share_a_map() {
    let sandbox = Sandbox::new();
    for number in 0..300 {
        sandbox.write(format!("in/{number}"), "word");
    }
    let status = sandbox.jetmill("run wordcount --input in --output out --json").succeeds().json();
    assert_eq!(sandbox.output("out").text(), "word\t300\n");
    assert!(status["maps"]["total"].as_u64().unwrap() <= 30, "{status}");
}
