"""`jetmill run --slurm`, inside an allocation."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import jetmill, jobs, last_job, run, wait_until
from machines import NODES
from scenario import (
    JETMILL,
    TASKS,
    assert_nothing_is_left,
    assert_same_as_local,
    machines,
    open_gate,
    started,
    write_job,
)

FINISHED = 6


def write_command():
    """The same job as a command, whose lines need no reducer."""
    write_job()
    Path("map").write_text(f"""
        read -r task rest
        touch "{Path.cwd()}/started/$task $SLURMD_NODENAME $$"
        until [ $task -lt {FINISHED} ] || [ -e "{Path.cwd()}/gate" ]; do sleep 0.05; done
        cat
    """)
    return (
        f"{JETMILL} run --slurm --map 'sh map' --file map --no-packing --no-backups --input in --output out"
    )


def time_out(slurm, job):
    run("scontrol", "update", f"JobId={job}", "EndTime=now")
    assert slurm.wait(job)[0] == "TIMEOUT"


def assert_no_finished_task_ran_again():
    runs = Counter(task for task, _ in started())
    assert [runs[task] for task in range(FINISHED)] == [1] * FINISHED and len(runs) == TASKS


def test_the_same_sbatch_continues_a_script_after_a_time_out(slurm, tmp_path):
    command = f"{JETMILL} run --slurm {write_job(first_held=FINISHED)}"
    job = slurm.sbatch("--nodes=3 --time=10", f"{command} -- cluster")
    wait_until(lambda: len(started()) >= FINISHED + 3 and last_job()["maps"]["done"] == FINISHED)
    assert machines() == set(NODES)
    time_out(slurm, job)
    assert last_job()["interrupted"]

    open_gate()
    state, log = slurm.wait(
        slurm.sbatch("--nodes=2", f"{command} --max-attempts 9 --work-dir=work -- cluster")
    )
    assert state == "COMPLETED" and len(jobs()) == 1 and Path("work").is_dir(), log
    assert_no_finished_task_ran_again()
    assert_same_as_local("cluster")
    assert_nothing_is_left(tmp_path / "state")


def test_the_same_sbatch_continues_a_job_and_then_has_nothing_to_do(slurm):
    def sbatch(flags=""):
        state, log = slurm.wait(slurm.sbatch("--nodes=2", f"{command} {flags}"))
        assert state == "COMPLETED", log
        return log

    command = write_command() + " --overwrite"
    # Two tasks of two CPUs leave the nodes with four slots in all.
    job = slurm.sbatch("--nodes=2 --ntasks=2 --cpus-per-task=2", command)
    wait_until(lambda: len(started()) >= FINISHED + 4 and last_job()["maps"]["done"] == FINISHED)
    run("scancel", job)
    slurm.wait(job)

    open_gate()
    assert "continuing job" in sbatch("--task-memory=600MiB")
    assert_no_finished_task_ran_again()
    assert "has done this already" in sbatch() and len(jobs()) == 1

    os.remove("in/00")
    assert "the input has changed" in sbatch()
    Path("map").write_text("cat")
    assert "the code has changed" in sbatch()
    jetmill("run", "sort", "--input=in", "--output=out", "--overwrite")
    assert "no longer in place" in sbatch() and len(jobs()) == 5


def test_a_cancelled_worker_is_started_again(slurm):
    job = slurm.sbatch("--nodes=3", write_command())
    wait_until(lambda: len(started()) >= FINISHED + 3)
    run("scancel", f"{job}.0")
    wait_until(lambda: len(started()) >= FINISHED + 4)
    open_gate()
    state, log = slurm.wait(job)
    assert state == "COMPLETED" and "starting it again" in log, log


@pytest.mark.parametrize("gpus", ["--gpus=3", "--ntasks=4 --gpus-per-task=1", "--gres=gpu:2"])
def test_a_worker_has_all_the_gpus_of_its_node(slurm, gpus):
    Path("in").write_text("a\n")
    command = (
        f"{JETMILL} run --slurm --map 'printenv CUDA_VISIBLE_DEVICES' --input in --output out --task-gpus"
    )
    state, log = slurm.wait(slurm.sbatch(f"--nodes=2 {gpus}", f"{command} 3; {command} 2"))
    assert state == "COMPLETED" and "and this run has" in log and "no worker on" not in log, log
    assert "ask sbatch for more GPUs" in log, log
    assert Path("out/part-00000").read_text().strip() == "0,1"


def test_a_task_that_fits_no_node_is_told_to_ask_slurm_for_more(slurm):
    Path("in").write_text("a\n")
    command = f"{JETMILL} run --slurm sort --input in --output out"
    misfits = "--task-memory 1GiB", "--task-cpus 64", "--slots 1 --task-cpus 2"
    _, log = slurm.wait(slurm.sbatch("--mem=1000", "; ".join(f"{command} {flags}" for flags in misfits)))
    for advice in "ask sbatch for more --mem", "ask sbatch for more CPUs", "raise --slots to 2":
        assert log.count(advice) == 1, log


def test_a_worker_shares_its_node_with_other_steps_and_ignores_a_laptops_settings(slurm):
    Path("in").write_text("a\n")
    Path("jetmill.toml").write_text("[worker]\nslots = 1\n")
    beside = "srun sh -c 'touch up; sleep 1000' & until [ -e up ]; do sleep 0.05; done"
    command = f"{JETMILL} run --slurm --map false --task-cpus 3 --input in --output out"
    _, log = slurm.wait(slurm.sbatch("--exclusive", f"{beside}; {command}"))
    assert re.search(r"jetmill resume \w+ --slurm", log), log
    assert "leave out the `srun`" in slurm.wait(slurm.sbatch("--nodes=2", f"srun {command}"))[1]


def test_outside_an_allocation_it_is_refused():
    Path("in").write_text("a\n")
    assert "sbatch" in jetmill("run", "--slurm", "sort", "--input=in", "--output=out", code=2).stderr
