"""How and where jobs run."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jetmill._errors import JobError
from jetmill._executors import Cluster, Executor

StrPath = str | os.PathLike[str]

_UNCHANGED: Any = object()

# Settings of the process, which are no part of a job.
_VARIABLES = {
    "store": "JETMILL_STORE",
    "cluster": "JETMILL_CLUSTER",
    "slots": "JETMILL_WORKER_SLOTS",
    "memory": "JETMILL_WORKER_MEMORY",
    "gpus": "JETMILL_WORKER_GPUS",
    "work_dir": "JETMILL_WORKER_WORK_DIR",
}

_configured: dict[str, Any] = {}

# What `jetmill run job.py` or `jetmill submit job.py` was told. See src/script.rs.
SCRIPT_VARIABLES = {"JETMILL_SCRIPT_COMMAND": os.environ.pop("JETMILL_SCRIPT_COMMAND", "{}")}
_script: dict[str, Any] = json.loads(SCRIPT_VARIABLES["JETMILL_SCRIPT_COMMAND"])


def configure(
    *,
    executor: str | Executor | None = _UNCHANGED,
    cache: bool | None = _UNCHANGED,
    resume: bool | None = _UNCHANGED,
    files: StrPath | Iterable[StrPath] | None = _UNCHANGED,
    requirements: StrPath | Iterable[str] | None = _UNCHANGED,
    wheel: StrPath | None = _UNCHANGED,
    env: Mapping[str, str] | None = _UNCHANGED,
    name: str | None = _UNCHANGED,
    pool: str | None = _UNCHANGED,
    task_memory: str | int | None = _UNCHANGED,
    task_cpus: int | None = _UNCHANGED,
    task_timeout: str | float | None = _UNCHANGED,
    max_attempts: int | None = _UNCHANGED,
    no_backups: bool | None = _UNCHANGED,
    skip_bad_records: int | None = _UNCHANGED,
    reducers: int | None = _UNCHANGED,
    split_size: str | int | None = _UNCHANGED,
    no_packing: bool | None = _UNCHANGED,
    no_recursion: bool | None = _UNCHANGED,
    shared_disk: bool | None = _UNCHANGED,
    store: StrPath | None = _UNCHANGED,
    cluster: str | None = _UNCHANGED,
    slots: int | None = _UNCHANGED,
    memory: str | int | None = _UNCHANGED,
    gpus: int | None = _UNCHANGED,
    work_dir: StrPath | None = _UNCHANGED,
) -> None:
    """Changes the settings of later actions. Those left out stay as they are, and `None` restores a default.

    - `executor`: `Slurm(...)`, `SSH(...)`, or the NATS URL of a cluster. By default jobs run on this machine.
    - `resume`: each action takes up the job that an earlier run of the script started for it.
    - `files`: files and folders that `side_file` finds in a task.
    - `requirements`: packages for tasks to install, or the path of a `requirements.txt` or a `uv.lock`.
    - `wheel`: jetmill's wheel, for workers of another platform than this machine's.

    The others are the command line's flags of the same names.

    >>> jm.configure(cache=True, slots=2, task_memory="2GiB")
    """
    given = {name: value for name, value in locals().items() if value is not _UNCHANGED}
    if given.get("files") is not None:
        given["files"] = [files] if isinstance(files, str | os.PathLike) else list(given["files"])
    if isinstance(given.get("task_timeout"), int | float):
        given["task_timeout"] = f"{given['task_timeout'] * 1000:.0f}ms"
    if not isinstance(given.get("executor"), Executor | None) and "://" not in str(executor):
        raise ValueError(
            "executor= takes a NATS URL, such as 'nats://127.0.0.1:4222', or jm.Slurm(...) or jm.SSH([...]), "
            f"not {executor!r}"
        )
    _configured.update(given)


@dataclass(frozen=True)
class Settings:
    """The settings as they were when an action began."""

    options: dict[str, Any]
    on_cluster: bool
    flags: list[str]
    """From the command line that ran the script. They beat `options`."""
    variables: dict[str, str]
    """The environment of the `jetmill` command."""
    place: list[str]
    """The flags that lead every `jetmill` command to the right cluster, or to none."""
    own_cluster: Cluster | None
    """The cluster that the executor has started, whose jobs end with the script."""

    @staticmethod
    def capture() -> Settings:
        options = {name: value for name, value in _configured.items() if value is not None}
        executor, verb = options.get("executor"), _script.get("verb")
        if verb and isinstance(executor, Executor):
            raise JobError(
                f"the script starts workers of its own: run it with `python`, not `jetmill {verb}`"
            )
        if executor and verb == "run":
            raise JobError("the script names a cluster, and `jetmill run` uses none: use `jetmill submit`")
        if executor and verb == "submit" and _script["variables"].get("JETMILL_NATS", executor) != executor:
            raise JobError("the script and `jetmill submit` name different clusters: leave one out")
        variables = {_VARIABLES[name]: str(value) for name, value in options.items() if name in _VARIABLES}
        variables |= {"JETMILL_NATS": executor} if isinstance(executor, str) else {}
        variables |= _script.get("variables", {})
        flags, on_cluster, cluster = _script.get("flags", []), bool(executor) or verb == "submit", None
        if "--slurm" in flags:
            options.setdefault("resume", True)

        # An empty URL beats a cluster that the environment or `jetmill.toml` names.
        place = [] if on_cluster else ["--nats", ""]
        if isinstance(executor, Executor):
            # Its workers are all of one pool.
            options.pop("pool", None)
            options.setdefault("shared_disk", executor.shares_disk)
            sizes = {name: options.get(name) for name in ("slots", "memory", "gpus", "work_dir")}
            cluster = executor._cluster(sizes, os.environ | variables | {"JETMILL_WORKER_POOL": "default"})
            place = ["--connection-file", cluster.connection_file]
        elif not executor and (up := _script.get("up")):
            if notice := up.pop("notice", None):
                print(notice, file=sys.stderr)
            place = ["--connection-file", up["file"]]
        return Settings(options, on_cluster, flags, variables, place, cluster)

    @property
    def skips_bad_records(self) -> bool:
        return bool(self.options.get("skip_bad_records")) or any(
            it.startswith("--skip-bad") for it in self.flags
        )

    @property
    def needs_fingerprints(self) -> bool:
        return bool(self.options.get("cache") or self.options.get("resume") or "--cache" in self.flags)
