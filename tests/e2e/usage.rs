//! The memory and CPU time that attempts are measured to use, and the `--task-memory` that is suggested from them.

use jetmill_config::Size;
use serde_json::Value;

use crate::harness::*;

/// Reads a number of mebibytes and of CPU seconds, uses them, and exits at once.
const SPEND: &str = "import os, sys, time
mib, seconds = sys.stdin.read().split()
held = b'x' * (int(mib) << 20)
while time.process_time() < float(seconds): pass
os._exit(0)
";

fn mib(bytes: &Value) -> u64 {
    bytes.as_u64().unwrap_or_else(|| panic!("{bytes} is no size")) >> 20
}

/// The peak in mebibytes and the CPU seconds of each attempt of a kind, in the order that they started.
fn usage_of(sandbox: &Sandbox, status: &Value, kind: &str) -> Vec<(u64, f64)> {
    let command = format!("status {} --attempts --json", status["id"].as_str().unwrap());
    let listed = sandbox.jetmill(command).succeeds().json();
    let attempts = listed["attempts"].as_array().unwrap().iter();
    let usage = attempts.filter(|it| it["id"].as_str().unwrap().contains(kind)).map(|it| &it["usage"]);
    usage.map(|it| (mib(&it["peak_memory"]), it["cpu_micros"].as_f64().unwrap() / 1e6)).collect()
}

/// Runs the job, and then again as suggested. Returns the suggestion in mebibytes.
#[track_caller]
fn follow_suggestion(sandbox: &Sandbox, job: &str, first_setting: &str) -> u64 {
    let run = |memory: &str| {
        sandbox.jetmill(format!("run {job} --output out --overwrite --json --task-memory {memory}"))
    };
    let suggested = mib(&run(first_setting).run().json()["suggested_task_memory"]);
    let status = run(&Size::mib(suggested).to_flag()).succeeds().json();
    assert_eq!((&status["maps"]["failed"], &status["reduces"]["failed"]), (&0.into(), &0.into()));
    suggested
}

#[test]
fn each_attempt_in_a_reused_process_is_charged_with_its_own_commands() {
    let sandbox = Sandbox::new();
    sandbox.write("spend.py", SPEND);
    for (name, spent) in [("a", "200 3"), ("b", "0 0"), ("c", "100 0")] {
        sandbox.write(format!("in/{name}"), spent);
    }
    let job = "--map 'python3 spend.py | cat' --file spend.py --split-size 5 --input in --output out";
    let status = sandbox.jetmill(format!("run {job} --slots 1 --json")).succeeds().json();

    let mut maps = usage_of(&sandbox, &status, "map");
    maps.sort_by_key(|&(peak, _)| peak);
    assert!(matches!(maps[..], [(..50, ..2.5), (100..150, ..2.5), (200..250, 2.95..)]), "{maps:?}");
    assert_eq!(mib(&status["usage"]["peak_memory"]), maps[2].0);
    let shown = sandbox.jetmill(format!("status {} --attempts", status["id"].as_str().unwrap())).succeeds();
    shown
        .prints("MEMORY RESERVED  PEAK USED")
        .prints("Keep `--task-memory 512MiB`")
        .prints("s0-map-00002-e1-a0");
}

#[test]
fn short_attempts_are_measured_and_a_reduce_is_not_charged_with_the_buffers_of_a_map() {
    let sandbox = Sandbox::new();
    sandbox.write("in", format!("{}\n", "x".repeat(9_999)).repeat(6_000));
    let job = "run sort --input in --output out --split-size 1GiB --reducers 8 --slots 1 --json";
    let status = sandbox.jetmill(job).succeeds().json();
    let [maps, reduces] = ["map", "reduce"].map(|kind| usage_of(&sandbox, &status, kind));
    assert!(maps[0].0 >= 50 && reduces.len() == 8, "{maps:?}");
    assert!(reduces.iter().all(|&(peak, seconds)| peak < 40 && seconds > 0.0), "{reduces:?}");
}

#[test]
fn memory_that_forks_share_counts_once() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let script = "import os, time\nheld = b'x' * (100 << 20)\n\
        for _ in range(3):\n if not os.fork(): time.sleep(1); os._exit(0)\nfor _ in range(3): os.wait()\n";
    sandbox.write("forks.py", script);
    let job = "run --map 'python3 forks.py | cat' --file forks.py --input in --output out --json";
    let peak = mib(&sandbox.jetmill(job).succeeds().json()["usage"]["peak_memory"]);
    assert!((100..200).contains(&peak), "{peak}");
}

