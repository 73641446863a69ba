//! `--sample`.

use serde_json::json;

use super::*;

fn with_input() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("map.awk", MAPPER);
    sandbox.write("in/1.txt", "b a\n");
    sandbox.write("in/2.txt", "b\nBAD PANIC\n");
    sandbox
}

#[test]
fn it_prints_what_the_first_records_become_and_writes_nothing() {
    let sandbox = with_input();
    let before = sandbox.files("..");
    for job in
        [format!("run {COMMANDS} --combine sum --reducers 9"), format!("submit {} --output out", fragile())]
    {
        let printed = sandbox.jetmill(format!("{job} --input in --sample 2 --cache")).succeeds().stdout;
        let expected =
            "== map output ==\nb\t1\na\t1\nb\t1\n\n== reduce output ==\na\t1\nb\t2\n\n== counters ==\n";
        assert!(printed.starts_with(expected) && printed.ends_with("lines\t2\n"), "{printed}");
    }
    assert_eq!(sandbox.files(".."), before);
}

#[test]
fn it_follows_a_pipeline_and_leaves_its_outputs_alone() {
    let sandbox = with_input();
    sandbox.write("kept/part-00000", "from an earlier job\n");
    let steps = "[steps.count]\njob = 'wordcount'\noutput = 'kept'\ncompress = 'gzip'\n\
                 [steps.upper]\nfrom = 'count'\nmap = 'tr a-z A-Z'\n";
    sandbox.write("job.toml", steps);
    let sample = sandbox.jetmill("run job.toml --input in --sample 1 --json").succeeds().json();
    let [count, upper] = [0, 1].map(|step| &sample["steps"][step]);
    assert_eq!(
        [&count["reduce"], &upper["map"], &upper["reduce"]],
        [&json!(["a\t1", "b\t1"]), &json!(["A\t1", "B\t1"]), &json!(null)]
    );
    assert_eq!(sandbox.read_text("kept/part-00000"), "from an earlier job\n");
}

#[test]
fn it_names_the_record_that_fails_it() {
    let sandbox = with_input();
    let job = format!("run {COMMANDS} --input in --sample 100");
    sandbox.jetmill(&job).exits(1).prints("2.txt, line 2").prints("Record: BAD PANIC").prints("choked");
    sandbox
        .jetmill(format!("{job} --skip-bad-records 1"))
        .succeeds()
        .prints("b\t2")
        .prints("== bad records ==");
    sandbox.jetmill("run wordcount --input missing --sample 1").exits(2).says("missing");
}
