//! What an operator looks for, on the pages and on the command line: graphs, throughput and the fate of workers.

use serde_json::{Value, json};

use super::browser::Browser;
use super::http::{get, send};
use crate::harness::*;

/// One field of each of a list's objects.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn total(status: &Value, field: &str) -> u64 {
    let intervals = status["throughput"]["intervals"].as_array().into_iter().flatten();
    intervals.map(|interval| interval[field].as_u64().unwrap()).sum()
}

#[test]
fn a_branching_pipeline_shows_what_each_step_waits_for() {
    let mut cluster = Cluster::start(Backend::Disk, 0);
    let gate = Gate::new(&cluster);
    cluster.write("in", "b a\nb\nc\n");
    let steps = format!(
        "[steps.clean]\nmap = 'grep b'\n[steps.count]\nfrom = 'clean'\njob = 'wordcount'\n\
         [steps.slow]\nfrom = 'clean'\nmap = {}\n[steps.copy]\nfrom = 'clean'\nmap = 'cat'\noutput = 'copy'\n\
         [steps.join]\nfrom = ['count', 'slow']\nmap = 'cat'\noutput-format = 'csv'\n",
        gate.command()
    );
    cluster.write("job.toml", steps);
    let submit = cluster.jetmill("submit --detach job.toml --input in --output out").env("USER", "<b>eve");
    let job = submit.succeeds().stdout.trim().to_owned();
    let graph = cluster.status(&job)["graph"].take();
    assert_eq!(each(&graph, "name"), json!(["clean", "count", "slow", "copy", "join"]));
    assert_eq!(each(&graph, "after"), json!([[], [0], [0], [0], [1, 2]]));
    assert_eq!(graph[0]["waits_for"], json!({ "kind": "slot" }));

    // The step at the gate has not finished, and what it has read counts all the same.
    cluster.add_worker("--slots 2");
    let waits = json!([null, null, null, { "kind": "commit" }, { "kind": "steps", "nodes": [2] }]);
    cluster.wait_for_status(&job, "all but one step to wait", |status| {
        each(&status["graph"], "waits_for") == waits
            && total(status, "map_records") == 3 + 2 + 2 + 2
            && status["graph"][2]["usage"]["peak_memory"].is_u64()
    });
    cluster
        .jetmill(format!("status {job}"))
        .succeeds()
        .prints("join   count, slow  slow")
        .prints("records/s");

    let mut browser = Browser::start();
    let site = format!("http://{}", cluster.coordinators[0].http_address());
    browser.open(&format!("{site}/jobs/{job}"));
    browser.sees("#submitter", "<b>eve@");
    assert_eq!(browser.texts(".waits"), ["Waits for the job's outputs to be published", "Waits for slow"]);
    assert_eq!(browser.texts(".records")[0], "3 records in → 2 out");
    browser.inspect("pipeline-running");

    gate.open();
    let ended = cluster.wait(&job).succeeded().json();
    assert_eq!(total(&ended, "map_records"), ended["counters"]["jetmill"]["map_input_records"]);
    browser.sees("#usage .advice", "is enough for this input");
    assert!(!browser.texts("#throughput rect.reduce").is_empty());
    browser.inspect("pipeline");

    browser.follow(".top a[href='/metrics']");
    browser.sees("pre", "jetmill_backlog_tasks");

    // The journal alone tells a new coordinator the same.
    cluster.coordinators[0].kill();
    std::fs::remove_dir_all(format!("{}/history", cluster.store())).unwrap();
    cluster.add_coordinator();
    assert_eq!(cluster.wait_for_status(&job, "an answer", |_| true), ended);
}

#[test]
fn a_loop_is_one_node_however_many_rounds_it_has() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let steps = "[steps.first]\nmap = 'cat'\n[steps.second]\nfrom = 'first'\nmap = 'cat'\n\
        repeat = { with = ['first'], at-most = 499, until-zero = 'never.counted' }\n";
    sandbox.write("job.toml", steps);
    let status = sandbox.jetmill("run job.toml --input in --output out --json").succeeds().json();
    let (graph, rounds) = (&status["graph"], json!({ "started": 1, "at_most": 499 }));
    assert_eq!(each(graph, "name"), json!(["first", "second", "second (output)"]));
    assert_eq!(each(graph, "rounds"), json!([rounds, rounds, null]));
    assert_eq!(each(graph, "after"), json!([[], [0], [1]]));
    assert!(status["suggested_task_memory"].is_u64());
}

