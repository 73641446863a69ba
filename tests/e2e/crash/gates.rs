//! A word count whose tasks say when they start, and can be held there for as long as a test likes.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::*;

/// Each reads the input file of its name, whose first line is that name.
pub const MAPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// Both reduces go by this name.
pub const REDUCE: &str = "reduce";

const SCRIPT: &str = r#"#!/bin/sh
gates=$1
if [ "$2" = map ]; then read -r task; else task=reduce; fi
# `mv` lets only one attempt have a single-use hold.
mv "$gates/$task.once" "$gates/$task.$$" 2>/dev/null
echo "$$ ${WORKER:-embedded}" >>"$gates/$task.started"
if [ -e "$gates/$task.sh" ]; then . "$gates/$task.sh"; fi
while [ -e "$gates/$task.hold" ] || [ -e "$gates/$task.$$" ]; do sleep 0.05; done
if [ "$2" = map ]; then tr ' ' '\n'; else uniq -c; fi
"#;

pub struct Gates {
    directory: PathBuf,
    input: String,
    pub output: String,
}

/// One attempt's command, and the name that [`add_worker`] gave its worker.
#[derive(Debug)]
pub struct Start {
    pub process: u32,
    pub worker: String,
}

impl Gates {
    pub fn new(sandbox: &Sandbox) -> Self {
        Self::named(sandbox, "job")
    }

    pub fn named(sandbox: &Sandbox, name: &str) -> Self {
        let (input, output) = (sandbox.url(&format!("{name}/in")), sandbox.url(&format!("{name}/out")));
        for (seed, task) in (0..).zip(MAPS) {
            sandbox.write(format!("{input}/{task}"), format!("{task}\n{}", random_text(seed, 4_000)));
        }
        sandbox.write_executable(&format!("{name}/gates/task"), SCRIPT);
        Self { directory: sandbox.path(format!("{name}/gates")), input, output }
    }

    /// With backups, a held task would soon get a second attempt.
    pub fn job(&self) -> String {
        format!("{} --no-backups", self.job_with_backups())
    }

    pub fn job_with_backups(&self) -> String {
        let (gates, input, output) = (self.directory.display(), &self.input, &self.output);
        format!(
            "--map 'sh {gates}/task {gates} map' --reduce 'sh {gates}/task {gates} reduce' \
             --input {input} --output {output} --no-packing --reducers 2 --task-memory 64MiB"
        )
    }

    /// Every attempt of the task waits until it is released.
    pub fn hold(&self, task: &str) {
        fs::write(self.file(task, "hold"), "").unwrap();
    }

    pub fn release(&self, task: &str) {
        fs::remove_file(self.file(task, "hold")).unwrap();
    }

    /// Only the task's next attempt waits, until [`Self::release_attempt`].
    pub fn hold_once(&self, task: &str) {
        fs::write(self.file(task, "once"), "").unwrap();
    }

    pub fn release_attempt(&self, task: &str, start: &Start) {
        fs::remove_file(self.file(task, &start.process.to_string())).unwrap();
    }

    /// Shell commands that each attempt of the task runs first.
    pub fn begin_with(&self, task: &str, script: &str) {
        fs::write(self.file(task, "sh"), script).unwrap();
    }

    pub fn starts(&self, task: &str) -> Vec<Start> {
        let parse = |line: &str| {
            let (process, worker) = line.split_once(' ').unwrap();
            Start { process: process.parse().unwrap(), worker: worker.to_owned() }
        };
        fs::read_to_string(self.file(task, "started")).unwrap_or_default().lines().map(parse).collect()
    }

    /// `count` is 1 for the first attempt.
    #[track_caller]
    pub fn wait_for_start(&self, task: &str, count: usize) -> Start {
        wait_for(&format!("start {count} of task {task}"), || self.starts(task).into_iter().nth(count - 1))
    }

    /// How often each of [`MAPS`] has started.
    pub fn map_starts(&self) -> [usize; 6] {
        MAPS.map(|task| self.starts(task).len())
    }

    /// Waits for the job, and asserts that it wrote what an undisturbed run writes. Returns its status.
    #[track_caller]
    pub fn finishes(&self, sandbox: &Sandbox, job: &str) -> Value {
        let status = sandbox.wait(job).succeeded().json();
        self.assert_output(sandbox);
        status
    }

    #[track_caller]
    pub fn assert_output(&self, sandbox: &Sandbox) {
        static UNDISTURBED: LazyLock<Output> = LazyLock::new(|| {
            let sandbox = Sandbox::new();
            let gates = Gates::new(&sandbox);
            sandbox.jetmill("run").line(gates.job()).succeeds();
            let output = sandbox.output(&gates.output);
            let count = |line: &String| line.split_whitespace().next().unwrap().parse::<usize>().unwrap();
            let words = (0..6).map(|seed| random_text(seed, 4_000).split_whitespace().count());
            assert_eq!(output.sorted_lines().iter().map(count).sum::<usize>(), words.sum::<usize>());
            output
        });
        assert_eq!(sandbox.output(&self.output), *UNDISTURBED);
    }

    fn file(&self, task: &str, extension: &str) -> PathBuf {
        self.directory.join(task).with_extension(extension)
    }
}

/// Starts a worker whose tasks know it by `name`, without waiting for it to join.
pub fn add_worker<'a>(cluster: &'a mut Cluster, name: &str, flags: &str) -> &'a mut Process {
    let worker = cluster.jetmill("worker").line(flags).env("WORKER", name).spawn();
    cluster.workers.push_mut(worker)
}

#[track_caller]
pub fn wait_for_maps(sandbox: &Sandbox, job: &str, done: u32) -> Value {
    sandbox.wait_for_status(job, &format!("{done} maps to be done"), |status| status["maps"]["done"] == done)
}

#[track_caller]
pub fn wait_for_reason(sandbox: &Sandbox, job: &str, reason: &str) -> Value {
    sandbox.wait_for_status(job, &format!("the job to wait because of `{reason}`"), |status| {
        status["waiting"].as_str().is_some_and(|waiting| waiting.contains(reason))
    })
}

#[track_caller]
pub fn wait_for_death(process: u32) {
    wait_until(&format!("process {process} to end"), || !is_alive(process));
}

/// What is left in the store's work areas.
pub fn work_files(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files(format!("{}/work", sandbox.store()))
}
