"""`jetmill up --ssh` and `jm.SSH`."""

import functools
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import jetmill, run, start_minio, wait_until
from machines import HOSTS, processes_here
from scenario import (
    EXECUTABLE,
    assert_nothing_is_left,
    assert_same_as_local,
    cluster_processes,
    machines,
    open_gate,
    workers,
    write_job,
)

import jetmill as jm


def test_the_executor_uses_every_host(ssh, up, tmp_path):
    script = up.start("script", sys.executable, write_job(f"executor=jm.SSH({HOSTS}), slots=1"), "cluster")
    wait_until(lambda: machines() == set(HOSTS))
    open_gate()
    up.succeeds(script)
    assert_nothing_is_left(tmp_path / "state")
    assert_same_as_local("cluster")


def test_secrets_reach_a_host_and_no_command_line(ssh, up, monkeypatch):
    port = start_minio(functools.partial(up.start, "minio"), up.here, monkeypatch)
    wait_until(lambda: subprocess.call(["curl", "-sf", f"http://127.0.0.1:{port}/minio/health/cluster"]) == 0)
    up.launch("--ssh=alpha", "--no-local-worker", "--store=s3://bucket/store", command=[EXECUTABLE])
    Path("in").write_text("a\n")
    mapper = 'echo $TEST_HOST $AWS_ACCESS_KEY_ID $JETMILL_NATS_TOKEN; "$JETMILL_BIN" --version'
    output = jetmill("submit", "--map", mapper, "--reducers=0", "--input=in", "--output=-").stdout
    assert output.split()[:3] == ["alpha", "jetmill", "jetmill"]

    token = re.search(r"nats://(\w+)@", up.log())[1]
    assert [line for line in processes_here().values() if token in line or "jetmill-test" in line] == []
    listeners = [line.split()[3] for line in run("ss", "-Hltn").stdout.splitlines()]
    assert listeners and all(address.startswith(("127.", "[::1]")) for address in listeners), listeners


def test_a_worker_reconnects_and_ends_with_a_killed_cluster(ssh, up):
    up.launch("--ssh=alpha", "--no-local-worker")
    (copy,) = ssh.cache("alpha").glob("jetmill/programs/*/jetmill")
    before = copy.stat().st_ino, workers()[0]["id"]
    (link,) = [pid for pid, line in processes_here().items() if " -R " in line]
    os.kill(link, signal.SIGKILL)
    wait_until(lambda: [it for it in workers() if it["id"] != before[1] and it["id"].startswith("alpha-")])
    assert copy.stat().st_ino == before[0]

    up.process.kill()
    wait_until(lambda: not cluster_processes())


def test_a_connection_that_the_user_has_open_is_used(ssh, up):
    ssh.config.write_text(f"ControlPath {ssh.here}/%n\n" + ssh.config.read_text())
    ssh.start("master", "ssh", "-M", "-N", "alpha")
    wait_until((ssh.here / "alpha").exists)
    # No new login can succeed now, as where each needs a second factor.
    (ssh.here / "key.pub").unlink()
    up.launch("--ssh=alpha", "--no-local-worker")
    assert len(workers()) == 1
    up.stop()
    wait_until(lambda: not cluster_processes())


def test_hosts_that_fail_are_named_and_the_others_work(ssh, up):
    up.launch("--ssh=alpha, down,closed,", "--no-local-worker")
    assert re.search("no worker on down: .*Connection refused", up.log()), up.log()
    assert re.search("no worker on closed: .*AllowTcpForwarding", up.log()), up.log()
    assert [it["id"].split("-")[0] for it in workers()] == ["alpha"]


def test_a_host_that_cannot_reach_the_store_is_named(ssh):
    # To each process, this is a folder in its own working directory.
    jm.configure(executor=jm.SSH("beta"), store="/proc/self/cwd/store")
    with pytest.raises(jm.JobError, match="no worker on beta: cannot use the store.*same path"):
        jm.from_items([0]).count()


def test_a_host_name_is_never_an_option(ssh):
    assert "no worker on -V" in jetmill("up", "--ssh=-V", "--no-local-worker", code=2).stderr
    assert "names no host" in jetmill("up", "--ssh=", code=2).stderr
