//! The rules of Hadoop Streaming that no conformance case pins, and what is refused.

use std::os::unix::fs::symlink;

use crate::harness::*;

fn with_input(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/data.txt", text);
    sandbox
}

fn job(sandbox: &Sandbox, options: &str) -> Cmd {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    sandbox.jetmill("hadoop jar any.jar -input in -output out").line(options)
}

fn parts_of(sandbox: &Sandbox, options: &str) -> Vec<String> {
    job(sandbox, options).succeeds();
    sandbox.output("out").parts().iter().map(|part| String::from_utf8_lossy(part).into_owned()).collect()
}

#[test]
fn the_binary_answers_to_hadoop_and_mapred() {
    let sandbox = with_input("b\na\n");
    for name in ["hadoop", "mapred"] {
        symlink(JETMILL, sandbox.path(name)).unwrap();
    }
    let script = "./hadoop version | head -1
                  ./hadoop jar x.jar -input in -output one -mapper cat
                  ./mapred streaming -input in -output two -mapper cat
                  cat one/* two/*";
    assert_eq!(sandbox.shell(script).succeeds().stdout, "Hadoop 3.3.0\na\t\nb\t\na\t\nb\t\n");
    sandbox.shell("./hadoop jar x.jar -input in -output one -mapper cat").exits(2);
}

#[test]
fn java_classes_and_unsupported_properties_are_refused_by_name() {
    let sandbox = with_input("a\n");
    for (options, name) in [
        ("-mapper com.example.Tokenizer", "com.example.Tokenizer"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", "LongSumReducer"),
        ("-inputformat org.apache.hadoop.mapred.SequenceFileInputFormat", "SequenceFileInputFormat"),
        ("-outputformat com.example.TextOutputFormat", "com.example.TextOutputFormat"),
        ("-partitioner org.apache.hadoop.mapred.lib.TotalOrderPartitioner", "TotalOrderPartitioner"),
        ("-inputreader StreamXmlRecordReader,begin=a", "StreamXmlRecordReader"),
        ("-D mapreduce.job.inputformat.class=com.example.Pages", "com.example.Pages"),
        ("-io typedbytes", "typedbytes"),
        ("-D io.compression.codecs=org.apache.hadoop.io.compress.GzipCodec,a.OwnCodec", "class a.OwnCodec"),
        ("-D mapred.output.value.groupfn.class=com.example.ByUser", "com.example.ByUser"),
        ("-D mapred.linerecordreader.maxlength=10", "line.maxlength=10"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=a.SnappyCodec", "SnappyCodec"),
    ] {
        job(&sandbox, options).exits(2).says(name);
    }
    job(&sandbox, "-D mapreduce.task.io.sort.mb=9")
        .succeeds()
        .says("mapreduce.task.io.sort.mb has no effect");
}

#[test]
fn comparator_options_need_their_class_and_short_keys_sort_first() {
    let sandbox = with_input("a 10\nb 9\nc\n");
    let options =
        "-mapper cat -D 'map.output.key.field.separator= ' -D mapred.text.key.comparator.options=-k2,2n";
    job(&sandbox, options).succeeds().says("keycomparator.options has no effect");
    assert_eq!(sandbox.output("out").text(), "a 10\t\nb 9\t\nc\t\n");
    let class = "-D mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator";
    assert_eq!(parts_of(&sandbox, &format!("{options} {class}")), ["c\t\nb 9\t\na 10\t\n"]);
}

#[test]
fn the_field_partitioner_without_options_hashes_utf16() {
    // As Java strings these hash to 233 and 97; as signed bytes from zero, é would hash to an even number.
    let sandbox = with_input("é\na\nb\n");
    let options =
        "-mapper cat -numReduceTasks 2 -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner";
    assert_eq!(parts_of(&sandbox, options), ["b\t\n", "a\t\né\t\n"]);
}

#[test]
fn a_combiner_has_the_maps_variables_and_its_output_keeps_its_partition() {
    let sandbox = with_input("a\t1\nb\t2\n");
    sandbox.write("rename.sh", "sed \"s/^./$mapreduce_task_ismap/\"\n");
    let options = "-files rename.sh -mapper cat -combiner rename.sh -numReduceTasks 2";
    let separators = "-D stream.reduce.input.field.separator=: -D stream.reduce.output.field.separator=:";
    assert_eq!(parts_of(&sandbox, &format!("{options} {separators}")), ["true\t1\n", "true\t2\n"]);
}

#[test]
fn an_idle_reducers_exit_status_counts() {
    let sandbox = with_input("a\n");
    let failed = job(&sandbox, "-mapper cat -reducer 'grep a' -numReduceTasks 2").exits(1);
    failed.says("_r_000001_").says("Status : FAILED").says("-D stream.non.zero.exit.is.failure=false");
}

#[test]
fn map_only_parts_go_from_the_largest_file_down_and_know_their_uri() {
    let sandbox = with_input("1\n");
    sandbox.write("in/larger.txt", "1\n2\n");
    sandbox.write(
        "show.sh",
        "echo \"$map_input_file $mapred_task_partition $mapreduce_job_maps $label $EXTRA\"\n",
    );
    let options = "-file show.sh -mapper show.sh -reducer NONE -D label=p${mapreduce.task.partition} \
                   -D mapreduce.map.env=EXTRA=$LANG -D mapreduce.output.textoutputformat.separator=";
    let directory = sandbox.path("in").display().to_string();
    let expected = [(0, "larger.txt"), (1, "data.txt")]
        .map(|(index, name)| format!("file:{directory}/{name} {index} 2 p{index} C.UTF-8\t\n"));
    assert_eq!(parts_of(&sandbox, options), expected);
}

#[test]
fn what_fails_on_hadoop_for_no_good_reason_works() {
    let sandbox = with_input("b\t1\na\t2\n");
    sandbox.write("in/empty.gz", "");
    sandbox.write("in/_named", "c\t3\n");
    let options = r"-input in/_named -reducer cat -D mapred.textoutputformat.separator=\t";
    assert_eq!(parts_of(&sandbox, options), ["a\\t2\nb\\t1\nc\\t3\n"]);
}

#[test]
fn properties_come_from_a_configuration_file_too() {
    let sandbox = with_input("a\t1\n");
    let property = "<property><name>mapred.textoutputformat.separator</name><value>&lt;</value></property>";
    sandbox.write(
        "job.xml",
        format!("<?xml version=\"1.0\"?>\n<configuration>\n{property}\n</configuration>\n"),
    );
    assert_eq!(parts_of(&sandbox, "-conf job.xml -mapper cat"), ["a<1\n"]);
}

#[test]
fn a_script_that_cannot_start_has_its_cause_named() {
    let sandbox = with_input("a\n");
    sandbox.write("map.sh", "#!/bin/sh\r\ncat\r\n");
    job(&sandbox, "-mapper map.sh").exits(1).says("was not shipped with the job: add -files map.sh");
    job(&sandbox, "-mapper map.sh -file map.sh").exits(1).says("(CRLF) line endings");
}

#[test]
fn options_are_read_as_hadoop_reads_them() {
    let sandbox = with_input("a=1\n");
    let library = "org.apache.hadoop.mapred";
    for (options, part) in [
        (r#"-mapper '"tr a b"'"#.to_owned(), "b=1\t\n"),
        ("-mapper cat -combiner NONE".to_owned(), "a=1\t\n"),
        ("-mapper 'printenv X' -cmdenv X=${mapred.task.partition}${a.b} -D 'a.b=x y'".to_owned(), "0x\t\n"),
        (format!("-mapper cat -D mapred.input.format.class={library}.lib.NLineInputFormat"), "a=1\t\n"),
        (
            format!("-mapper cat -D mapred.output.value.groupfn.class={library}.lib.KeyFieldBasedComparator"),
            "a=1\t\n",
        ),
    ] {
        assert_eq!(parts_of(&sandbox, &options), [part], "{options}");
    }
}

#[test]
fn two_stars_match_one_name() {
    let sandbox = with_input("top\n");
    sandbox.write("more/a/x.txt", "one down\n");
    sandbox.write("more/a/b/x.txt", "two down\n");
    assert_eq!(parts_of(&sandbox, "-input more/**/x.txt -mapper cat"), ["one down\t\ntop\t\n"]);
}

