//! `jetmill debug`.

use serde_json::json;

use super::*;

#[track_caller]
fn failed(sandbox: &Sandbox, job: impl AsRef<str>) -> String {
    let status = sandbox.jetmill(format!("{} --max-attempts 1 --json", job.as_ref())).exits(1).json();
    status["id"].as_str().unwrap().to_owned()
}

/// Also checks that the command which it offers fails, saying `complaint`.
#[track_caller]
fn diagnosis(sandbox: &Sandbox, job: &str, complaint: &str) -> Value {
    let found = sandbox.jetmill(format!("debug {job} --json")).succeeds().json();
    sandbox.shell(found["command"].as_str().unwrap()).env_remove("JETMILL_NATS").exits(1).says(complaint);
    found
}

#[test]
fn it_finds_the_record_that_breaks_a_command() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("JETMILL_STORE", sandbox.path("it's a $store"));
    let text = lines_with(9_000, &[(7_123, "it's \x1b[2J BAD"), (8_000, "BAD")]);
    let offset = text.find("it's").unwrap();
    sandbox.write("in/a.txt", text);
    sandbox.write("map.awk", MAPPER);
    let job = failed(&sandbox, format!("run {COMMANDS} --input in --output out --split-size 40000"));
    sandbox.write("map.awk", "the job keeps the code that it ran");

    let found = diagnosis(&sandbox, &job, "choked");
    let (file, text) = (sandbox.path("in/a.txt"), "it's \x1b[2J BAD");
    assert_eq!(
        found["record"],
        json!({"file": file, "line": 7_123, "number": null, "offset": offset, "text": text})
    );
    assert_eq!((&found["verdict"], &found["fails_alone"]), (&json!("record"), &json!(true)));

    let report = sandbox.jetmill(format!("debug {}", &job[..6])).succeeds();
    report.prints(format!("a.txt, line 7123, byte {offset}")).prints(r"it's \u{1b}[2J BAD").prints("--only");
    sandbox.jetmill(format!("debug {job} --only 1-5")).succeeds().prints("passed");
    sandbox.jetmill(format!("debug {job} --only 99999")).exits(2).says("has no record 99999");
    assert_eq!(sandbox.files("out"), [""; 0]);
}

#[test]
fn it_finds_the_record_or_key_of_a_rust_job_that_ran_on_a_cluster() {
    let cluster = Cluster::start(Backend::Minio, 1);
    cluster.write("in/a.txt", lines_with(900, &[(777, "now ABORT")]));
    let job = failed(&cluster, format!("submit {} --input in --output out", fragile()));
    let found = diagnosis(&cluster, &job, "SIGABRT");
    let record = &found["record"];
    assert_eq!(
        [&record["file"], &record["line"], &record["text"]],
        [&json!(cluster.path("in/a.txt")), &json!(777), &json!("now ABORT")]
    );

    cluster.write("in/a.txt", lines_with(900, &[(5, "A UNLUCKY UNLUCKY")]));
    let job = failed(&cluster, format!("submit {} --input in --output out --reducers 2", fragile()));
    let found = diagnosis(&cluster, &job, "unlucky");
    assert_eq!(found["key"], json!({"text": "UNLUCKY", "records": 1, "first_records": ["UNLUCKY\t2"]}));
}

#[test]
fn it_finds_the_key_that_breaks_a_reduce_command_in_a_later_step() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.txt", lines_with(500, &[]));
    let steps = "[steps.first]\njob = 'wordcount'\n[steps.second]\nfrom = 'first'\nmap = 'cat'\n\
                 reduce = \"awk '/^w33/ { exit 4 }'\"\n";
    sandbox.write("job.toml", steps);
    let job = failed(&sandbox, "run job.toml --input in --output out");
    let found = diagnosis(&sandbox, &job, "status 4");
    assert_eq!(
        (&found["task"], &found["key"]["first_records"]),
        (&json!("s1-reduce-00000"), &json!(["w33\t10"]))
    );
}

#[test]
fn a_record_that_fails_only_after_others_is_reproduced_with_them() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.txt", lines_with(300, &[(10, "twice"), (200, "twice")]));
    let job = failed(&sandbox, "run --input in --output out --map \"awk '/twice/ && seen++ { exit 5 }'\"");
    let found = diagnosis(&sandbox, &job, "status 5");
    assert_eq!((&found["record"]["line"], &found["fails_alone"]), (&json!(200), &json!(false)));
}

#[test]
fn it_says_when_no_record_is_to_blame() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.txt", lines_with(300, &[]));
    let job = failed(&sandbox, "run --input in --output out --map 'cat; exit 6'");
    assert_eq!(diagnosis(&sandbox, &job, "status 6")["verdict"], "no_record");
    sandbox.jetmill(format!("debug {job}")).succeeds().prints("does not depend on any record");

    let job = failed(
        &sandbox,
        format!("run --input in --output out --map 'cat {}'", sandbox.path("late").display()),
    );
    sandbox.write("late", "here now\n");
    sandbox.jetmill(format!("debug {job}")).succeeds().prints("does not repeat");
    sandbox.jetmill(format!("resume {job}")).succeeds();
    sandbox.jetmill(format!("debug {job}")).exits(2).says("nothing to debug");
    sandbox.jetmill("debug 0123456789ab").exits(2).says("is not in the store");
}
