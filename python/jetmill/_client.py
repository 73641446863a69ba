"""Running the `jetmill` command.

It is a process of its own, so the engine's threads and signal handlers never meet the user's.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from typing import IO, Any

from jetmill._command import COMMAND
from jetmill._errors import JobError, in_pythons_words
from jetmill._flags import sort_flags
from jetmill._progress import Progress
from jetmill._settings import Settings

Status = dict[str, Any]

_stores: dict[str, str] = {}

# How `run --slurm` names a node that it has to do without.
_UNUSED_NODE = "warning: no worker on "
_RESUMES_HERE = (
    "\nThat runs on this machine, not on the executor's workers. In a Slurm allocation, add --slurm."
)


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.variables = os.environ | settings.variables
        # What the command has advised for the last job that failed.
        self.how_to_resume = ""

    def ask(self, *arguments: str) -> str:
        command = [*COMMAND, *arguments, *self.settings.place]
        done = subprocess.run(
            command, env=self.variables, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        if done.returncode:
            raise _refusal(done.stderr.decode(errors="replace"))
        return done.stdout.decode()

    def store(self) -> str:
        # A cluster may be started again with another store, so only this machine's is remembered.
        key = repr((self.variables, os.getcwd()))
        if self.settings.on_cluster or key not in _stores:
            _stores[key] = self.ask("store").removesuffix("\n")
        return _stores[key]

    def start(self, job_file: os.PathLike[str]) -> Status:
        verb = "submit" if self.settings.on_cluster else "run"
        return self.follow(verb, os.fspath(job_file), "--from-script", *self.settings.flags)

    def resume(self, job: str, limits: list[str]) -> Status:
        return self.follow("resume", job, *limits, *sort_flags(self.settings.flags).machine)

    def follow(self, *arguments: str) -> Status:
        """Runs a command that ends with its job, and returns the last status. An interrupt cancels the job."""
        variables = self.variables | {"JETMILL_STATUS_LINES": "1", "JETMILL_ENDS_WITH_STDIN": "1"}
        command = [*COMMAND, *arguments, "--json", *([] if "--nats" in arguments else self.settings.place)]
        status: Status = {}
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            Progress() as progress,
            # In a session of its own, it is not interrupted before this process has heard of it.
            subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdout
            try:
                for line in process.stdout:
                    progress.show(status := json.loads(line))
                process.wait()
            except BaseException:
                self._cancel(process, status, log)
                raise
            cluster = self.settings.own_cluster
            if process.returncode and cluster and not cluster.is_running:
                raise cluster.failure()
            log.seek(0)
            print(*(it for it in log if it.startswith(_UNUSED_NODE)), sep="", end="", file=sys.stderr)
            log.seek(0)
            if process.returncode and status.get("state") not in ("failed", "cancelled"):
                raise _refusal(log.read())
            if advice := re.search(
                r"^(\w.* finished tasks: )(jetmill resume (?s:.*))", log.read(), re.MULTILINE
            ):
                self.how_to_resume = advice[1] + self._assignments() + advice[2].rstrip()
                self.how_to_resume += _RESUMES_HERE if cluster else ""
        return status

    def _assignments(self) -> str:
        """What `configure` has set, for the start of a shell command. A URL may hold a password."""
        variables = self.settings.variables.items()
        return "".join(
            f"{name}={'URL' if '@' in value else shlex.quote(value)} " for name, value in variables
        )

    def _cancel(self, process: subprocess.Popen[bytes], status: Status, log: IO[str]) -> None:
        process.send_signal(signal.SIGTERM)
        process.communicate()
        log.seek(0)
        # The job may have started too late to be in a status.
        started = [line.split()[1] for line in log if line.startswith("job ")]
        for job in [status["id"]] if status else started[:1]:
            try:
                self.ask("cancel", job)
            except JobError as error:
                print(f"job {job} could not be cancelled: {error}", file=sys.stderr)


def _refusal(log: str) -> JobError:
    message = log.rpartition("error: ")[2].strip() or "jetmill ended without a word"
    # The user has never seen the job's file.
    _, found, problem = message.partition("job.toml, line ")
    return JobError(in_pythons_words(problem.partition(": ")[2] if found else message))
