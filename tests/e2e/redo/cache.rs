//! What `--cache` reuses, and what it must not.

use std::fs;

use super::*;

fn with_files(sandbox: &Sandbox, directory: &str, count: u64) {
    sandbox.write("map.awk", MAPPER);
    (0..count).for_each(|file| sandbox.write(format!("{directory}/{file}.txt"), random_text(file, 2_000)));
}

/// Runs a job with the cache, and checks it against a run without. Returns the first's status.
#[track_caller]
fn checked(sandbox: &Sandbox, command: &str, output: &str) -> Value {
    let run = |output, flags| {
        sandbox.jetmill(format!("{command} --json --overwrite --output {output} {flags}")).succeeds()
    };
    let fresh = format!("{output}-fresh");
    let (cached, expected) = (run(output, "--cache").json(), run(&fresh, "").json());
    assert_eq!(sandbox.output(output), sandbox.output(fresh));
    assert_eq!(cached["counters"], expected["counters"]);
    cached
}

fn cache_files(sandbox: &Sandbox) -> Vec<String> {
    let directory = format!("{}/cache", sandbox.store());
    sandbox.files(&directory).iter().map(|name| format!("{directory}/{name}")).collect()
}

#[test]
fn only_a_new_file_is_mapped_on_a_cluster() {
    for (backend, local_input) in [(Backend::Disk, true), (Backend::Minio, false), (Backend::Minio, true)] {
        let cluster = Cluster::start(backend, 2);
        let (input, output) =
            if local_input { ("in".into(), "out".into()) } else { (cluster.url("in"), cluster.url("out")) };
        with_files(&cluster, &input, 3);
        let job = format!("submit {COMMANDS} --no-packing --reducers 2 --input {input}");
        assert_eq!(ran_and_reused(&checked(&cluster, &job, &output), "maps"), (3, 0));

        let again = checked(&cluster, &job, &output);
        assert_eq!([ran_and_reused(&again, "maps"), ran_and_reused(&again, "reduces")], [(0, 3), (0, 2)]);
        cluster.write(format!("{input}/00.txt"), "one more\n");
        assert_eq!(ran_and_reused(&checked(&cluster, &job, &output), "maps"), (1, 3));

        assert_eq!(cluster.jetmill("cache --json").succeeds().json()["entries"], 8);
        cluster.jetmill("cache clear").succeeds().says("deleted 8 results");
        assert_eq!(cache_files(&cluster), [""; 0]);
    }
}

#[test]
fn a_change_on_the_reduce_side_runs_no_map() {
    let sandbox = Sandbox::new();
    with_files(&sandbox, "in", 3);
    sandbox.write("reduce.sh", "sort -r");
    let job =
        "run --map 'test ! -e reduce.sh && awk -f map.awk' --file map.awk --input in --no-packing --slots 1";
    checked(&sandbox, &format!("{job} --reduce 'sh reduce.sh' --reduce-file reduce.sh"), "out");

    sandbox.write("reduce.sh", "uniq -c");
    for reduce in ["'sh reduce.sh' --reduce-file reduce.sh", "uniq", "uniq --compress gzip"] {
        let status = checked(&sandbox, &format!("{job} --reduce {reduce}"), "out");
        assert_eq!([ran_and_reused(&status, "maps"), ran_and_reused(&status, "reduces")], [(0, 3), (1, 0)]);
    }
}

#[test]
fn a_map_that_asks_for_its_number_is_reused_only_under_that_number() {
    let sandbox = Sandbox::new();
    sandbox.write("in/b", "WHERE\n");
    sandbox.write("in/c", "plain\n");
    let jobs = [fragile(), "--map 'sed s/^/$JETMILL_TASK_INDEX/'".into(), "--map cat --compress gzip".into()];
    let run = |job: &String| checked(&sandbox, &format!("run {job} --input in --no-packing"), "out");
    jobs.iter().for_each(|job| drop(run(job)));

    sandbox.write("in/a", "first\n");
    assert_eq!(jobs.map(|job| ran_and_reused(&run(&job), "maps")), [(2, 1), (3, 0), (1, 2)]);
}

