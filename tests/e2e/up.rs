//! `jetmill up` on one machine. `python/tests/launch/` has it with SSH and Slurm.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::dashboard::http::get;
use crate::harness::*;

const COUNT: &str = "wordcount --input in --output out";
const FOUND: &str = "using the cluster of your `jetmill up`";

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.remove_env("JETMILL_STORE");
    sandbox.write("in", "b a b\n");
    sandbox
}

fn up(sandbox: &Sandbox, flags: &str) -> Process {
    let mut up = sandbox.jetmill(format!("up --http 127.0.0.1:0 {flags}")).spawn();
    up.wait_for_log("the cluster is up");
    up
}

/// Each child's id and command line.
fn children(parent: &Process) -> Vec<(u32, String)> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.id())).unwrap().flatten();
    let ids: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let describe =
        |id: &str| Some((id.parse().ok()?, fs::read_to_string(format!("/proc/{id}/cmdline")).ok()?));
    ids.split_whitespace().filter_map(describe).collect()
}

fn worker_count(sandbox: &Sandbox) -> usize {
    sandbox.jetmill("workers --json").succeeds().json()["workers"].as_array().unwrap().len()
}

fn assert_no_files_are_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.files("../home/.local/state/jetmill/clusters"), [""; 0]);
    assert_eq!(sandbox.files("../tmp"), [""; 0]);
}

#[test]
fn commands_find_the_cluster_and_nothing_outlasts_it() {
    let sandbox = sandbox();
    let mut up = up(&sandbox, "--store store");
    let embedded = sandbox.jetmill("run sort --input in --output sorted --json").succeeds().json();
    let submitted = sandbox.jetmill(format!("submit {COUNT} --json")).succeeds().says(FOUND).json();
    assert_eq!(sandbox.output("out").text(), "a\t1\nb\t2\n");
    sandbox.jetmill("workers").succeeds().says(FOUND);

    let [embedded, submitted] = [&embedded, &submitted].map(|status| status["id"].as_str().unwrap());
    for command in ["status", "wait", "logs", "cancel"] {
        sandbox.jetmill(format!("{command} {}", &submitted[..8])).succeeds().says(FOUND);
        assert!(!sandbox.jetmill(format!("{command} {embedded}")).succeeds().stderr.contains(FOUND));
    }
    assert_eq!(
        sandbox.jetmill("jobs --json").succeeds().says("jetmill jobs --store").json()["jobs"][0]["id"],
        embedded
    );
    sandbox.jetmill(format!("status {submitted} --nats ''")).exits(2);
    let elsewhere = format!("127.0.0.1:{}", free_port());
    sandbox.jetmill("workers").env("JETMILL_NATS", &elsewhere).exits(2).says(elsewhere);
    sandbox.jetmill("up").exits(2).says("already");

    let children = children(&up);
    assert_eq!(children.len(), 3);
    up.signal_group(Signal::INT);
    up.wait().succeeded();
    assert!(!children.iter().any(|&(id, _)| is_alive(id)));
    assert_no_files_are_left(&sandbox);
    sandbox.jetmill(format!("submit {COUNT}")).exits(2).says("jetmill up");
}

#[test]
fn what_it_prints_leads_to_the_dashboard_and_joins_another_machine() {
    let (sandbox, stranger) = (sandbox(), sandbox());
    let up = up(&sandbox, "--no-local-worker");
    let printed = up.stdout();
    let find = |start| printed.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    get(find("the dashboard is at http://"), "/readyz").assert(200, "ok");

    let (line, address) = (find("  "), find("  ").split(['@', ' ']).nth(1).unwrap());
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    stranger.jetmill(format!("workers --nats {address}")).exits(2).says("wants authentication");
    let _joined = stranger.shell(line).spawn();
    let mut found = sandbox.jetmill("worker").spawn();
    found.wait_for_log(FOUND);
    wait_until("both workers to join", || worker_count(&sandbox) == 2);
}

#[test]
fn each_child_is_started_again_and_the_job_goes_on() {
    let sandbox = sandbox();
    let (mut up, gate) = (up(&sandbox, ""), Gate::new(&sandbox));
    let mut submit =
        sandbox.jetmill(format!("submit --map {} --input in --output out", gate.command())).spawn();
    gate.wait_until_reached();
    for (word, name) in
        [("nats-server", "nats-server"), ("coordinator", "the coordinator"), ("worker", "this machine")]
    {
        let (id, _) =
            children(&up).into_iter().find(|(_, line)| line.contains(&format!("{word}\0"))).unwrap();
        kill_process(Pid::from_raw(id.cast_signed()).unwrap(), Signal::KILL).unwrap();
        up.wait_for_log(&format!("{name} ended with signal: 9"));
    }
    gate.open();
    submit.wait().succeeded();
    assert_eq!(sandbox.output("out").text().trim(), "b a b");
}

#[test]
fn a_killed_up_takes_its_children_along_and_the_next_continues_its_job() {
    let sandbox = sandbox();
    let mut first = up(&sandbox, "--no-local-worker");
    let job = sandbox.jetmill(format!("submit {COUNT} --detach")).succeeds().stdout;
    let mut follower = sandbox.jetmill(format!("wait {job}")).spawn();
    follower.wait_for_log(FOUND);
    let children = children(&first);
    first.signal(Signal::KILL);
    wait_until("its children to end", || !children.iter().any(|&(id, _)| is_alive(id)));
    first.wait();
    follower.wait().exited(1).says("the cluster has stopped");
    sandbox.jetmill(format!("submit {COUNT}")).exits(2).says("needs a cluster");

    let mut second = up(&sandbox, "");
    assert_ne!(first.stdout().split('@').next(), second.stdout().split('@').next());
    // The cluster has the embedded store, and the job is still the cluster's.
    sandbox.wait(job.trim()).succeeded().says(FOUND);
    second.signal(Signal::TERM);
    second.wait().succeeded();
    assert_no_files_are_left(&sandbox);
}

#[test]
fn two_users_of_one_store_leave_each_others_jobs_alone() {
    let (first, second) = (sandbox(), sandbox());
    let flags = format!("--store {}", first.store());
    let _first = up(&first, &format!("{flags} --no-local-worker"));
    let waiting = first.jetmill(format!("submit {COUNT} --detach")).succeeds().stdout;
    let _second = up(&second, &flags);
    second.jetmill(format!("submit {COUNT}")).succeeds();
    assert_eq!(first.status(waiting.trim())["state"], "pending");
}

#[test]
fn what_keeps_it_from_starting_is_named() {
    let sandbox = sandbox();
    let up = |flags: &str| sandbox.jetmill(format!("up --http 127.0.0.1:0 {flags}"));
    up("").env("PATH", "/nonexistent").exits(2).says("apt install nats-server");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    up(&format!("--listen {}", taken.local_addr().unwrap())).exits(2).says("address already in use");
    up("--store in/store").exits(2).says("in/store");
    up("--slots 0").exits(2).says("slot");
    up("--max-workers 3").exits(2).says("--slurm");
    assert_no_files_are_left(&sandbox);
}
