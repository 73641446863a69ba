"""`jetmill up --slurm`, `worker --slurm` and `jm.Slurm`."""

import json
import re
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from harness import jetmill, run, wait_until
from machines import HOSTS, NODES
from scenario import (
    JETMILL,
    assert_nothing_is_left,
    assert_same_as_local,
    machines,
    open_gate,
    started,
    workers,
    write_job,
)

import jetmill as jm


def test_a_job_on_slurm_and_ssh_outlives_scancel_and_gives_the_bytes_of_a_local_run(slurm, ssh, up, tmp_path):
    up.launch("--ssh", ",".join(HOSTS), "--slots=1", "--slurm", "--max-workers=3", "--", "--exclusive")
    assert slurm.jobs() == {}
    submit = up.submit(write_job(), "--", "cluster")
    wait_until(lambda: machines() == {*NODES, *HOSTS})
    first = slurm.active_jobs()
    assert len(first) == 3

    run("scancel", *first[:2])
    wait_until(lambda: sum(machine in NODES for _, machine in started()) >= 5)
    assert len(slurm.active_jobs()) == 3 and len(slurm.jobs()) == 5
    open_gate()
    up.succeeds(submit)
    assert_same_as_local("cluster")

    up.stop()
    assert slurm.active_jobs() == [] and list(Path().glob("slurm-*")) == []
    assert_nothing_is_left(tmp_path / "state")


def test_workers_take_what_slurm_gives_and_go_back_when_idle(slurm, up):
    options = "--cpus-per-task=3", "--mem=1000", "--gres=gpu:1"
    up.launch("--slurm", "--max-workers=1", "--idle-timeout=1s", "--", *options)
    Path("in").write_text("a\n")
    hold = f"until [ -e {Path('gate').absolute()} ]; do sleep 0.05; done; echo $CUDA_VISIBLE_DEVICES"
    submit = up.submit("--map", hold, "--task-gpus=1", "--reducers=0", "--input=in", "--output=out")
    (worker,) = wait_until(lambda: [it for it in workers() if it["used"].get("gpus")])
    assert worker["capacity"] == {"cpus": 3, "memory": 800 << 20, "gpus": 1}
    open_gate()
    up.succeeds(submit)
    assert Path("out/part-00000").read_text().strip() == "0"
    wait_until(lambda: not slurm.active_jobs() and not workers())
    up.wait_for("gave back to Slurm")


def test_a_worker_hands_its_task_back_before_the_time_limit(slurm, up):
    up.launch("--no-local-worker")
    Path("in").write_text("a\n")
    job = jetmill("submit", "--detach", "--map=sleep 1000", "--input=in", "--output=out").stdout.strip()
    state, log = slurm.wait(slurm.sbatch("--time=1", f"exec {JETMILL} worker --slurm"))
    assert state == "COMPLETED" and "taking no more tasks" in log, log
    maps = json.loads(jetmill("status", "--json", job).stdout)["maps"]
    assert (maps["running"], maps["failed"]) == (0, 0)


def test_the_executor_keeps_its_workers_between_actions_and_gives_them_back(slurm, tmp_path):
    def place(_):
        import os

        return os.environ["SLURM_JOB_ID"], os.environ["SLURM_CPUS_PER_TASK"]

    jm.configure(executor=jm.Slurm("--partition=main", max_workers=1, cpus_per_task=2), pool="other")
    places = [jm.from_items([0]).map(place).collect() for _ in range(2)]
    jm.configure(executor=None)
    assert places == [[(job, "2") for job in slurm.jobs()]] * 2
    assert slurm.active_jobs() == []
    assert_nothing_is_left(tmp_path / "state")


def test_a_killed_script_gives_its_workers_back_and_resumes(slurm, up, tmp_path):
    job = write_job("executor=jm.Slurm(max_workers=1), resume=True", first_held=5)
    script = up.start("script", sys.executable, job, "cluster")
    wait_until(lambda: len(started()) == 6)
    script.kill()
    wait_until(lambda: not slurm.active_jobs() and not list(tmp_path.glob("state/jetmill/clusters/*/*")))
    open_gate()
    run(sys.executable, job, "cluster")
    assert [task for task, _ in started()][:8] == [0, 1, 2, 3, 4, 5, 5, 6]
    assert_same_as_local("cluster")


def test_a_job_that_a_killed_cluster_left_queued_joins_no_other(slurm, up):
    flags = "--slurm", "--max-workers=1", "--", "--hold"
    up.launch(*flags)
    Path("in").write_text("a\n")
    jetmill("submit", "--detach", "sort", "--input=in", "--output=out")
    (orphan,) = wait_until(slurm.active_jobs)
    up.process.kill()
    up.process.wait()

    up.launch(*flags)
    run("scontrol", "release", orphan)
    wait_until(lambda: slurm.jobs()[orphan] == "FAILED")
    assert workers() == []


def test_nobody_is_told_to_start_a_worker_that_slurm_has_queued(slurm, up):
    up.launch("--slurm", "--", "--hold")
    Path("in").write_text("a\n")
    job = jetmill("submit", "--detach", "sort", "--input=in", "--output=out").stdout.strip()
    wait_until(lambda: "Slurm has not started a worker yet" in jetmill("status", job).stdout)
    assert "asks Slurm for them" in jetmill("workers").stderr
    with urlopen(re.search(r"http://\S+", up.log())[0]) as response:
        page = response.read().decode()
    assert "Slurm has not started one yet" in page and "jetmill worker" not in page


def test_a_task_that_fits_no_worker_is_told_to_ask_slurm_for_more(slurm, up):
    up.launch("--slurm", "--max-workers=1", "--", "--mem=1000")
    Path("in").write_text("a\n")
    job = jetmill(
        "submit", "--detach", "sort", "--task-memory=1GiB", "--input=in", "--output=out"
    ).stdout.strip()
    wait_until(lambda: "Ask sbatch for larger workers" in jetmill("status", job).stdout)


def test_mistakes_are_named(slurm, monkeypatch):
    assert "nowhere" in jetmill("up", "--slurm", "--", "--partition=nowhere", code=2).stderr
    assert "--max-workers" in jetmill("up", "--slurm", "--", "--nodes=2", code=2).stderr
    assert "no Slurm job" in jetmill("worker", "--slurm", "--nats=127.0.0.1:1", code=2).stderr

    jm.configure(executor=jm.Slurm(), work_dir="/dev/null/work")
    with pytest.raises(jm.JobError, match="no worker can start under Slurm: .*/dev/null/work"):
        jm.from_items([0]).count()

    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nonexistent")
        assert "cannot run `sbatch`" in jetmill("up", "--slurm", code=2).stderr
