//! Jobs of several steps, from a `job.toml`.

use std::fs;

use crate::cli::{gated_mapper, wait_at_the_gate};
use crate::harness::*;

/// The manual's own examples, so that they stay true.
pub fn documented(index: usize) -> String {
    let manual = fs::read_to_string(repository("docs/reference/pipelines.md")).unwrap();
    manual.split("```toml\n").nth(index + 1).unwrap().split_once("```").unwrap().0.to_owned()
}

#[test]
fn steps_chain_and_leave_only_the_output() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "c b c\na c b\n");
    sandbox.write("job.toml", documented(0));
    let status = sandbox.jetmill("run job.toml --input in --output out --json").succeeds().json();
    assert_eq!(sandbox.output("out").text(), "c\nb\na\n");
    assert_eq!([&status["name"], &status["steps"][0]["name"]], ["top-words", "count"]);
    assert_eq!(status["maps"]["done"], 2);
    sandbox.assert_no_leftovers("out");
}

#[test]
fn inputs_with_a_mapper_each_give_a_join() {
    let sandbox = Sandbox::new();
    sandbox.write("people", "1\tAda\n2\tBo\n");
    sandbox.write("shop/a.csv", "user,item\n2,tea\n1,\"jam, red\"\n");
    sandbox.write("job/job.toml", format!("\u{feff}{}", documented(1).replace('\n', "\r\n")));
    sandbox.write("job/clean_users.py", "import sys\nsys.stdout.writelines(sys.stdin)\n");
    let tag = "import json, sys\nfor row in map(json.loads, sys.stdin): print(row['user'], row['item'], sep='\\t')\n";
    sandbox.write("job/tag_orders.py", tag);
    let join = "import sys\nfor line in sys.stdin:\n  value = line.rstrip().split('\\t')[1]\n  \
        if value.startswith('U '): name = value[2:]\n  else: print(name, value)\n";
    sandbox.write("job/join.py", join);
    sandbox.jetmill("run job/job.toml --input people --output out").exits(2).says("job/orders/*.csv");
    sandbox.jetmill("run job/job.toml --input people --param orders=shop --output out").succeeds();
    assert_eq!(sandbox.output("out").sorted_lines(), ["Ada jam, red", "Bo tea"]);
}

#[test]
fn independent_steps_overlap_after_the_client_has_left() {
    let cluster = Cluster::start(Backend::Disk, 1);
    cluster.write("in", "line\n");
    // `first` can end only while `second` runs.
    let (gated, open) = (gated_mapper(&cluster), cluster.path("open"));
    let steps = format!(
        "[steps.both]\nfrom = ['first', 'second']\njob = 'wordcount'\n\
         [steps.first]\nmap = '{gated}'\n\
         [steps.second]\nmap = 'touch {}; tr a-z A-Z'\n",
        open.display()
    );
    cluster.write("job.toml", steps);
    let job = cluster.submit("job.toml --input in --output out");
    cluster.wait(&job).succeeded();
    assert_eq!(cluster.output("out").text(), "LINE\t1\nline\t1\n");
    cluster.assert_no_leftovers("out");
}

#[test]
fn resume_continues_mid_way() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a b\n");
    let (gated, runs) = (gated_mapper(&sandbox), sandbox.path("runs"));
    let steps = format!(
        "[steps.first]\nmap = 'echo once >> {}; cat'\noutput = '${{output}}/first'\n\
         [steps.second]\nfrom = 'first'\nmap = '{gated}'\noutput = '${{output}}/second'\n",
        runs.display()
    );
    sandbox.write("job.toml", steps);
    let mut run = sandbox.jetmill("run job.toml --input in --output out").spawn();
    let job = crate::cli::job_of(&mut run);
    wait_at_the_gate(&sandbox);
    run.kill();
    sandbox.write("open", "");
    sandbox.jetmill(format!("resume {job}")).succeeds().says("out/first").says("out/second");
    assert_eq!(sandbox.output("out/second"), sandbox.output("out/first"));
    assert_eq!(sandbox.read_text("runs"), "once\n");
}

#[test]
fn a_failure_names_its_step_and_a_mistake_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "line\n");
    let steps =
        "max-attempts = 1\n[steps.sorted]\njob = 'sort'\n[steps.last]\nfrom = 'sorted'\nmap = 'exit 7'\n";
    sandbox.write("job.toml", steps);
    sandbox.jetmill("run job.toml --input in --output out").exits(1).says("of step `last`");
    sandbox.write("job.toml", steps.replace("from = 'sorted'", "from = 'sotred'"));
    let refusal = "job.toml, line 5: there is no step `sotred`: did you mean `sorted`?";
    sandbox.jetmill("run job.toml --input in --output out").exits(2).says(refusal);
}

#[test]
fn a_value_with_a_line_break_reaches_the_next_step_whole_or_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "two\nlines;");
    let run = |keys: &str| {
        let steps =
            "[steps.last]\nfrom = 'first'\nmap = 'wc -l'\n[steps.first]\njob = 'sort'\ntext-delimiter = ';'";
        sandbox.write("job.toml", format!("{steps}\n{keys}"));
        sandbox.jetmill("run job.toml --input in --output out --overwrite")
    };
    run("").exits(1).says(r#"the record "two\nlines" holds a line break"#);
    run("output-format = 'jsonl'").succeeds();
    assert_eq!(sandbox.output("out").text().trim(), "1");
}
