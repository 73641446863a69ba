//! 40 MB of real text, not all of it UTF-8, gives the counts that coreutils gives.

use std::sync::LazyLock;

use crate::harness::*;

const DICTIONARY: &str = "/usr/share/dictd/gcide.dict.dz";

struct Reference {
    text: Vec<u8>,
    counts: Vec<u8>,
}

static REFERENCE: LazyLock<Reference> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let script = format!(
        r"gzip -dc < {DICTIONARY} > text
        tr -s '[:space:]' '\n' < text | sed '/^$/d' | sort | uniq -c | sed -E 's/^ *([0-9]+) (.*)/\2\t\1/' | sort"
    );
    let counts = sandbox.shell(script).env("LC_ALL", "C").succeeds().stdout_bytes;
    let text = sandbox.read("text");
    assert!(text.len() > 39_000_000 && str::from_utf8(&text).is_err());
    Reference { text, counts }
});

fn count_with(sandbox: &Sandbox, verb: &str) {
    let (input, output) = (sandbox.url("gcide.txt"), sandbox.url("counts"));
    sandbox.write(&input, &REFERENCE.text);
    let job =
        format!("{verb} wordcount --input {input} --output {output} --split-size 6MiB --reducers 3 --json");
    let status = sandbox.jetmill(job).succeeds().json();
    assert_eq!(status["maps"]["done"], 7);

    let counts = sandbox.output(&output).bytes();
    let mut lines: Vec<_> = counts.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    assert!(lines.concat() == REFERENCE.counts, "the counts differ from those of coreutils");
    sandbox.assert_no_leftovers(&output);
}

#[test]
fn embedded_on_disk() {
    count_with(&Sandbox::new(), "run");
}

#[test]
fn embedded_on_minio() {
    count_with(&Sandbox::on(Backend::Minio), "run");
}

#[test]
fn two_workers_on_disk() {
    count_with(&Cluster::start(Backend::Disk, 2), "submit");
}

#[test]
fn two_workers_on_minio() {
    count_with(&Cluster::start(Backend::Minio, 2), "submit");
}