#[test]
fn a_worker_that_goes_silent_is_lost_and_one_that_drains_is_not() {
    let mut cluster = Cluster::start(Backend::Disk, 1);
    let address = cluster.coordinators[0].http_address();
    let gate = Gate::new(&cluster);
    cluster.write("in", "a\n");
    let job = cluster.submit(format!("--input in --output out --map {}", gate.command()));
    gate.wait_until_reached();
    let listing = |condition: fn(&Value) -> bool| {
        wait_for("the workers to change", || Some(get(&address, "/api/v1/cluster").json()).filter(condition))
    };
    let worker = listing(|it| it["workers"][0]["memory_used"].as_u64() > Some(0))["workers"][0].take();
    assert_eq!(worker["version"], env!("CARGO_PKG_VERSION"));
    assert!(worker["memory_used"].as_u64() < worker["used"]["memory"].as_u64(), "{worker}");
    let shown = cluster.jetmill("workers").succeeds();
    shown.prints("MEMORY RESERVED").prints("USED").prints(env!("CARGO_PKG_VERSION"));

    cluster.add_worker("--pool other");
    cluster.wait_for_workers(2);
    cluster.workers[1].signal(Signal::TERM);
    cluster.workers[1].wait().succeeded();
    cluster.workers[0].signal(Signal::STOP);
    let lost = listing(|it| it["workers"] == json!([]))["lost_workers"].take();
    assert_eq!((each(&lost, "id"), &lost[0]["attempts"]), (json!([worker["id"]]), &json!(1)));
    assert_eq!(cluster.status(&job)["lost_workers"], lost);
    for command in ["workers".into(), format!("status {job}")] {
        cluster.jetmill(command).succeeds().prints("LOST WORKER").prints(worker["id"].as_str().unwrap());
    }
    for page in ["/".into(), format!("/jobs/{job}")] {
        get(&address, &page).assert(200, "Lost workers");
    }

    let accept =
        "Accept: application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";
    let scraped = send(&address, "GET /metrics", &["Host: localhost", accept]);
    scraped.assert(200, "\njetmill_workers_lost_total 1\n");
    assert!(scraped.head.contains("application/openmetrics-text; version=1.0.0"), "{}", scraped.head);

    cluster.workers[0].signal(Signal::CONT);
    gate.open();
    assert_eq!(cluster.wait(&job).succeeded().json()["lost_workers"], json!([]));
    listing(|it| it["lost_workers"] == json!([]));
}

#[test]
fn a_job_names_a_silent_worker_that_a_backup_overtook_before_it_timed_out() {
    let mut cluster = Cluster::new(Backend::Disk);
    cluster.write("jetmill.toml", "[coordinator]\nworker-timeout = '1h'\n");
    cluster.add_coordinator();
    cluster.add_worker("--slots 2");
    let gate = Gate::new(&cluster);
    cluster.write("in/a", "fast\n");
    cluster.write("in/b", "slow\n");
    cluster.write("map.sh", format!("grep -q fast || sh -c {}\n", gate.command()));
    let job = cluster.submit("--input in --output out --split-size 5 --map 'sh map.sh' --file map.sh");
    gate.wait_until_reached();
    cluster.wait_for_status(&job, "the fast map", |status| status["maps"]["done"] == 1);
    cluster.workers[0].kill();
    let killed = cluster.jetmill("workers --json").succeeds().json()["workers"][0].take();

    // The backup is held until the silence is too long to be a late heartbeat.
    cluster.add_worker("--slots 2");
    wait_until("the silence to last", || {
        let heard = each(&cluster.jetmill("workers --json").succeeds().json()["workers"], "last_heartbeat");
        let mut heard = heard.as_array().unwrap().iter().filter_map(Value::as_u64);
        heard.any(|at| at > killed["last_heartbeat"].as_u64().unwrap() + 5_000)
    });
    gate.open();
    let status = cluster.wait(&job).succeeded().json();
    assert_eq!(
        (each(&status["lost_workers"], "id"), &status["maps"]["failed"]),
        (json!([killed["id"]]), &json!(0))
    );
}