#[test]
fn memory_that_only_forks_share_counts_too() {
    let cluster = Cluster::start(Backend::Disk, 1);
    cluster.write("in", "a\n");
    // They start apart, so that no reading finds all three before they have shared their pages.
    let script = "import os, time\nfor _ in range(3):\n if not os.fork():\n  \
        held = b'x' * (50 << 20); os.fork(); time.sleep(1000)\n time.sleep(0.5)\nos.wait()\n";
    cluster.write("forks.py", script);
    let job = cluster.submit("--map 'python3 forks.py' --file forks.py --input in --output out");
    cluster.wait_for_status(&job, "all of it to be counted", |status| {
        status["usage"]["peak_memory"].as_u64() >= Some(150 << 20)
    });
}

#[test]
fn attempts_that_fail_or_are_killed_for_memory_are_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("spend.py", SPEND);
    sandbox.write("in", "100 2");
    let job = "--file spend.py --input in --max-attempts 1 --map";
    let failed =
        sandbox.jetmill(format!("run {job} 'python3 spend.py; exit 3' --output a --json")).exits(1).json();
    assert!(matches!(usage_of(&sandbox, &failed, "map")[..], [(100.., 1.9..)]));
    assert_eq!(failed["suggested_task_memory"], Value::Null);

    let job = format!("{job} 'python3 spend.py'");
    let killed = sandbox.jetmill(format!("run {job} --output b --task-memory 96MiB --json")).exits(1).json();
    assert!(matches!(usage_of(&sandbox, &killed, "map")[..], [(96.., _)]));
    assert!(follow_suggestion(&sandbox, &job, "96MiB") > 128);
}

#[test]
fn a_lower_suggestion_still_passes_every_limit_that_follows_from_it() {
    let sandbox = Sandbox::new();
    sandbox.write("words", random_text(1, 100_000));
    assert!(follow_suggestion(&sandbox, "wordcount --input words", "512MiB") <= 128);

    let long = "x".repeat(20 << 20);
    sandbox.write("line", format!("{long}\n"));
    assert!(follow_suggestion(&sandbox, "--map 'wc -c' --input line", "1GiB") < 1024);
    sandbox.write("row", format!("name\n{long}\n"));
    follow_suggestion(&sandbox, "--map 'wc -c' --input row --input-format csv", "1GiB");

    // This asks for a dictionary of 64 MiB, and touches almost none of it.
    sandbox
        .shell("python3 -c \"import lzma; lzma.open('small.xz', 'wb', preset=9).write(b'a b')\"")
        .succeeds();
    assert_eq!(follow_suggestion(&sandbox, "wordcount --input small.xz", "512MiB"), 512);
}

#[test]
fn another_user_gets_the_cached_results_and_no_advice_from_tasks_that_did_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a b\n");
    let run =
        |output: &str| sandbox.jetmill(format!("run wordcount --input in --output {output} --cache --json"));
    let first = run("a").succeeds().json();
    let second = run("b").env("USER", "eve\u{1b}[2J").succeeds().json();
    assert_eq!((&first["submitter"]["user"], &second["maps"]["reused"]), (&"tester".into(), &1.into()));
    assert_eq!(sandbox.output("a"), sandbox.output("b"));
    assert!(second["suggested_task_memory"].is_null() && second["throughput"].is_null(), "{second}");
    sandbox.jetmill(format!("status {}", second["id"].as_str().unwrap())).succeeds().prints(r"eve\u{1b}[2J@");
}

#[test]
fn a_small_step_that_is_short_of_memory_is_named_beside_a_large_one() {
    let sandbox = Sandbox::new();
    sandbox.write("spend.py", SPEND);
    sandbox.write("in", "100 2");
    let steps = "[steps.small]\nmap = 'python3 spend.py'\nfile = 'spend.py'\ntask-memory = '96MiB'\n\
        [steps.large]\nfrom = 'small'\nmap = 'cat'\ntask-memory = '2GiB'\n";
    sandbox.write("job.toml", steps);
    let run = "run job.toml --input in --output out --max-attempts 1 --memory 4GiB --json";
    let job = sandbox.jetmill(run).exits(1).json()["id"].as_str().unwrap().to_owned();
    sandbox.jetmill(format!("status {job}")).succeeds().prints("the step small are short of memory");
}