#[test]
fn only_the_variables_that_the_code_mentions_are_in_the_key() {
    let mut sandbox = Sandbox::new();
    sandbox.write("in/a", "a\n");
    sandbox.write("map.sh", "echo \"$GREETING\"");
    let job = "run --map 'sh map.sh' --file map.sh --input in";
    checked(&sandbox, job, "out");
    sandbox.set_env("UNRELATED", "1");
    assert_eq!(ran_and_reused(&checked(&sandbox, job, "out"), "maps"), (0, 1));
    sandbox.set_env("GREETING", "hello");
    checked(&sandbox, job, "out");
    assert_eq!(sandbox.output("out").text(), "hello\n");
}

#[test]
fn an_edit_to_a_file_that_is_not_shipped_is_noticed() {
    let mut sandbox = Sandbox::new();
    let home = sandbox.path("me").display().to_string();
    sandbox.set_env("HOME", &home);
    sandbox.set_env("PATH", format!("{home}/bin:{}", std::env::var("PATH").unwrap()));
    sandbox.write("in/a", "a\n");
    sandbox.write("me/job/map.py", "from parts.helper import WORD\nprint(WORD)");
    sandbox.write("shipped.py", "from parts import helper\nprint(helper.WORD)");
    let jobs = [
        "--map 'sh ~/job/say.sh'".to_owned(),
        "--map mine".to_owned(),
        format!("--map 'python3 -B {home}/job/map.py'"),
        format!("--map 'python3 -B shipped.py' --file shipped.py --env PYTHONPATH={home}/job"),
        format!("--map 'cd {home}/job && cat word.txt'"),
        format!("--map 'cat {home}/job/*.txt'"),
        format!("--map 'cat $JETMILL_PARAM_TABLE' --param table={home}/job/word.txt"),
    ];
    for (word, reused) in [("old", 0), ("new", 0), ("new", 1)] {
        if reused == 0 {
            sandbox.write("me/job/say.sh", format!("echo {word}"));
            sandbox.write_executable("me/bin/mine", format!("#!/bin/sh\necho {word}"));
            sandbox.write("me/job/parts/helper.py", format!("WORD = '{word}'"));
            sandbox.write("me/job/word.txt", format!("{word}\n"));
        } else {
            sandbox.write("me/job/unrelated.py", "");
        }
        for job in &jobs {
            let run =
                sandbox.jetmill(format!("run {job} --input in --output out --overwrite --cache --json"));
            assert_eq!(ran_and_reused(&run.succeeds().json(), "maps").1, reused, "{job}");
            assert_eq!(sandbox.output("out").text(), format!("{word}\n"), "{job}");
        }
    }
}

#[test]
fn the_timeout_is_in_the_key_if_it_can_set_a_record_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "a\n");
    let reused = |flags: &str| {
        let job = format!("run --map cat --input in --output out --overwrite --cache --json {flags}");
        ran_and_reused(&sandbox.jetmill(job).succeeds().json(), "maps").1
    };
    assert_eq!(["--task-timeout 100s", "--task-timeout 200s"].map(reused), [0, 1]);
    let skipping = |seconds| reused(&format!("--skip-bad-records 1 --task-timeout {seconds}s"));
    assert_eq!([100, 200, 200].map(skipping), [0, 0, 1]);
}

#[test]
fn no_code_of_an_unchanged_step_runs() {
    for backend in [Backend::Disk, Backend::Minio] {
        let sandbox = Sandbox::on(backend);
        with_files(&sandbox, "in", 2);
        let calls = sandbox.path("calls").display().to_string();
        let pipeline = |last: &str| {
            let step = |name: &str, command: &str| format!("\"echo {name} >> {calls}; {command}\"");
            format!(
                "cache = true\n\
                 [steps.count]\nmap = {}\nreduce = {}\nfile = 'map.awk'\nreducers = 2\noutput = '{}'\n\
                 [steps.upper]\nfrom = 'count'\nmap = {}\n\
                 [steps.last]\nfrom = 'upper'\nmap = {}\nreduce = 'cat'\n",
                step("count", "awk -f map.awk"),
                step("count", "uniq -c"),
                sandbox.url("counts"),
                step("upper", "tr a-z A-Z"),
                step("last", last),
            )
        };
        let run = |last: &str| {
            sandbox.write("job.toml", pipeline(last));
            sandbox.write("calls", "");
            let status =
                sandbox.jetmill("run job.toml --input in --output out --overwrite --json").succeeds().json();
            let mut steps: Vec<_> = sandbox.read_text("calls").lines().map(str::to_owned).collect();
            steps.dedup();
            (steps, status, sandbox.output("out"))
        };
        let (steps, first, expected) = run("cat");
        assert_eq!(steps, ["count", "upper", "last"]);
        assert_eq!(run("rev").0, ["last"]);

        let (steps, status, output) = run("cat");
        assert_eq!((steps.len(), output, &status["counters"]), (0, expected, &first["counters"]));
        assert_eq!([ran_and_reused(&status, "maps").0, ran_and_reused(&status, "reduces").0], [0, 0]);
    }
}

