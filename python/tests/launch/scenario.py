"""A job that says where its tasks run, and that can be held halfway; and a `jetmill up` to run it on."""

import json
import os
import shlex
from pathlib import Path

from harness import ROOT, jetmill, run, wait_until, write_script
from machines import Daemons, processes_here

from jetmill._command import COMMAND

EXECUTABLE = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/jetmill"
JETMILL = shlex.join(COMMAND)
TASKS = 24


def write_job(configure="", first_held=0):
    """Each task notes its number and its machine in `started/`. From `first_held` on, they then wait for `gate`."""
    Path("started").mkdir(exist_ok=True)
    Path("in").mkdir(exist_ok=True)
    for task in range(TASKS):
        Path(f"in/{task:02}").write_text("".join(f"{task} {row} {row * task % 7}\n" for row in range(50)))
    return write_script(f"""
        import os, sys, time, uuid
        here = os.getcwd()

        def parse(line):
            task, row, key = line.split()
            if row == "0":
                machine = os.environ.get("TEST_HOST") or os.environ.get("SLURMD_NODENAME", "here")
                open(f"{{here}}/started/{{task}} {{machine}} {{uuid.uuid4()}}", "w").close()
                while int(task) >= {first_held} and not os.path.exists(f"{{here}}/gate"):
                    time.sleep(0.05)
            return key, f"{{task}}.{{row}}"

        jm.configure(no_packing=True, no_backups=True, reducers=3)
        if sys.argv[1] != "local":
            jm.configure({configure})
        rows = jm.read_text("in").map(parse).group_by(0, lambda key, rows: [(key, [row[1] for row in rows])])
        rows.write_jsonl(sys.argv[1])
    """)


def started():
    """The task and the machine of each attempt so far."""
    return sorted((int(name[0]), name[1]) for name in (it.name.split() for it in Path("started").iterdir()))


def machines():
    return {machine for _, machine in started()}


def open_gate():
    Path("gate").touch()


def assert_same_as_local(output):
    jetmill("run", "job.py", "--", "local")
    files = [{file.name: file.read_bytes() for file in Path(it).iterdir()} for it in (output, "local")]
    assert files[0] == files[1] and len(files[0]) == 4


def workers():
    return json.loads(jetmill("workers", "--json").stdout)["workers"]


def cluster_processes():
    return [
        line for line in processes_here().values() if "nats-server" in line or "--connection-file" in line
    ]


def assert_nothing_is_left(state):
    wait_until(lambda: not cluster_processes())
    assert list(state.glob("jetmill/clusters/*/*")) == []


class Up(Daemons):
    def launch(self, *flags, command=COMMAND, **variables):
        (self.here / "up.log").unlink(missing_ok=True)
        self.process = self.start("up", *command, "up", *flags, **variables)
        self.wait_for("the cluster is up")
        return self

    def log(self):
        return (self.here / "up.log").read_text()

    def wait_for(self, text, times=1):
        wait_until(lambda: self.log().count(text) >= times or self.process.poll() is not None)
        assert self.log().count(text) >= times, self.log()

    def submit(self, *arguments):
        return self.start("submit", *COMMAND, "submit", *arguments)

    def succeeds(self, process):
        assert process.wait(120) == 0, run("tail", "-n", "40", *self.here.glob("*.log")).stdout

    def stop(self):
        self.process.terminate()
        self.succeeds(self.process)
