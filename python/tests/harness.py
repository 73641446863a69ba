"""Scripts, the command, and real servers on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

from jetmill._command import COMMAND

ROOT = Path(__file__).parents[2]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def run(*command, code=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def jetmill(*arguments, code=0):
    return run(*COMMAND, *arguments, code=code)


def write_script(source, name="job.py"):
    Path(name).write_text("import jetmill as jm\n" + textwrap.dedent(source))
    return name


def write_wheel():
    """A package that is installed nowhere."""
    with zipfile.ZipFile(name := "shout-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shout.py", "def shout(text):\n    return text.upper()\n")
        wheel.writestr("shout-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n")
        wheel.writestr(
            "shout-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("shout-1.0.dist-info/RECORD", "")
    return name


def script(source, *arguments, code=0):
    return run(sys.executable, "-B", write_script(source), *arguments, code=code)


def jobs():
    return json.loads(jetmill("jobs", "--json", "--limit", 1000).stdout)["jobs"]


def last_job():
    return json.loads(jetmill("status", "--json", jobs()[0]["id"]).stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_minio(start, directory, monkeypatch):
    """It has the bucket `bucket`, and this process gets its credentials."""
    port = free_port()
    (directory / "minio/bucket").mkdir(parents=True)
    settings = {"ROOT_USER": "jetmill", "ROOT_PASSWORD": "jetmill-test", "BROWSER": "off", "UPDATE": "off"}
    variables = {f"MINIO_{name}": value for name, value in settings.items()}
    start("minio", "server", "--address", f"127.0.0.1:{port}", directory / "minio", **variables)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "jetmill")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "jetmill-test")
    return port


class Cluster(contextlib.ExitStack):
    """NATS and a coordinator, with a store in MinIO or on disk."""

    def __init__(self, directory, monkeypatch, in_minio):
        super().__init__()
        self.directory, self.started = directory, 0
        store, port = directory / "shared", free_port()
        self.start("nats-server", "-js", "-a", "127.0.0.1", "-p", port, "-sd", directory / "nats")
        self.url = f"nats://127.0.0.1:{port}"
        if in_minio:
            store = "s3://bucket/store"
            start_minio(self.start, directory, monkeypatch)
        http = f"127.0.0.1:{free_port()}"
        timeout = {"JETMILL_COORDINATOR_WORKER_TIMEOUT": "4s"}
        self.start(*COMMAND, "coordinator", "--nats", self.url, "--store", store, "--http", http, **timeout)

    def start(self, *command, **variables):
        self.started += 1
        log = self.enter_context((self.directory / f"server-{self.started}.log").open("w"))
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=os.environ | variables)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def add_worker(self):
        """It has none of the client's own modules. Returns once the coordinator has heard of it."""
        command = [*COMMAND, "worker", "--nats", self.url, "--slots", 2, "--work-dir", self.directory]
        worker = self.start(*command, PYTHONPATH="")
        listing = [*COMMAND, "workers", "--json", "--nats", self.url]
        wait_until(
            lambda: b'"workers":[{' in subprocess.run(listing, capture_output=True, check=False).stdout
        )
        return worker
