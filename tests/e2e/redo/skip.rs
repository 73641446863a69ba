//! `--skip-bad-records`.

use serde_json::json;

use super::*;

/// The file's name, the line and the text of each record that was set aside.
fn set_aside(output: &Output) -> Vec<(String, u64, String)> {
    let files =
        output.files.keys().filter(|name| name.starts_with("_bad-records/")).map(|name| output.file(name));
    let parse = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let name = record["file"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        (name, record["line"].as_u64().unwrap(), record["text"].as_str().unwrap().to_owned())
    };
    files.collect::<String>().lines().map(parse).collect()
}

fn expected(name: &str, bad: &[(usize, &str)]) -> Vec<(String, u64, String)> {
    bad.iter().map(|&(line, text)| (name.to_owned(), line as u64, text.to_owned())).collect()
}

/// Checks the job on input with these bad lines against the same job on input without them.
#[track_caller]
fn skips_exactly(sandbox: &Sandbox, job: &str, bad: &[(usize, &str)], place: impl Fn(&str) -> String) {
    let text = lines_with(600, bad);
    let good = text.lines().filter(|line| !bad.iter().any(|(_, text)| text == line));
    sandbox.write("map.awk", MAPPER);
    sandbox.write(place("clean/a.txt"), good.flat_map(|line| [line, "\n"]).collect::<String>());
    sandbox.write(place("in/a.txt"), text);
    let run = |input, output, flags: &str| {
        let (input, output) = (place(input), place(output));
        let job =
            format!("{job} --input {input} --output {output} --overwrite --max-attempts 1 --json {flags}");
        (sandbox.jetmill(job).succeeds().json()["counters"].take(), sandbox.output(output))
    };
    let (mut clean_counters, clean) = run("clean", "expected", "");
    let (mut counters, output) = run("in", "out", &format!("--skip-bad-records {}", bad.len()));
    assert_eq!(output.sorted_lines(), clean.sorted_lines());
    assert_eq!(set_aside(&output), expected("a.txt", bad));
    assert!(!output.file("_SUCCESS").contains("_bad-records"));

    let (engine, clean_engine) = (counters["jetmill"].take(), clean_counters["jetmill"].take());
    assert_eq!((counters, &engine["bad_records"]), (clean_counters, &json!(bad.len())));
    for counter in ["map_input_records", "map_output_records", "output_records"] {
        assert_eq!(engine[counter], clean_engine[counter]);
    }
    assert_eq!(run("clean", "out", "").1, clean, "overwriting leaves no bad records of an earlier job");
}

const BAD: [(usize, &str); 4] = [(1, "x BAD"), (300, "é \"q\" BAD"), (301, "BAD"), (600, "z BAD")];
const CRASHES: [(usize, &str); 4] = [(1, "x ABORT"), (2, "x ERROR"), (300, "x PANIC"), (600, "x EXIT")];

#[test]
fn a_command_gets_every_other_record_once() {
    for job in [COMMANDS, "--map 'awk -f map.awk' --file map.awk"] {
        skips_exactly(&Sandbox::new(), &format!("run {job} --split-size 1500"), &BAD, str::to_owned);
    }
}

#[test]
fn a_rust_mapper_may_take_its_process_down() {
    skips_exactly(&Sandbox::new(), &format!("run {}", fragile()), &CRASHES, str::to_owned);
}

#[test]
fn records_are_set_aside_on_a_cluster() {
    let cluster = Cluster::start(Backend::Minio, 2);
    let map_only = "submit --map 'awk -f map.awk' --file map.awk";
    skips_exactly(&cluster, map_only, &BAD[1..3], |place| cluster.url(place));
    skips_exactly(&cluster, &format!("submit {} --reducers 2", fragile()), &CRASHES[..1], str::to_owned);
    assert_eq!(cluster.minio().open_uploads(), 0);
}

#[test]
fn the_sampling_of_ranges_skips_them_too() {
    let job = format!("run {COMMANDS} --reducers 2 --total-order");
    skips_exactly(&Sandbox::new(), &job, &BAD[2..3], str::to_owned);
}

