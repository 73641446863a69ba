"""Executors that start a cluster of their own, for as long as a script uses them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence

from jetmill._command import COMMAND
from jetmill._errors import JobError


class Cluster:
    """A `jetmill up` that ends when its stdin closes, and so with this process, however that ends."""

    def __init__(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self._owner = os.getpid()
        self._log: list[str] = []
        self.connection_file = ""
        self._process = subprocess.Popen(
            [*COMMAND, "up", "--private", "--no-local-worker", "--log-format=text", *arguments],
            env={**variables, "JETMILL_ENDS_WITH_STDIN": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            # Ctrl-C cancels the action that is running, and leaves the cluster for the next.
            start_new_session=True,
        )
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        assert self._process.stdout
        try:
            with self._process.stdout as answer:
                self.connection_file = json.loads(answer.readline() or '""')
            if not self.connection_file:
                raise self.failure()
        except BaseException:
            self.stop()
            raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None and os.path.exists(self.connection_file)

    def failure(self) -> JobError:
        """Why the cluster has ended."""
        self._watcher.join()
        return JobError("\n".join(self._log) or "the executor's cluster has ended")

    def stop(self) -> None:
        # A child that was forked from this process runs the same finalizers.
        if os.getpid() == self._owner and self._process.stdin:
            self._process.terminate()
            self._process.wait()
            self._process.stdin.close()

    def _watch(self) -> None:
        assert self._process.stderr
        with self._process.stderr as log:
            for line in log:
                kind, _, message = line.rstrip().partition(": ")
                if kind == "error" or (kind == "warning" and not self.connection_file):
                    self._log.append(message)
                if kind != "error":
                    print(line, end="", file=sys.stderr)


class Executor:
    """Starts its cluster at the first action, and stops it when it is closed, dropped, or the script ends."""

    shares_disk = False

    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments
        self._clusters: dict[str, Cluster] = {}
        self._starting = threading.Lock()
        weakref.finalize(self, _stop_all, self._clusters)

    def close(self) -> None:
        """Gives the workers back now. A later action starts new ones."""
        _stop_all(self._clusters)

    def _cluster(self, sizes: Mapping[str, object], variables: Mapping[str, str]) -> Cluster:
        """Actions share a cluster unless they differ in its store or in the size of its workers."""
        flags = _flags(sizes)
        key = repr((flags, variables.get("JETMILL_STORE")))
        with self._starting:
            if key not in self._clusters or not self._clusters[key].is_running:
                self._clusters[key] = Cluster([*flags, *self._arguments], variables)
            return self._clusters[key]


def _stop_all(clusters: dict[str, Cluster]) -> None:
    while clusters:
        clusters.popitem()[1].stop()


class SSH(Executor):
    """Runs actions on a worker on each of `hosts`, which your own `ssh` must reach without a prompt.

    >>> jm.configure(executor=jm.SSH(["gpu1", "gpu2"]), store="s3://bucket/jetmill")
    """

    def __init__(self, hosts: str | Sequence[str]) -> None:
        names = hosts if isinstance(hosts, str) else ",".join(hosts)
        if not names.strip(", "):
            raise ValueError("SSH needs at least one host")
        super().__init__([f"--ssh={names}"])


class Slurm(Executor):
    """Runs actions on workers that it asks Slurm for while there is a backlog, and gives back when they are idle.

    The other arguments are options of `sbatch`, and describe one worker. `True` stands for one that takes no value.

    >>> jm.configure(executor=jm.Slurm(max_workers=8, partition="gpu", cpus_per_task=16, time="4:00:00"))
    >>> jm.configure(executor=jm.Slurm("--gres=gpu:1", "--mem=64G"))
    """

    shares_disk = True

    def __init__(
        self,
        *sbatch_arguments: str,
        max_workers: int | None = None,
        idle_timeout: str | float | None = None,
        **sbatch_options: str | int | bool | None,
    ) -> None:
        if isinstance(idle_timeout, int | float):
            idle_timeout = f"{idle_timeout * 1000:.0f}ms"
        own = _flags({"max_workers": max_workers, "idle_timeout": idle_timeout})
        super().__init__(["--slurm", *own, "--", *sbatch_arguments, *_flags(sbatch_options)])


def _flags(options: Mapping[str, object]) -> list[str]:
    given = {name.replace("_", "-"): it for name, it in options.items() if it is not None and it is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]