#[test]
fn the_boundaries_of_ranges_are_reused() {
    let sandbox = Sandbox::new();
    with_files(&sandbox, "in", 2);
    let job = "run sort --input in --reducers 3 --no-packing";
    checked(&sandbox, job, "out");
    assert_eq!(ran_and_reused(&checked(&sandbox, job, "out"), "maps"), (0, 2));
    sandbox.jetmill("cache").succeeds().prints("prepare");
    sandbox.write("in/more", "zzz\n".repeat(5_000));
    checked(&sandbox, job, "out");
}

#[test]
fn a_damaged_cache_costs_time_and_is_mended() {
    let sandbox = Sandbox::new();
    with_files(&sandbox, "in", 2);
    let job = format!("run {COMMANDS} --input in --no-packing --max-attempts 1");
    let flip = |path: &str| {
        let mut bytes = fs::read(path).unwrap();
        bytes[20] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let damages: [&dyn Fn(&str); 3] =
        [&flip, &|path| fs::write(path, "").unwrap(), &|path| fs::remove_file(path).unwrap()];
    checked(&sandbox, &job, "out");
    for (damage, of_objects) in damages.into_iter().map(|damage| (damage, true)).chain([(damages[0], false)])
    {
        let is_object = |path: &str| path.rsplit('/').next().unwrap().contains('.');
        cache_files(&sandbox)
            .iter()
            .filter(|path| is_object(path) == of_objects)
            .for_each(|path| damage(path));
        assert!(ran_and_reused(&checked(&sandbox, &job, "out"), "maps").0 > 0);
    }
    let status = checked(&sandbox, &job, "out");
    assert_eq!([ran_and_reused(&status, "maps"), ran_and_reused(&status, "reduces")], [(0, 2), (0, 1)]);
}

#[test]
fn clearing_the_cache_does_not_harm_a_job_that_has_used_it() {
    let sandbox = Sandbox::new();
    with_files(&sandbox, "in", 3);
    let job = "run --map 'awk -f map.awk' --file map.awk --input in --no-packing --reducers 3 --slots 1 --cache --json";
    sandbox.jetmill(format!("{job} --reduce cat --output expected")).succeeds();

    let gate = Gate::new(&sandbox);
    let mut run = sandbox.jetmill(format!("{job} --reduce {} --output out", gate.command())).spawn();
    gate.wait_until_reached();
    sandbox.jetmill("cache clear").succeeds();
    sandbox.jetmill("cache").succeeds().prints("empty");
    gate.open();
    assert_eq!(ran_and_reused(&run.wait().succeeded().json(), "maps"), (0, 3));
    assert_eq!(sandbox.output("out"), sandbox.output("expected"));
}

#[test]
fn the_cache_keeps_to_its_limit_by_dropping_what_was_used_least_recently() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("JETMILL_COORDINATOR_CACHE_LIMIT", "250000");
    (0..3).for_each(|seed| sandbox.write(format!("in/{seed}"), random_text(seed, 100_000)));
    let reused = |file: u64| {
        let job = format!("run --map cat --input in/{file} --output out --overwrite --cache --json");
        ran_and_reused(&sandbox.jetmill(job).succeeds().json(), "maps").1
    };
    assert_eq!([0, 1, 0, 2, 0, 2, 1].map(reused), [0, 0, 1, 0, 1, 1, 0]);
    assert!(sandbox.jetmill("cache --json").succeeds().json()["bytes"].as_u64().unwrap() <= 250_000);
    assert_eq!(sandbox.jetmill("cache trim 150000 --json").succeeds().json()["entries"], 1);
}
