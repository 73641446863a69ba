//! What a command job offers: stages, combiners, native reducers, files, variables and reports.

use super::{output_of, run, with_input};
use crate::harness::*;

const WORDS: &str = "#!/bin/sh\nexec awk '{ for (i = 1; i <= NF; i++) print $i \"\\t1\" }'\n";

/// Prints in no particular order, which a combiner may.
const ADD: &str = "#!/bin/sh\necho reporter:counter:add,starts,1 >&2\n\
                   exec awk '{ sum[$1] += $2 } END { for (word in sum) print word \"\\t\" sum[word] }'\n";

#[test]
fn a_word_count_is_the_same_embedded_and_on_a_cluster() {
    let text = random_text(1, 200_000);
    let job = "--map words --reduce ./add --file words --file add --reducers 3 --split-size 50000";
    let count = |sandbox: &Sandbox, command: &str| {
        let (input, output) = (sandbox.url("in"), sandbox.url("out"));
        sandbox.write(format!("{input}/text"), &text);
        sandbox.write("words", WORDS);
        sandbox.write("add", ADD);
        sandbox.jetmill(format!("{command} {job} --input {input} --output {output}")).succeeds();
        sandbox.output(output)
    };
    let embedded = count(&Sandbox::new(), "run");
    assert_eq!(embedded.sorted_lines(), word_counts(&text));
    assert_eq!(count(&Cluster::start(Backend::Minio, 1), "submit"), embedded);
}

#[test]
fn each_input_goes_through_its_own_mapper_even_in_a_shared_split() {
    let sandbox = Sandbox::new();
    for name in ["left/1", "left/2", "right/1", "plain/1"] {
        sandbox.write(name, format!("k\t{name}\n"));
    }
    let inputs = "{ path = 'left', map = 'tr l L' }, { path = 'right', map = 'tr r R' }, { path = 'plain' }";
    for (step, last) in [("", "plain"), ("map = 'tr p P'", "Plain"), ("across-files = true", "plain")] {
        sandbox.write("job.toml", format!("[steps.join]\ninput = [{inputs}]\nreduce = 'cat'\n{step}\n"));
        sandbox.jetmill("run job.toml --output out --overwrite").succeeds();
        assert_eq!(sandbox.output("out").text(), format!("k\tLeft/1\nk\tLeft/2\nk\tRight/1\nk\t{last}/1\n"));
    }
}

#[test]
fn lines_pass_unchanged_and_only_a_reduce_sorts_them() {
    let lines = b"b\t2\nno tab\n\nb\t1\tmore\na\t\n\xff\0\n";
    let sandbox = with_input(lines);
    run(&sandbox, "--map cat").succeeds();
    assert_eq!(sandbox.output("out").bytes(), lines);
    for flags in ["--map cat --reducers 1", "--reduce cat"] {
        run(&sandbox, flags).succeeds();
        assert_eq!(sandbox.output("out").bytes(), b"\na\t\nb\t2\nb\t1\tmore\nno tab\n\xff\0\n");
    }
    run(&sandbox, "--map cat --combine cat").exits(2).says("map-only");
}

#[test]
fn a_combiner_starts_once_for_each_bufferful_whatever_the_partitions() {
    let text = random_text(2, 1_500_000);
    let sandbox = with_input(&text);
    sandbox.write("words", WORDS);
    sandbox.write("add", ADD);
    let job = "--map words --combine add --reduce sum --file words --file add --reducers 20 --json";
    for (memory, starts) in [("512MiB", 1..=1), ("32MiB", 2..=4)] {
        let status = run(&sandbox, job).args(["--task-memory", memory]).succeeds().json();
        assert_eq!(sandbox.output("out").sorted_lines(), word_counts(&text));
        assert!(starts.contains(&status["counters"]["add"]["starts"].as_i64().unwrap()), "{status}");
        let count = |name: &str| status["counters"]["jetmill"][name].as_i64().unwrap();
        assert_eq!(count("combine_input_records"), count("map_output_records"));
        assert!(count("reduce_input_records") < count("map_output_records") / 3);
    }
}

