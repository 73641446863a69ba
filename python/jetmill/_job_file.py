"""Writing steps as a `job.toml` and the files that it ships."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jetmill import _engine, _task
from jetmill._capture import Captured, Definitions, capture
from jetmill._environment import Environment
from jetmill._errors import JobError
from jetmill._flags import sort_flags
from jetmill._graph import InputList, Items, Read, Resources
from jetmill._items import StoredItems
from jetmill._plan import Branch, Repeat, Step
from jetmill._settings import Settings
from jetmill._stages import Maps, Reduces

# Half is for the engine's buffers, which are touched only as they fill. The rest holds numpy and pyarrow many times.
DEFAULT_MEMORY = "1GiB"

THREAD_VARIABLES = [
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON", "NUMBA")
] + ["POLARS_MAX_THREADS", "VECLIB_MAXIMUM_THREADS"]

# The options of `configure` that are keys of the file.
JOB_KEYS = [
    "cache",
    "pool",
    "task_timeout",
    "max_attempts",
    "no_backups",
    "skip_bad_records",
    "reducers",
    "split_size",
    "no_packing",
    "no_recursion",
    "shared_disk",
]

SHIPPING_FLAGS = ("--file", "--archive", "--reduce-file")
MAX_NAMES_IN_STEP = 4


class JobFile:
    """`broadcast` has the definitions of the records that broadcast joins have brought into the steps."""

    def __init__(
        self, settings: Settings, directory: Path, items: StoredItems, broadcast: Definitions
    ) -> None:
        self.settings, self.directory, self.items, self.broadcast = settings, directory, items, broadcast
        self.environment = Environment.of(settings, directory)
        self.steps: dict[str, dict[str, Any]] = {}
        # By step, the code that its records may need.
        self.definitions: list[Definitions] = []
        self.needed: set[str] = set()
        # The environment variables that the code mentions.
        self.variables: set[str] = set()

    def add(self, step: Step, max_splits: int | None) -> dict[str, Any]:
        """Returns the step's table, to which its output can be added."""
        name = self._unique("+".join(step.names[:MAX_NAMES_IN_STEP]).replace("/", " ") or "copy")
        inputs: list[dict[str, Any]] = []
        earlier = [self.broadcast]
        for place, branch in enumerate(step.branches):
            tables, definitions = self._source(branch)
            if branch.input.reader == "values" and not step.dedup:
                # Their lines hold any bytes. With an encoding given, the engine does not doubt that they are text.
                tables = [it | {"encoding": "utf-8"} for it in tables]
            inputs += tables if step.dedup else [table | {"map": str(place)} for table in tables]
            earlier.append(definitions)
        if step.later_code:
            earlier.append(capture(step.later_code, Definitions(), "iterate's step").definitions)
        table: dict[str, Any]
        if step.dedup:
            param = {"similarity": step.dedup.similarity, "field": "text", "id": "id"}
            table, definitions = {"job": "dedup", "param": param}, Definitions.merged(earlier)
        else:
            table, definitions = self._run_python(step, name, Definitions.merged(earlier), max_splits)
        table |= {"input": inputs} | self._resources(step.resources or Resources())
        if step.repeat:
            table["repeat"] = self._repeat(step.repeat)
        self.definitions.append(definitions)
        self.steps[name] = table
        return table

    def _run_python(
        self, step: Step, name: str, earlier: Definitions, max_splits: int | None
    ) -> tuple[dict[str, Any], Definitions]:
        keeps_values = not step.writes_documents and (step.output is None or step.output.url is None)
        inputs = tuple(it.input for it in step.branches)
        maps = Maps(inputs, step.shuffle, keeps_values and not step.shuffle, max_splits, step.slow_batch)
        last = capture(maps, earlier, f"`{name}`")
        table: dict[str, Any] = {"job": "./python", "file": self._ship("map", last, name)}
        if step.shuffle:
            last = capture(Reduces(step.reduce_ops, keeps_values), last.definitions, f"`{name}`")
            # Kept from the maps, it is no part of their keys. That costs the reduces processes of their own.
            key = "reduce-file" if self.settings.needs_fingerprints else "file"
            table[key] = table.get(key, []) + self._ship("reduce", last, name)
        # A file with a part of its own is not signed again when others are added.
        signs_each_file = step.writes_documents and self.settings.needs_fingerprints
        if signs_each_file or all(isinstance(it.source, Items) for it in step.branches):
            table["no-packing"] = True
        if step.is_async:
            table["no-backups"] = True
        if step.writes_documents:
            table["output-format"] = "jsonl"
        return table, last.definitions

    def _repeat(self, repeat: Repeat) -> dict[str, Any]:
        names, counter = list(self.steps), repeat.loop.until_zero
        table = {
            "at-most": repeat.loop.at_most,
            "replaces": names[repeat.start],
            "with": [names[it] for it in repeat.others],
        }
        return table | ({"until-zero": f"python.{counter}"} if counter else {})

    def _unique(self, name: str) -> str:
        numbered = (f"{name} ({number})" for number in range(2, len(self.steps) + 3))
        return next(it for it in (name, *numbered) if it not in self.steps)

    def _source(self, branch: Branch) -> tuple[list[dict[str, Any]], Definitions]:
        source = branch.source
        if isinstance(source, int):
            return [
                {"from": f"{list(self.steps)[source]}/{branch.named_output}".removesuffix("/")}
            ], self.definitions[source]
        if isinstance(source, Read):
            tables = [{**_input_table(url), **source.flags} for url in source.urls]
            return tables, source.definitions or Definitions()
        folder, definitions = self.items.store(source)
        return [{"path": str(folder)}], definitions

    def _resources(self, resources: Resources) -> dict[str, Any]:
        options = self.settings.options
        cpus = resources.cpus or options.get("task_cpus", 1)
        if not isinstance(cpus, int):
            raise TypeError(f"cpus= takes a whole number, not {cpus!r}")
        # A fixed seed makes the order of a set, and so the output, the same in every task.
        env = (
            dict.fromkeys(THREAD_VARIABLES, str(cpus))
            | {"PYTHONHASHSEED": "0"}
            | dict(options.get("env", {}))
        )
        given = {"task-gpus": resources.gpus, "rows-per-task": resources.rows_per_task}
        return {key: it for key, it in given.items() if it is not None} | {
            "task-cpus": cpus,
            "task-memory": resources.memory or options.get("task_memory", DEFAULT_MEMORY),
            "env": env,
        }

    def _ship(self, side: str, captured: Captured, step: str) -> list[str]:
        self.needed |= captured.modules.needed
        pickle, modules = (self.directory / f"{len(self.steps)}-{side}{it}" for it in (".pickle", "-modules"))
        pickle.write_bytes(captured.pickled)
        captured.modules.copy_to(modules)
        ending = "pickle"
        if self.settings.needs_fingerprints:
            ending = self._fingerprint(captured, step) + _task.KEYED_BY_NAME
        return [
            f"{pickle.name}#{_task.PICKLES[side]}{ending}",
            *([f"{modules.name}#{_task.MODULES[side]}"] * modules.exists()),
        ]

    def _fingerprint(self, captured: Captured, step: str) -> str:
        from jetmill._fingerprint import fingerprint

        modules = {name: file.read_bytes() for name, file in sorted(captured.definitions.modules.items())}
        code = b" ".join([captured.pickled, *modules.values()])
        mentioned = (name for name in os.environ if name.isprintable() and os.fsencode(name) in code)
        self.variables |= {name for name in mentioned if not _engine.is_place_variable(name)}
        try:
            return fingerprint(
                [captured.value, captured.definitions.classes, modules, self.environment.versions]
            )
        except Exception as error:
            print(
                f"note: `{step}` is never reused, since its code cannot be hashed: {error}", file=sys.stderr
            )
            return uuid.uuid4().hex

    def _shipped(self) -> list[str]:
        files = [os.fspath(file) for file in self.settings.options.get("files", [])]
        files = [file if "://" in file else os.path.abspath(os.path.expanduser(file)) for file in files]
        return files + [f"{path}#{name}" for name, path in self.environment.files.items()]

    def identity(self) -> tuple[str, str]:
        """A hash of the steps and of their inputs as they are now, and one of the resources that tasks get."""
        inputs = [it for step in self.steps.values() for it in step["input"]]
        urls = [it["path"] for it in inputs if "path" in it]
        urls += [file.partition("#")[0] for file in self._shipped() if _task.KEYED_BY_NAME not in file]
        flags, limits, _ = sort_flags(self.settings.flags)
        urls += [path.partition("#")[0] for flag, path in itertools.pairwise(flags) if flag in SHIPPING_FLAGS]
        try:
            files = [_engine.list_files(url) for url in urls]
            files += [
                _engine.listed_files(it["list"], it.get("input-prefix")) for it in inputs if "list" in it
            ]
        except OSError as error:
            raise JobError(str(error)) from None
        variables = sorted((name, os.environ[name]) for name in self.variables)
        steps = [
            {key: it for key, it in step.items() if key != "task-memory"} for step in self.steps.values()
        ]
        keys = {key: self.settings.options.get(key) for key in JOB_KEYS}
        work = _digest(
            (steps, files, variables, keys["reducers"], keys["split_size"], keys["skip_bad_records"], flags)
        )
        return work[:24], _digest((self.steps, keys, sorted(limits.items())))[:4]

    def limit_flags(self) -> list[str] | None:
        """The flags with which `resume` gives an earlier job these limits. Steps that differ in memory have none."""
        memory, *others = {step["task-memory"] for step in self.steps.values()}
        options = {key: self.settings.options.get(key) for key in ("pool", "task_timeout", "max_attempts")}
        limits = {f"--{key.replace('_', '-')}": value for key, value in options.items() if value is not None}
        limits |= {} if others else {"--task-memory": memory}
        limits |= sort_flags(self.settings.flags).limits
        return [f"{flag}={value}" for flag, value in limits.items()] if "--task-memory" in limits else None

    def write(self, name: str, overwrite: bool) -> Path:
        requirements = self.environment.requirements
        missing = sorted(it for it in self.needed if requirements is None and not _task.is_installed(it))
        if missing:
            raise JobError(
                f"the job imports {', '.join(missing)}: install that, or give configure(requirements=...)"
            )
        needs = {"python": _task.PYTHON, "jetmill": _engine.VERSION, "requirements": requirements}
        (self.directory / _task.NEEDS).write_text(json.dumps(needs | {"modules": sorted(self.needed)}))
        (self.directory / "python").write_text(self.environment.launcher, "utf-8")

        top = {key.replace("_", "-"): it for key, it in self.settings.options.items() if key in JOB_KEYS}
        top |= {"name": name, "overwrite": overwrite, "wide": True, "file": [_task.NEEDS, *self._shipped()]}
        lines = [f"{key} = {_toml(value)}" for key, value in top.items()]
        for step, table in self.steps.items():
            lines += [f"[steps.{_toml(step)}]", *(f"{key} = {_toml(value)}" for key, value in table.items())]
        (self.directory / "job.toml").write_text("\n".join(lines), "utf-8")
        return self.directory / "job.toml"


def _input_table(url: str | InputList) -> dict[str, str]:
    if isinstance(url, str):
        return {"path": url}
    return {"list": url.url} | ({"input-prefix": url.prefix} if url.prefix else {})


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(it)}" for key, it in value.items()) + "}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=os.fspath).replace("\x7f", "\\u007f")
