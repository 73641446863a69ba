//! Compressed parts, named outputs and `_SUCCESS`.

use serde_json::{Value, json};

use super::copy;
use crate::harness::*;

#[test]
fn compressed_parts_open_with_the_usual_tools_and_with_jetmill() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a b\n");
    for (tool, extension) in [("gzip", "gz"), ("bzip2", "bz2"), ("zstd", "zst"), ("xz", "xz")] {
        let flags = "--output-format jsonl --output-columns word,count --reducers 1";
        sandbox
            .jetmill(format!("run wordcount --input in --output {tool} --compress {tool} {flags}"))
            .succeeds();
        let expected = "{\"word\":\"a\",\"count\":1}\n{\"word\":\"b\",\"count\":2}\n";
        let unpacked = sandbox.shell(format!("{tool} -dc {tool}/part-00000.jsonl.{extension}")).succeeds();
        assert_eq!(unpacked.stdout, expected);
    }
    copy(&sandbox, "--input gzip --input bzip2 --input zstd --input xz --input-format jsonl --output all")
        .succeeds();
    assert_eq!(sandbox.output("all").sorted_lines().len(), 8);
}

#[test]
fn named_outputs_are_listed_in_success_and_replaced_whole() {
    for backend in [Backend::Disk, Backend::Minio] {
        let sandbox = Sandbox::on(backend);
        let out = sandbox.url("out");
        sandbox.write("in", "by-day/2026-01-01\ta\nerrors\tno date\n\tplain\nby-day/2026-01-01\tb\n");
        copy(&sandbox, format!("--route-output --input in --output {out}")).succeeds();
        let output = sandbox.output(&out);
        assert_eq!(output.file("by-day/2026-01-01/part-00000"), "a\nb\n");
        let parts = json!([
            {"name": "by-day/2026-01-01/part-00000", "size": 4, "records": 2},
            {"name": "errors/part-00000", "size": 8, "records": 1},
            {"name": "part-00000", "size": 6, "records": 1},
        ]);
        assert_eq!(serde_json::from_str::<Value>(&output.file("_SUCCESS")).unwrap()["parts"], parts);

        sandbox.write("in", "other\tc\n");
        copy(&sandbox, format!("--route-output --no-empty-parts --input in --output {out}")).succeeds();
        assert_eq!(sandbox.output(&out).names(), ["_SUCCESS", "other/part-00000"]);
        sandbox.assert_no_leftovers(&out);
    }
}

#[test]
fn a_named_output_that_got_no_records_is_empty_input_for_the_next_step() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "good\ta\nerror\tb\n");
    let steps =
        "[steps.route]\nmap = 'cat'\nroute-output = true\n[steps.read]\nfrom = 'route/errors'\nmap = 'cat'";
    sandbox.write("job.toml", steps);
    sandbox.jetmill("run job.toml --input in --output out").succeeds().says(
        "step `read` reads the named output `errors`, which got no records. \
         The nearest name that got any is `error`",
    );
    assert_eq!(sandbox.output("out").text(), "");
}

#[test]
fn a_name_from_the_data_cannot_leave_the_output_directory() {
    let sandbox = Sandbox::new();
    for name in ["../outside".to_owned(), sandbox.url("outside")] {
        sandbox.write("in", format!("{name}\tx\n"));
        copy(&sandbox, "--route-output --input in --output out").exits(1).says("cannot name an output");
        assert!(!sandbox.path("outside").exists() && !sandbox.path("out/_SUCCESS").exists());
    }
}

#[test]
fn a_thousand_compressed_outputs_fit_in_a_small_task() {
    let sandbox = Sandbox::new();
    let lines: String = (0..20_000).map(|number| format!("{}\t{number:500}\n", number % 1_000)).collect();
    sandbox.write("in", lines);
    let flags =
        "--route-output --compress zstd --task-memory 64MiB --split-size 1GiB --input in --output out";
    assert_eq!(copy(&sandbox, flags).succeeds().json()["maps"]["attempts"], 1);
    let expected: String = (0..20).map(|round| format!("{:500}\n", round * 1_000 + 999)).collect();
    assert_eq!(sandbox.shell("zstd -dc out/999/part-00000.zst").succeeds().stdout, expected);
}

#[test]
fn escaped_formulas_are_announced_and_come_back() {
    let sandbox = Sandbox::new();
    let rows = "{\"text\":\"=SUM(A1)\"}\n{\"text\":\"'=quoted\"}\n{\"text\":\"-5\"}\n";
    sandbox.write("in", rows);
    copy(&sandbox, "--input in --output sheet --output-format csv").succeeds().says("--csv-keep-formulas");
    assert_eq!(sandbox.output("sheet").text(), "text\n'=SUM(A1)\n''=quoted\n-5\n");
    copy(&sandbox, "--input sheet --input-format csv --csv-unescape-formulas --output back").succeeds();
    assert_eq!(sandbox.output("back").text(), rows);
}

#[test]
fn a_step_reads_an_earlier_one_in_the_format_that_it_wrote() {
    let sandbox = Sandbox::new();
    let rows = "{\"a\":\"=1+1\",\"b\":\"x;\\ny\"}\n";
    sandbox.write("in", rows);
    let steps = "[steps.sheet]\nmap = 'cat'\noutput-format = 'csv'\ncsv-output-delimiter = ';'
                 [steps.table]\nfrom = 'sheet'\nmap = 'cat'\noutput-format = 'parquet'
                 [steps.last]\nfrom = 'table'\nmap = 'cat'";
    sandbox.write("job.toml", steps);
    sandbox.jetmill("run job.toml --input in --output out").succeeds();
    assert_eq!(sandbox.output("out").text(), rows);
}

#[test]
fn a_named_output_of_a_step_that_routes_nothing_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "errors\ta\n");
    for (program, reason) in
        [("map = 'cat'", "give it `route-output = true`"), ("job = 'sort'", "a built-in job")]
    {
        sandbox.write("job.toml", format!("[steps.a]\n{program}\n[steps.b]\nfrom = 'a/errors'\nmap = 'cat'"));
        let refused = sandbox.jetmill("run job.toml --input in --output out").exits(2);
        refused.says(format!("line 4: step `a` has no named output `errors`: {reason}"));
    }
}

#[test]
fn empty_lines_are_records_only_among_lines_of_text() {
    let sandbox = Sandbox::new();
    for (printed, expected) in
        [("{\"a\":1}\n\n\n{\"a\":2}\n\n", "a\n1\n2\n"), ("x\n\ny\n", "key\nx\n\"\"\ny\n")]
    {
        sandbox.write("in", printed);
        copy(&sandbox, "--input in --output out --output-format csv").succeeds();
        assert_eq!(sandbox.output("out").text(), expected);
    }
}
