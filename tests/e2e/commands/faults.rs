//! The ways in which commands go wrong.

use super::{output_of, run, with_input};
use crate::harness::*;

#[track_caller]
fn fails(sandbox: &Sandbox, command: Cmd) -> Finished {
    let finished = command.exits(1);
    assert!(!sandbox.path("out/_SUCCESS").exists() && !sandbox.path("out/part-00000").exists());
    finished
}

#[test]
fn a_mapper_that_raises_is_shown_with_its_status_file_and_stderr() {
    let show = |sandbox: &Sandbox, command: &str| {
        sandbox.write("in/a.txt", "1\n");
        sandbox.write("in/b.txt", "1\n2\nthree\n4\n");
        sandbox.write("in/c.txt", "1\n");
        sandbox.write("map.py", "import sys\nfor line in sys.stdin:\n    print(int(line))\n");
        let job =
            sandbox.jetmill(command).line("--map 'python3 map.py' --file map.py --input in --output out");
        let failed = fails(sandbox, job).says("`python3 map.py` exited with status 1").says("in/b.txt");
        assert!(!failed.stderr.contains("c.txt") && !failed.stderr.contains("at byte"), "{failed}");
        failed.says("ValueError: invalid literal for int() with base 10: 'three");
    };
    show(&Sandbox::new(), "run");
    show(&Cluster::start(Backend::Disk, 1), "submit");
}

#[test]
fn a_script_runs_without_its_execute_bit_its_dot_or_its_first_line() {
    let sandbox = with_input("a\n");
    sandbox.write("upper.sh", "#!/bin/sh\ntr a A\n");
    sandbox.write("bare.sh", "tr A B\n");
    assert_eq!(
        output_of(&sandbox, "--map upper.sh --reduce ./bare.sh --file upper.sh --file bare.sh"),
        "B\n"
    );
}

#[test]
fn a_script_that_cannot_run_has_its_cause_named() {
    let sandbox = with_input("a\n");
    for (script, cause) in [
        ("#!/bin/sh\r\ncat\r\n", "(CRLF) line endings"),
        ("#!/usr/bin/env python3\r\nprint(1)\r\n", "(CRLF) line endings"),
        ("#!/opt/none/ruby\n", "the interpreter of `./map`, `/opt/none/ruby`, is not installed"),
        ("#!/usr/bin/env snake9\n", "the interpreter of `./map`, `snake9`, is not installed"),
        ("\u{feff}#!/usr/bin/env python3\nprint(1)\n", "byte-order mark"),
    ] {
        sandbox.write("map", script);
        fails(&sandbox, run(&sandbox, "--map ./map --file map")).says(cause);
    }
    sandbox.write("map.py", "print(1)\n");
    fails(&sandbox, run(&sandbox, "--map map.py --file map.py")).says("does not start with a #! line");
}

#[test]
fn a_script_that_was_not_shipped_is_named() {
    let sandbox = with_input("a\n");
    sandbox.write("code/map.py", "print(1)\n");
    for (flags, cause) in [
        ("--map ./gone.sh", "`./gone.sh` was not shipped with the job: add --file"),
        ("--map 'python3 gone.py'", "`gone.py` was not shipped"),
        ("--map 'cat | awk -f gone.awk'", "`gone.awk` was not shipped"),
        ("--map 'python3 code/map.py' --file code/map.py", "call it `map.py`"),
        ("--reduce 'snake9 -u'", "`snake9` is not installed"),
    ] {
        fails(&sandbox, run(&sandbox, flags)).says(cause);
    }
}

#[test]
fn a_command_that_prints_and_then_fails_fails_the_job() {
    let sandbox = with_input("a\n");
    for stage in ["--map", "--reducers 1 --combine", "--reduce"] {
        fails(&sandbox, run(&sandbox, stage).arg("cat; exit 3")).says("`cat; exit 3` exited with status 3");
    }
    fails(&sandbox, run(&sandbox, "--map 'cat; kill -SEGV $$'")).says("SIGSEGV");
}

#[test]
fn input_that_fails_half_way_is_not_taken_for_its_end() {
    let sandbox = with_input(random_text(1, 2_000_000));
    sandbox.shell("gzip -1 <in/data.txt | head -c 500000 >in/cut.gz; rm in/data.txt").succeeds();
    let map = format!("cat; touch {}", sandbox.path("saw-the-end").display());
    fails(&sandbox, run(&sandbox, "--map").arg(map)).says("cut.gz");
    assert!(!sandbox.path("saw-the-end").exists());
}

