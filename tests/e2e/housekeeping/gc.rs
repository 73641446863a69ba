//! `jetmill gc`, and the retention setting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::s3::faults::{self, Fault};

fn contents(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let read = |file: String| (file.clone(), sandbox.read(format!("{}/{file}", sandbox.store())));
    sandbox.files(sandbox.store()).into_iter().map(read).collect()
}

#[test]
fn a_dry_run_changes_nothing_and_counts_the_bytes_that_then_go() {
    for backend in BACKENDS {
        let sandbox = Sandbox::on(backend);
        let jobs = ["one", "two"].map(|name| succeeded_job(&sandbox, "run", name));
        let (before, output) = (contents(&sandbox), sandbox.output(sandbox.url("one")));
        sandbox.jetmill("gc").succeeds().prints("deleted 0 jobs and 0 other items").says("--older-than");
        sandbox.jetmill("gc --older-than 1h").succeeds().prints("deleted 0 jobs and 0 other items");
        let dry =
            sandbox.jetmill("gc --older-than 0s --dry-run").succeeds().prints(&jobs[0]).prints(&jobs[1]);
        assert!(contents(&sandbox) == before);

        let real = sandbox.jetmill("gc --older-than 0s").succeeds();
        let lines = |run: &Finished| {
            let text = run.stdout.replace("would delete", "deleted");
            text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(lines(&dry), lines(&real));
        let after = contents(&sandbox);
        let gone = before.iter().filter(|(file, _)| !after.contains_key(*file)).map(|(_, bytes)| bytes.len());
        assert!(dry.stdout.replace(',', "").contains(&format!("({} bytes)", gone.sum::<usize>())), "{dry}");
        // The store's id, and the first and the last entry of each journal.
        assert!(after.len() == 5 && after.values().all(|bytes| bytes.len() < 50), "{after:?}");
        assert_eq!(sandbox.output(sandbox.url("one")), output);
        sandbox.jetmill("gc --older-than 0s").succeeds().prints("deleted 0 jobs and 0 other items");
    }
}

#[test]
fn running_jobs_of_any_cluster_keep_their_files() {
    for backend in BACKENDS {
        let mut cluster = Cluster::start(backend, 1);
        let ended = [succeeded_job(&cluster, "submit", "shared"), failed_job(&cluster, "submit", "failed")];
        // This cluster has no worker yet, so its job has not fetched the file that it shares with the first.
        cluster.set_env("JETMILL_CLUSTER", "other");
        cluster.add_coordinator().wait_for_log("leading");
        let waiting = cluster.submit(job_args(&cluster, "shared"));

        cluster.jetmill("gc --older-than 0s --cluster default").succeeds().prints("deleted 2 jobs");
        ended.iter().for_each(|job| assert_deleted(&cluster, job));
        assert_eq!(blobs(&cluster).len(), 1);
        cluster.add_worker("--slots 1");
        cluster.wait(&waiting).succeeded();
        cluster.assert_no_leftovers(&cluster.url("failed"));
    }
}

#[test]
fn without_an_age_only_leftovers_go() {
    let sandbox = Sandbox::new();
    let store = sandbox.store();
    let (deleted, resumable) = (succeeded_job(&sandbox, "run", "out"), failed_job(&sandbox, "run", "failed"));
    sandbox.jetmill(format!("delete {deleted}")).succeeds();
    let leftovers = ["blobs/.tmpAbCdEf", "jobs/00000000000a/delivery", "work/00000000000b/input/dev/stdin"];
    let foreign = [
        "blobs/notes.txt",
        "jobs/202401011200/report.txt",
        "python/records-of-mine/a",
        "jobs/202402021200/logs/a.log",
        "work/datasets2024/thesis.txt",
        "work/202403031200/input/data",
        "active/202404041200",
        "blobs/inputs/photo.jpg",
        "blobs/inputs/more/a",
    ];
    leftovers.iter().chain(&foreign).for_each(|file| sandbox.write(format!("{store}/{file}"), "text"));
    let has = |file: &&str| sandbox.files(store).iter().any(|found| found == file);

    // An upload, or a submission, may still be under way.
    sandbox.jetmill("gc").succeeds();
    assert!(leftovers.iter().all(has) && blobs(&sandbox).len() == 4);
    backdate(&sandbox, store, "31 days ago");
    sandbox.jetmill("gc").succeeds().prints("deleted 0 jobs");
    assert!(!leftovers.iter().any(has) && blobs(&sandbox).len() == 2);
    assert!(!sandbox.files(store).iter().any(|file| file.contains(&deleted)));

    sandbox.write("mended", "");
    assert_eq!(sandbox.jetmill(format!("resume {resumable} --json")).succeeds().json()["maps"]["done"], 2);
    sandbox.jetmill("gc --older-than 0s").succeeds();
    assert!(foreign.iter().all(has));
}

#[test]
fn a_job_that_cannot_be_read_keeps_every_shipped_file_and_unfetched_output() {
    let sandbox = Sandbox::new();
    let [newer, other] = ["newer", "other"].map(|name| succeeded_job(&sandbox, "run", name));
    sandbox.write(format!("{}/jobs/{newer}/spec", sandbox.store()), [200]);
    sandbox.write("lines", "a\n");
    let unfetched = id_of(&sandbox.jetmill("run sort --input lines --output sorted --json").succeeds());
    sandbox.write(format!("{}/jobs/{unfetched}/output/0/part-00000", sandbox.store()), "a\n");
    sandbox.jetmill("gc --older-than 0s").exits(1).says("upgrade jetmill").says("may be reading its output");
    sandbox.jetmill(format!("delete {unfetched}")).exits(2).says("may be reading its output");
    assert_deleted(&sandbox, &other);
    assert_eq!(blobs(&sandbox).len(), 2);
}

#[test]
fn mistakes_are_refused_and_make_nothing() {
    let mut sandbox = Sandbox::new();
    for age in ["30", "-1day", "soon", "''"] {
        sandbox.jetmill(format!("gc --older-than {age}")).exits(2).says("such as 12h or 30days");
    }
    for command in ["gc", "gc --older-than 0s", "delete 0123456789ab"] {
        sandbox.jetmill(format!("{command} --store mistyped")).exits(2).says("there is no store at");
    }
    sandbox.jetmill("gc").env("JETMILL_COORDINATOR_RETENTION", "0s").exits(2).says("leave it unset");
    sandbox.remove_env("JETMILL_STORE");
    sandbox.jetmill("gc --older-than 0s").succeeds().prints("deleted 0 jobs");
    assert!(!sandbox.path("mistyped").exists() && !sandbox.path("../home/.local").exists());
}

#[test]
fn retention_deletes_ended_jobs_but_none_that_can_be_resumed() {
    for backend in BACKENDS {
        let mut cluster = Cluster::start(backend, 1);
        let failed = failed_job(&cluster, "submit", "failed");
        succeeded_job(&cluster, "submit", "out");
        let mut restart_with = |setting: &str| {
            cluster.set_env(setting, "1s");
            cluster.coordinators[0].signal(Signal::TERM);
            cluster.coordinators.remove(0).wait().succeeded();
            cluster.add_coordinator().wait_for_log("leading");
            let blobs_left = usize::from(setting.ends_with("RETENTION"));
            wait_until("a job and its file to go", || blobs(&cluster).len() == blobs_left);
            listed_jobs(&cluster)
        };
        assert_eq!(restart_with("JETMILL_COORDINATOR_RETENTION"), [failed]);
        assert_eq!(restart_with("JETMILL_COORDINATOR_KEEP_FAILED"), [""; 0]);
        assert_eq!(cluster.output(cluster.url("out")).sorted_lines().len(), 1);
        cluster.assert_no_leftovers(&cluster.url("failed"));
    }
}

#[test]
fn without_a_cluster_it_is_gc_that_applies_retention() {
    let sandbox = Sandbox::new();
    sandbox.write("jetmill.toml", "[coordinator]\nretention = '1s'");
    let failed = failed_job(&sandbox, "run", "failed");
    let job = succeeded_job(&sandbox, "run", "out");
    wait_until("the job to be old", || sandbox.jetmill("gc --dry-run").succeeds().stdout.contains(&job));
    succeeded_job(&sandbox, "run", "later");
    assert_eq!(listed_jobs(&sandbox).len(), 3);
    sandbox.jetmill("gc").succeeds();
    assert_deleted(&sandbox, &job);
    assert!(listed_jobs(&sandbox).contains(&failed));
}

#[test]
fn each_job_adds_the_same_few_requests() {
    let sandbox = Sandbox::on(Backend::Minio);
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let endpoint = faults::proxy(sandbox.minio().port, move |_| {
        counter.fetch_add(1, SeqCst);
        Fault::None
    });
    let totals = ["a", "b", "c"].map(|name| {
        succeeded_job(&sandbox, "run", name);
        sandbox.jetmill("gc --older-than 1day").env("AWS_ENDPOINT_URL", &endpoint).succeeds();
        requests.swap(0, SeqCst)
    });
    assert_eq!([totals[1] - totals[0], totals[2] - totals[1]], [6, 6]);
}