#[test]
fn aggregate_functions_have_any_case() {
    let sandbox = with_input("longvaluesum:a\t1\nlongvaluesum:a\t2\nLONGVALUEMAX:B\t7\n");
    assert_eq!(parts_of(&sandbox, "-mapper cat -reducer aggregate"), ["B\t7\na\t3\n"]);
}

#[test]
fn the_first_split_of_lines_counts_as_a_byte_shorter() {
    let sandbox = with_input("aa\nbb\nc\ndd\n");
    let options = "-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -mapper cat -reducer NONE";
    assert_eq!(parts_of(&sandbox, options), ["3\tbb\n", "8\tdd\n", "0\taa\n", "6\tc\n"]);
}

#[test]
fn a_task_sized_for_a_cluster_runs_on_one_machine() {
    let sandbox = with_input("a\n");
    let options = "-mapper cat -D mapreduce.map.cpu.vcores=2000 -D mapreduce.reduce.memory.mb=100000000";
    job(&sandbox, options).succeeds().says("gets what there is");
    assert_eq!(sandbox.output("out").text(), "a\t\n");
}

#[test]
fn remedies_name_hadoops_options() {
    let sandbox = with_input("a\n");
    job(&sandbox, "-mapper 'cat | sort'").exits(1).says("no shell ran it, so `|` was an argument");
    let small = "-D mapreduce.map.memory.mb=32 -mapper 'head -c 40000000 /dev/zero'";
    job(&sandbox, small).exits(1).says("raise mapreduce.map.memory.mb");
    job(&sandbox, "-mapper cat").succeeds();
    sandbox.jetmill("hadoop jar any.jar -input in -output out").exits(2).says("hadoop fs -rm -r");
    sandbox.write("in/deeper/a", "a\n");
    job(&sandbox, "-mapper cat").exits(2).says("input.dir.recursive=true");
}

#[test]
fn a_hang_up_cancels_the_job() {
    let cluster = Cluster::start(Backend::Disk, 1);
    cluster.write("in/a", "a\n");
    let gate = Gate::new(&cluster);
    let mut client = job(&cluster, &format!("-mapper {}", gate.command())).spawn();
    let line = client.wait_for_log("jetmill knows this job as");
    gate.wait_until_reached();
    client.signal(Signal::HUP);
    client.wait().exited(1).says("KILLED");
    assert_eq!(cluster.status(line.split_whitespace().last().unwrap())["state"], "cancelled");
}