#[test]
fn grep_without_a_match_points_to_the_option() {
    let sandbox = with_input("a\n");
    fails(&sandbox, run(&sandbox, "--map 'grep z'")).says("--allow-exit 1");
    fails(&sandbox, run(&sandbox, "--map 'grep z nowhere' --allow-exit 1")).says("status 2");
    assert_eq!(output_of(&sandbox, "--map 'grep z' --allow-exit 1"), "");
}

#[test]
fn floods_before_any_reading_neither_deadlock_nor_fill_the_store() {
    let sandbox = with_input("line\n".repeat(200_000));
    let flood = "seq 300000; head -c 20000000 /dev/zero | tr '\\0' e >&2; seq 300000 >&2; cat";
    run(&sandbox, "").args(["--map", flood, "--reduce", flood]).succeeds();
    assert_eq!(sandbox.output("out").text().lines().count(), 800_000);
    let stored = sandbox.files(sandbox.store()).into_iter().filter(|file| file.contains("/logs/"));
    let sizes: Vec<_> = stored.map(|log| sandbox.read(format!("{}/{log}", sandbox.store())).len()).collect();
    assert!(sizes.len() >= 2 && sizes.iter().all(|&size| size < 5_000_000), "{sizes:?}");
}

#[test]
fn a_line_without_end_is_refused_at_the_limit() {
    let sandbox = with_input("a\n");
    fails(&sandbox, run(&sandbox, "--map 'cat /dev/zero' --task-memory 64MiB")).says("raise --task-memory");
}

#[test]
fn head_succeeds_with_a_warning() {
    let sandbox = with_input("first\n".to_owned() + &"other\n".repeat(500_000));
    let done = run(&sandbox, "--map 'head -1' --json").succeeds().says("without reading all of");
    assert_eq!(done.json()["counters"]["jetmill"]["map_input_records"], 500_001);
    assert_eq!(sandbox.output("out").text(), "first\n");
}

#[test]
fn a_background_child_neither_hangs_its_task_nor_survives_it() {
    let sandbox = with_input("a\n");
    sandbox.write("in/later.txt", "b\n");
    let pids = sandbox.path("pids").display().to_string();
    // The second file's run, in the same task, sees whether the first one's children are gone.
    let map = format!(
        "for pid in $(cat {pids} 2>/dev/null); do kill -0 $pid && echo survivor; done; cat; \
         sleep 600 & echo $! >>{pids}; setsid sleep 600 >/dev/null 2>&1 & echo $! >>{pids}"
    );
    run(&sandbox, "--map").arg(map).succeeds().says("left a process in the background");
    assert_eq!(sandbox.output("out").text(), "a\nb\n");
    let alive: Vec<_> = sandbox.read_text("pids").lines().map(|pid| is_alive(pid.parse().unwrap())).collect();
    assert_eq!(alive, [false; 4]);
}

#[test]
fn an_archive_entry_that_points_outside_is_refused() {
    let sandbox = with_input("a\n");
    let escape = sandbox.path("escaped").display().to_string();
    let pack = format!(
        "import io, tarfile, zipfile\n\
         with zipfile.ZipFile('up.zip', 'w') as archive: archive.writestr('../escaped', 'x')\n\
         with tarfile.open('up.tar', 'w') as archive: archive.addfile(tarfile.TarInfo('../escaped'), io.BytesIO())\n\
         with tarfile.open('root.tar', 'w') as archive: archive.addfile(tarfile.TarInfo('{escape}'), io.BytesIO())"
    );
    sandbox.command("python3").args(["-c", &pack]).succeeds();
    for archive in ["up.zip", "up.tar", "root.tar"] {
        let refused = run(&sandbox, "--map cat --archive").arg(archive).run().says("escaped");
        assert!(!refused.status.success(), "{refused}");
    }
    assert!(!sandbox.files("..").iter().any(|file| file.ends_with("escaped")));
}

#[test]
fn commands_do_not_inherit_nats_credentials() {
    let nats = Nats::with_config("authorization { user: mill, password: open-sesame }\n");
    let url = nats.url().replace("//", "//mill:open-sesame@");
    let mut cluster = Cluster::on_nats(Backend::Disk, vec![nats]);
    cluster.set_env("JETMILL_NATS", url);
    cluster.add_coordinator();
    cluster.add_worker("--slots 1");
    cluster.write("in/a", "a\n");
    cluster.jetmill("submit --map env --input in --output out").succeeds();
    let environment = cluster.output("out").text();
    assert!(environment.contains("JETMILL_INPUT_FILE="), "{environment}");
    assert!(!environment.contains("open-sesame") && !environment.contains("NATS"), "{environment}");
}
