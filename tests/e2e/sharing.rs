//! Jobs that share a cluster: fair shares, pools, and what fits where.

use crate::crash::gates::*;
use crate::harness::*;

fn running_maps(cluster: &Cluster, job: &str) -> u64 {
    cluster.status(job)["maps"]["running"].as_u64().unwrap()
}

#[test]
fn a_small_job_is_not_stuck_behind_a_large_one() {
    let cluster = Cluster::start(Backend::Disk, 1);
    let (large, small) = (Gates::named(&cluster, "large"), Gates::named(&cluster, "small"));
    MAPS.iter().for_each(|task| large.hold(task));
    let large_job = cluster.submit(large.job());
    large.wait_for_start("a", 1);
    large.wait_for_start("b", 1);
    let small_job = cluster.submit(small.job());
    wait_for_reason(&cluster, &small_job, "busy with other jobs");

    // The slot that comes free is the newcomer's share. Its map is held too, to see who has what.
    small.hold("a");
    large.release("a");
    large.release("c");
    large.release("d");
    small.wait_for_start("a", 1);
    assert_eq!((running_maps(&cluster, &large_job), running_maps(&cluster, &small_job)), (1, 1));
    assert!(large.starts("f").is_empty());

    small.release("a");
    ["b", "e", "f"].iter().for_each(|task| large.release(task));
    small.finishes(&cluster, &small_job);
    large.finishes(&cluster, &large_job);
}

#[test]
fn a_job_runs_only_in_its_pool() {
    let mut cluster = Cluster::start(Backend::Disk, 1);
    let (special, ordinary) = (Gates::named(&cluster, "special"), Gates::named(&cluster, "ordinary"));
    let job = cluster.submit(format!("{} --pool big", special.job()));
    ordinary.finishes(&cluster, &cluster.submit(ordinary.job()));
    assert_eq!(wait_for_reason(&cluster, &job, "no workers in pool `big`")["state"], "pending");

    add_worker(&mut cluster, "big", "--pool big");
    special.finishes(&cluster, &job);
    assert!(MAPS.iter().flat_map(|task| special.starts(task)).all(|start| start.worker == "big"));
}

#[test]
fn a_job_that_fits_nowhere_says_so_and_waits_for_a_larger_worker() {
    let mut cluster = Cluster::start(Backend::Disk, 1);
    let gates = Gates::new(&cluster);
    let mut submit = cluster.jetmill("submit --task-cpus 3").line(gates.job()).spawn();
    assert!(submit.wait_for_log("no worker in pool `default` fits").contains("3 CPUs"));
    add_worker(&mut cluster, "large", "--slots 3");
    submit.wait().succeeded();
    gates.assert_output(&cluster);
}

#[test]
fn a_worker_never_overcommits_its_memory_or_its_cpus() {
    for (worker, task) in [("--slots 6 --memory 150MiB", ""), ("--slots 5", "--task-cpus 2")] {
        let mut cluster = Cluster::start(Backend::Disk, 0);
        add_worker(&mut cluster, "only", worker);
        let gates = Gates::new(&cluster);
        let running = cluster.path("running").display().to_string();
        cluster.write("running/.keep", "");
        let count =
            format!("touch {running}/$$; sleep 0.2; ls {running} | wc -l >>{running}.seen; rm {running}/$$");
        MAPS.iter().for_each(|task| gates.begin_with(task, &count));
        gates.hold("a");
        gates.hold("b");
        let job = cluster.submit(format!("{} {task}", gates.job()));
        gates.wait_for_start("a", 1);
        gates.wait_for_start("b", 1);
        assert_eq!(running_maps(&cluster, &job), 2);

        gates.release("a");
        gates.release("b");
        gates.finishes(&cluster, &job);
        assert!(cluster.read_text("running.seen").lines().all(|seen| seen == "1" || seen == "2"));
    }
}

#[test]
fn a_large_task_gets_its_turn_among_small_ones() {
    let cluster = Cluster::start(Backend::Disk, 1);
    let (small, large) = (Gates::named(&cluster, "small"), Gates::named(&cluster, "large"));
    MAPS.iter().for_each(|task| small.hold(task));
    let small_job = cluster.submit(small.job());
    small.wait_for_start("a", 1);
    small.wait_for_start("b", 1);
    let large_job = cluster.submit(format!("{} --task-cpus 2", large.job()));
    wait_for_reason(&cluster, &large_job, "busy with other jobs");

    // Were the first free slot refilled at once, both would never be free together.
    small.release("a");
    wait_for_maps(&cluster, &small_job, 1);
    small.release("b");
    cluster.wait_for_status(&large_job, "the large job to start", |status| status["state"] == "running");
    MAPS[2..].iter().for_each(|task| small.release(task));
    large.finishes(&cluster, &large_job);
    small.finishes(&cluster, &small_job);
}

#[test]
fn a_pools_job_is_not_resumed_on_a_laptop_where_it_would_wait_for_ever() {
    let cluster = Cluster::start(Backend::Disk, 0);
    cluster.write("in", "a\n");
    let job = cluster.submit("sort --input in --output out --pool big");
    cluster.jetmill(format!("cancel {job}")).succeeds();
    let resume = cluster.jetmill(format!("resume {job} --store {}", cluster.store()));
    resume.env_remove("JETMILL_NATS").exits(2).says("name the cluster with --nats");
}