#[test]
fn one_more_than_the_limit_fails_the_job() {
    let sandbox = Sandbox::new();
    sandbox.write("map.awk", MAPPER);
    ["a", "b", "c"].iter().for_each(|name| sandbox.write(format!("in/{name}"), "fine\nBAD\n"));
    let job = format!("run {COMMANDS} --input in --output out --json --cache");
    sandbox
        .jetmill(format!("{job} --skip-bad-records 2"))
        .exits(1)
        .says("--skip-bad-records 2")
        .says("in/c, line 2");

    let spread =
        sandbox.jetmill(format!("{job} --skip-bad-records 2 --no-packing")).exits(1).says("3 records");
    sandbox.jetmill(format!("resume {}", spread.json()["id"].as_str().unwrap())).exits(1).says("3 records");
    assert!(sandbox.files("out").iter().all(|name| name.starts_with("_jetmill/")));

    sandbox.jetmill(format!("{job} --no-packing")).exits(1);
    let status = sandbox.jetmill(format!("{job} --skip-bad-records 3 --no-packing")).succeeds().json();
    assert_eq!(ran_and_reused(&status, "maps"), (0, 3));
    assert_eq!(set_aside(&sandbox.output("out")), ["a", "b", "c"].map(|name| (name.into(), 2, "BAD".into())));
}

#[test]
fn a_failure_that_no_record_causes_is_not_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "one\ntwo\nthree\n");
    sandbox.write("cut.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b");
    let job = "run --output out --skip-bad-records 100 --max-attempts 1";
    sandbox.jetmill(format!("{job} --input in --map 'cat; exit 7'")).exits(1).says("status 7");
    sandbox.jetmill(format!("{job} --input cut.gz --map cat")).exits(1).says("--skip-corrupt-files");
}

#[test]
fn records_that_hang_or_cannot_be_read_are_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("hang.txt", "a\nhang\n");
    let map = "'while read l; do [ $l = hang ] && sleep 600; echo $l; done'";
    sandbox
        .jetmill(format!(
            "run --map {map} --input hang.txt --output hung --skip-bad-records 1 --task-timeout 2s"
        ))
        .succeeds();
    assert_eq!(set_aside(&sandbox.output("hung")), expected("hang.txt", &[(2, "hang")]));

    sandbox.write("rows.csv", "x,y\n1,2\n3,4,5\n6,7\n");
    sandbox
        .jetmill("run --map cat --input rows.csv --input-format csv --output rows --skip-bad-records 1")
        .succeeds();
    assert_eq!(
        (sandbox.output("rows").sorted_lines().len(), set_aside(&sandbox.output("rows"))[0].1),
        (2, 3)
    );

    sandbox.write("bytes.txt", b"a\nb\xff\n");
    sandbox
        .jetmill(format!("run {} --input bytes.txt --output bytes --skip-bad-records 1", fragile()))
        .succeeds();
    assert!(sandbox.output("bytes").file("_bad-records/part-0-00000").contains(r#""base64":"Yv8=""#));
}

#[test]
fn a_pipeline_keeps_the_bad_records_of_its_inner_steps() {
    let sandbox = Sandbox::new();
    sandbox.write("map.awk", MAPPER);
    sandbox.write("in/a", "a\nBAD\n");
    let steps = "[steps.first]\nmap = 'awk -f map.awk'\nfile = 'map.awk'\n\
                 [steps.left]\nfrom = 'first'\nmap = 'cat'\n[steps.right]\nfrom = 'first'\nmap = 'cat'\n\
                 [steps.last]\nfrom = ['left', 'right']\nmap = 'cat'\nreduce = 'sum'\n";
    sandbox.write("job.toml", steps);
    sandbox.jetmill("run job.toml --input in --output out --skip-bad-records 1").succeeds();
    let output = sandbox.output("out");
    assert_eq!((output.text().as_str(), set_aside(&output)), ("a\t2\n", expected("a", &[(2, "BAD")])));
}

#[test]
fn bad_records_pass_through_merges() {
    let sandbox = Sandbox::new();
    for file in 0..200 {
        let row = if file % 99 == 0 { "short\n" } else { "" };
        sandbox.write(format!("in/{file:03}"), format!("x,y\n{file},0\n{row}"));
    }
    let job = "run --reduce count --input in --input-format csv --no-packing --reducers 100 --output out";
    let status = sandbox.jetmill(format!("{job} --skip-bad-records 3 --json")).succeeds().json();
    assert!(status["steps"][0]["merges"]["done"].as_u64().unwrap() > 0);
    let output = sandbox.output("out");
    let places: Vec<_> =
        set_aside(&output).into_iter().map(|(name, line, _)| format!("{name}:{line}")).collect();
    assert_eq!((output.sorted_lines().len(), places.join(" ")), (200, "000:3 099:3 198:3".into()));
}
