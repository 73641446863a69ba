"""The systemd units, and a store that several users share, set up as the manual says."""

import configparser
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, run, wait_until
from machines import is_listening
from scenario import EXECUTABLE

UNITS = ROOT / "deploy/systemd"
GROUP, SERVICE, FIRST_USER, SECOND_USER = 60_000, 60_001, 60_002, 60_003
JOB = "wordcount --input in --file in --output out --overwrite --cache --reducers 1"


@pytest.fixture
def shared(monkeypatch):
    """A group's folder, with the programs in it, since other users may have no way into the checkout."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, 0, GROUP)
        os.chmod(folder, 0o2770)
        for program in (EXECUTABLE, shutil.which("nats-server")):
            os.chmod(shutil.copy(program, folder), 0o755)
        monkeypatch.chdir(folder)
        Path("in").write_text("a\n")
        Path("in").chmod(0o644)
        monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
        monkeypatch.setenv("JETMILL_STORE", f"{folder}/store")
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def as_user(user, line):
    own = f"umask 002; export USER=u{user} XDG_STATE_HOME=$PWD/state-{user}; exec {line}"
    return "setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={GROUP}", "sh", "-c", own


def test_systemd_accepts_the_units():
    for unit in UNITS.glob("*.service"):
        # It wants the programs to be installed.
        Path(unit.name).write_text(re.sub(r"ExecStart=\S+", "ExecStart=/bin/true", unit.read_text()))
    assert "jetmill" not in run("systemd-analyze", "verify", *Path.cwd().glob("*.service")).stderr


def test_the_units_commands_make_a_cluster_for_other_users(shared, up, monkeypatch):
    for name, value in re.findall(r"(?m)^(\w+)=(.*)", (UNITS / "jetmill.env").read_text()):
        monkeypatch.setenv(name, value.replace("/var/lib/jetmill", str(shared)))
    shutil.copy(UNITS / "nats.conf", shared)
    assert "JETMILL_NATS_TOKEN" in run("nats-server", "--config=nats.conf", "-t", code=1).stderr
    monkeypatch.setenv("JETMILL_NATS_TOKEN", "t0123")
    for name in ("nats", "coordinator", "worker"):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(UNITS / f"jetmill-{name}.service")
        line = unit["Service"]["ExecStart"].replace("/etc/jetmill", str(shared))
        up.start(name, *as_user(SERVICE, line), RUNTIME_DIRECTORY=f"{shared}/run")
    wait_until(lambda: is_listening(4222) and (shared / "store/id").exists())

    for user in (FIRST_USER, SECOND_USER):
        run(*as_user(user, f"jetmill submit {JOB}"))
        assert Path("out/part-00000").read_text() == "a\t1\n"
    assert "refused" in run("env", "JETMILL_NATS_TOKEN=wrong", "jetmill", "workers", code=2).stderr
    up.close()


def test_users_share_jobs_and_the_cache(shared):
    def status(user, line, code=0):
        return json.loads(run(*as_user(user, f"jetmill {line} --json"), code=code).stdout)

    status(FIRST_USER, f"run {JOB}")
    assert status(SECOND_USER, f"run {JOB}")["maps"]["reused"] == 1
    failed = status(
        FIRST_USER, f"run --map 'cat {shared}/later' --input in --output other --max-attempts 1", 1
    )
    run(*as_user(FIRST_USER, "touch later"))
    assert status(SECOND_USER, f"resume {failed['id']}")["state"] == "succeeded"