#[test]
fn native_reducers_need_no_process() {
    let sandbox = with_input("b\t10\na\t0.10\nb\t9\na\t0.2\nb\t10\nb\t-1.5\n");
    for (reducer, expected) in [
        ("sum", "a\t0.30\nb\t27.5\n"),
        ("count", "a\t2\nb\t4\n"),
        ("min", "a\t0.10\nb\t-1.5\n"),
        ("max", "a\t0.2\nb\t10\n"),
        ("distinct", "a\t0.10\na\t0.2\nb\t-1.5\nb\t10\nb\t9\n"),
    ] {
        for splits in ["1MiB", "12"] {
            assert_eq!(output_of(&sandbox, &format!("--reduce {reducer} --split-size {splits}")), expected);
        }
    }
    assert_eq!(output_of(&sandbox, "--map 'cut -f1' --reduce count"), "a\t2\nb\t4\n");
    assert_eq!(output_of(&sandbox, "--combine uniq --reduce count"), "a\t2\nb\t4\n");
    assert_eq!(output_of(&sandbox, "--map 'sed G' --reduce sum"), "a\t0.30\nb\t27.5\n");
    run(&sandbox, "--map 'tr 9 x' --reduce sum").exits(1).says("the key `b` has the value `x`");
    sandbox.write("sum", "cat");
    run(&sandbox, "--reduce sum --file sum").exits(2).says("write ./sum");
}

#[test]
fn a_packed_split_starts_the_mapper_for_each_file_unless_told_not_to() {
    let sandbox = with_input("1\n2\n");
    sandbox.write("in/empty.txt", "");
    sandbox.write("in/é 1.txt", "3\n");
    let map = r#"--map 'echo "${JETMILL_INPUT_FILE##*/}:${map_input_file##*/}:$(wc -l)"' --json"#;
    assert_eq!(run(&sandbox, map).succeeds().json()["maps"]["total"], 1);
    assert_eq!(
        sandbox.output("out").text(),
        "data.txt:data.txt:2\nempty.txt:empty.txt:0\né 1.txt:é 1.txt:1\n"
    );
    assert_eq!(output_of(&sandbox, &format!("{map} --across-files")), "::3\n");
}

#[test]
fn commands_get_files_archives_and_variables() {
    let sandbox = with_input("x\n");
    sandbox.write("code/helper.py", "WORD = 'imported'\n");
    sandbox.write("code/map.py", "import helper\nprint(helper.WORD)\n");
    sandbox.write("data/list", "unpacked\n");
    sandbox.shell("tar czf data.tgz -C data list").succeeds();
    let map = r#"python3 map.py; cat lists/list; echo "$COLOR $JETMILL_PARAM_MIN_SIZE $JETMILL_TASK_INDEX""#;
    let flags = "--file code/map.py --file code/helper.py --archive data.tgz#lists --env 'COLOR=dark red'";
    run(&sandbox, flags).line("--param min-size=3 --map").arg(map).succeeds();
    assert_eq!(sandbox.output("out").text(), "imported\nunpacked\ndark red 3 0\n");
}

#[test]
fn counters_and_status_are_read_from_stderr() {
    let sandbox = with_input("a\nb\nc\n");
    let map = "while read -r _; do echo reporter:counter:Lines,Seen,2; done >&2; \
               echo reporter:counter:broken >&2; echo reporter:status:half way >&2; printf last >&2";
    let status = run(&sandbox, "--split-size 2 --json --map").arg(map).succeeds().json();
    assert_eq!(status["counters"]["Lines"]["Seen"], 6);
    let logs = sandbox.jetmill("logs").arg(status["id"].as_str().unwrap()).succeeds();
    assert!(!logs.stdout.contains("Seen") && !logs.stdout.contains("half way"), "{logs}");
    logs.prints("reporter:counter:broken\nlast");
}

#[test]
fn the_first_field_can_name_an_output() {
    let sandbox = with_input("errors\tbad\nby-day/01\ta\t1\n\tplain\nerrors\tworse\n");
    run(&sandbox, "--map cat --route-output").succeeds();
    let output = sandbox.output("out");
    assert_eq!(output.file("errors/part-00000"), "bad\nworse\n");
    assert_eq!(output.file("by-day/01/part-00000"), "a\t1\n");
    assert_eq!(output.file("part-00000"), "plain\n");
    run(&sandbox, "--map 'echo nameless' --route-output").exits(1).says("`nameless` has none");
}

#[test]
fn a_reducer_with_no_input_is_heard() {
    assert_eq!(output_of(&with_input(""), "--map cat --reduce 'wc -l'"), "0\n");
}
