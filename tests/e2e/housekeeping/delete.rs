//! `jetmill delete`.

use super::*;
use crate::cli::job_of;
use crate::dashboard::http::get;

#[test]
fn a_deleted_job_is_unknown_to_every_command_and_its_output_stays() {
    for backend in BACKENDS {
        check_deletion(&Sandbox::on(backend), "run", |_| ());

        let mut cluster = Cluster::start(backend, 1);
        let address = cluster.coordinators[0].http_address();
        let pages = |job: &str| [format!("/jobs/{job}"), format!("/api/v1/jobs/{job}")];
        let answers = |job: &str| pages(job).map(|page| get(&address, &page).status);
        let job = check_deletion(&cluster, "submit", |job| assert_eq!(answers(job), [200; 2]));
        assert_eq!((answers(&job), get(&address, "/").status), ([404; 2], 200));
    }
}

/// `look` has its turn just before the job is deleted.
fn check_deletion(sandbox: &Sandbox, verb: &str, look: impl Fn(&str)) -> String {
    let [job, other] = ["out", "other"].map(|name| succeeded_job(sandbox, verb, name));
    let output = sandbox.output(sandbox.url("out"));
    // A live coordinator then has the job in memory.
    sandbox.jetmill(format!("logs {job} s0-map-00000")).succeeds().prints("out");
    assert_eq!(listed_jobs(sandbox).len(), 2);
    look(&job);

    sandbox.jetmill(format!("delete {}", &job[..8])).succeeds().says(format!("deleting job {job}"));
    for verb in ["logs", "wait", "cancel", "resume", "delete", "cache why"] {
        sandbox.jetmill(format!("{verb} {job}")).exits(2).says(format!("there is no job {job}"));
    }
    assert_deleted(sandbox, &job);
    assert_eq!((sandbox.output(sandbox.url("out")), listed_jobs(sandbox)), (output, vec![other]));
    job
}

#[test]
fn a_running_job_must_be_cancelled_first() {
    for backend in BACKENDS {
        let cluster = Cluster::start(backend, 1);
        // An embedded run shares the store with the cluster.
        for verb in ["submit", "run"] {
            let (gate, input, output) = (Gate::new(&cluster), cluster.url("in"), cluster.url(verb));
            cluster.write(&input, "a\n");
            let line = format!("{verb} --map {} --input {input} --output {output}", gate.command());
            let mut client = cluster.jetmill(line).env("JETMILL_STORE", cluster.store()).spawn();
            let job = job_of(&mut client);
            gate.wait_until_reached();
            for place in [String::new(), format!("--store {}", cluster.store())] {
                cluster
                    .jetmill(format!("delete {job} {place}"))
                    .exits(2)
                    .says("is running")
                    .says("Cancel it first");
            }
            cluster.jetmill(format!("cancel {job}")).succeeds();
            client.wait().exited(1);
            cluster.jetmill(format!("delete {job}")).succeeds().says("cancelled");
            assert_deleted(&cluster, &job);
        }
    }
}

#[test]
fn what_a_failed_job_staged_goes_and_the_older_output_there_stays() {
    for backend in [Backend::Disk, Backend::Minio, Backend::MinioCopying] {
        let sandbox = Sandbox::on(backend);
        let output = sandbox.url("out");
        succeeded_job(&sandbox, "run", "out");
        let older = sandbox.output(&output);
        let job = failed_job(&sandbox, "run", "out");
        assert!(sandbox.output(&output) != older || sandbox.minio().open_uploads() > 0);

        sandbox.jetmill(format!("delete {job}")).succeeds().says("the work that `resume` needs");
        assert_deleted(&sandbox, &job);
        sandbox.assert_no_leftovers(&output);
        assert_eq!(sandbox.output(&output), older);
    }
}

#[test]
fn a_killed_run_loses_its_locks_and_keeps_the_output_that_it_committed() {
    for backend in BACKENDS {
        let sandbox = Sandbox::on(backend);
        let (gate, output) = (Gate::new(&sandbox), sandbox.url("out"));
        let steps = "[steps.first]\njob = 'wordcount'\noutput = '${output}/first'
            [steps.last]\nfrom = 'first'\noutput = '${output}/last'";
        sandbox.write("job.toml", format!("{steps}\nmap = {}", gate.command()));
        sandbox.write("in", "a\n");
        let mut run = sandbox.jetmill(format!("run job.toml --input in --output {output}")).spawn();
        let job = job_of(&mut run);
        gate.wait_until_reached();
        run.kill();
        assert!(sandbox.files(&output).contains(&"last/_jetmill/lock-0".to_owned()));

        sandbox.jetmill(format!("delete {job}")).succeeds().says("interrupted");
        assert_deleted(&sandbox, &job);
        assert_eq!(sandbox.files(&output), ["first/_SUCCESS", "first/part-00000"]);
        assert_eq!(sandbox.files("../home/.local/state/jetmill/origins"), [""; 0]);
    }
}

#[test]
fn unfetched_output_is_named_before_it_goes_and_stays_while_another_job_reads_it() {
    let cluster = Cluster::start(Backend::Minio, 1);
    cluster.write("in", "a\n");
    let job = cluster.submit("sort --input in --output local");
    cluster.wait_for_status(&job, "the job to succeed", |status| status["state"] == "succeeded");
    let (gate, unfetched) = (Gate::new(&cluster), format!("{}/jobs/{job}/output/0", cluster.store()));
    cluster.write("list", format!("{unfetched}/part-00000\n"));
    for (input, output) in [(format!("--input {unfetched}"), "one"), ("--input-list list".into(), "two")] {
        let reader =
            cluster.submit(format!("--map {} {input} --output {}", gate.command(), cluster.url(output)));
        let reason = format!("job {reader} reads its output");
        cluster.jetmill(format!("delete {job}")).exits(2).says(&reason);
        cluster.jetmill("gc --older-than 0s").succeeds().says(&reason);
        cluster.jetmill(format!("cancel {reader}")).succeeds();
        cluster.jetmill(format!("delete {reader}")).succeeds();
    }

    let deliveries = || cluster.files("../home/.local/state/jetmill/deliveries");
    assert_eq!(deliveries(), [job.as_str()]);
    cluster.jetmill(format!("delete {job}")).succeeds().says("of output that was never fetched");
    assert_deleted(&cluster, &job);
    assert_eq!(deliveries(), [""; 0]);
}

#[test]
fn jobs_of_every_released_store_can_be_deleted() {
    let sandbox = Sandbox::new();
    sandbox.command("cp").arg("-rT").arg(repository("tests/stores/v1")).arg(sandbox.store()).succeeds();
    let jobs = listed_jobs(&sandbox);
    sandbox.jetmill("gc --older-than 0s").succeeds().prints("deleted 2 jobs");
    jobs.iter().for_each(|job| assert_deleted(&sandbox, job));
    assert_eq!(sandbox.jetmill("cache list --json").succeeds().json()["entries"], 2);
}
