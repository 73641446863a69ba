"""Running a graph as a job, and reading what it leaves."""

from __future__ import annotations

import atexit
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetmill import _engine, _update
from jetmill._capture import Definitions
from jetmill._client import Client, Status
from jetmill._errors import JobError, in_pythons_words
from jetmill._failure import failure
from jetmill._graph import Node, Output, Read
from jetmill._in_use import InUse
from jetmill._items import StoredItems
from jetmill._job_file import JobFile
from jetmill._plan import plan
from jetmill._progress import printable
from jetmill._settings import Settings
from jetmill._values import Pickles

# Findings that advise a flag which the package sets already.
_UNSHOWN = {"narrow", "partition_columns"}

# The inputs of jobs that can be resumed. What `materialize` stored must outlast the script for those.
_still_needed: set[str] = set()


@dataclass
class Stored:
    """Records that a job has left on this machine."""

    folder: Path
    definitions: Definitions
    may_have_more: bool
    """Whether the job read only the first splits of its input."""
    is_kept: bool
    in_use: InUse | None

    def lines(self) -> Iterator[bytes]:
        for part in parts_of(str(self.folder)):
            with open(part, "rb") as file:
                yield from file

    def records(self) -> Iterator[Any]:
        return map(Pickles(self.definitions.classes).codec.parse_line, self.lines())

    def discard(self) -> None:
        if not self.is_kept and str(self.folder) not in _still_needed:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.in_use = None

    def discard_at_exit(self) -> None:
        owner = os.getpid()
        # A child that was forked from this process runs the same handlers.
        atexit.register(lambda: self.discard() if os.getpid() == owner else None)


def parts_of(output: str) -> list[str]:
    parts = json.loads(_engine.read(f"{output}/_SUCCESS") or b"{}").get("parts")
    if parts is None:
        raise JobError(f"the job's output is not at {output}")
    return [f"{output}/{part['name']}" for part in parts if not part["name"].startswith("_")]


def store(node: Node, max_splits: int | None = None) -> Stored:
    action = _Action([Output(node)], max_splits)
    status = action.run()
    may_have_more = status["maps"]["total"] == action.max_splits
    return Stored(action.folder, action.job.definitions[-1], may_have_more, action.is_resumed, action.in_use)


def write(outputs: Sequence[Output]) -> Status:
    action = _Action(outputs)
    if job := action.place.earlier_job():
        return action.status_of(job)
    if any(output.overwrite for output in outputs):
        # A job replaces all its outputs or none.
        for output in outputs:
            if not output.overwrite and _engine.read(f"{output.url}/_SUCCESS") is not None:
                raise JobError(f"the output {output.url} exists already: give overwrite=True to replace it")
    return action.run()


class _Action:
    def __init__(self, outputs: Sequence[Output], max_splits: int | None = None) -> None:
        _update.stop_if_done()
        self.outputs, self.max_splits, self.place = outputs, max_splits, _update.Place(outputs)
        self.settings = Settings.capture()
        self.is_resumed = bool(self.settings.options.get("resume"))
        self.client = Client(self.settings)
        self.store = self.client.store()
        try:
            _engine.load_settings(self.settings.variables.get("JETMILL_CONFIG"))
        except OSError as error:
            raise JobError(str(error)) from None
        # Workers see a store that is a directory. For one in a bucket, the command copies local files to and fro.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jetmill")
        # Each bucket store has its own folder, so that `jetmill gc` on one leaves the others' files alone.
        of_bucket = cache / "python" / self.store.replace("://", "/", 1)
        self.root = of_bucket if "://" in self.store else Path(self.store, "python")
        self.folder = self.root / f"records-{uuid.uuid4().hex}"
        self.in_use: InUse | None = None

    def run(self) -> Status:
        items = StoredItems(self.root, self.settings.needs_fingerprints)
        with tempfile.TemporaryDirectory(prefix="jetmill-") as directory:
            try:
                status = self._run_job(Path(directory), items)
            except (JobError, SystemExit):
                items.discard()
                raise
        # The items of a job that can be resumed stay for that.
        if status["resumable"]:
            sources = (it.source for step in self.steps.values() for it in step.branches)
            urls = (url for it in sources if isinstance(it, Read) for url in it.urls)
            _still_needed.update(url for url in urls if isinstance(url, str))
        else:
            items.discard()
        if status["state"] != "succeeded":
            error = failure(
                status, self.store, self.root, self.steps, Definitions.merged(self.job.definitions)
            )
            # The command finishes one action. That is of use to a write, or to a script that then takes the job up.
            is_worth_resuming = status["maps"]["done"] and (self.outputs[0].url or self.is_resumed)
            if is_worth_resuming and _update.script() and self.client.how_to_resume:
                error.add_note(self.client.how_to_resume)
            raise error
        self.place.note_success(status["id"])
        for finding in status["findings"]:
            if finding["kind"] not in _UNSHOWN:
                print(f"note: {printable(in_pythons_words(finding['message']))}", file=sys.stderr)
        return status

    def status_of(self, job: str) -> Status:
        status: Status = json.loads(self.client.ask("status", "--json", job))
        return status

    def _run_job(self, directory: Path, items: StoredItems) -> Status:
        broadcast: list[Definitions] = []

        def lines_of(node: Node) -> list[bytes]:
            stored = store(node)
            broadcast.append(stored.definitions)
            lines = list(stored.lines())
            stored.discard()
            return lines

        steps = plan(self.outputs, lines_of, not self.settings.skips_bad_records)
        self.job = JobFile(self.settings, directory, items, Definitions.merged(broadcast))
        if len(steps) > 1 or steps[0].shuffle:
            self.max_splits = None
        for step in steps:
            table = self.job.add(step, self.max_splits)
            if step.output and step.output.url:
                table |= {"output": step.output.url, **step.output.flags}

        self.steps = dict(zip(self.job.steps, steps, strict=True))

        name = self.settings.options.get("name") or _default_name(list(self.job.steps)[-1])
        overwrite = any(output.overwrite for output in self.outputs)
        if self.is_resumed:
            identity, resources = self.job.identity()
            name, self.folder = f"{name} {identity}-{resources}", self.root / f"records-{identity}"
        if not self.outputs[0].url:
            self.in_use = InUse(self.folder)
        if not self.place.is_wanted:
            self.place.check_may_run()
            if self.is_resumed and (status := self._adopt(identity, resources)):
                return status
        if not self.outputs[0].url:
            self.root.mkdir(parents=True, exist_ok=True)
            table["output"], overwrite = str(self.folder), self.is_resumed
        job_file = self.job.write(name, overwrite)
        self.place.describe(directory, steps, Definitions.merged(self.job.definitions).modules.values())
        if self.place.is_wanted:
            self.place.hand_over(directory)
        status = self.client.start(job_file)
        return self._stamp(status) if self.is_resumed else status

    def _adopt(self, identity: str, resources: str) -> Status | None:
        """Follows the earlier job that did the same work, if there is one and its output is still in place."""
        jobs = json.loads(self.client.ask("jobs", "--json", "--limit", "1", "--search", identity))["jobs"]
        if not jobs:
            return None
        status = self.status_of(jobs[0]["id"])
        limits = [] if status["name"].endswith(resources) else self.job.limit_flags()
        goes_on_by_itself = self.settings.on_cluster and not self.settings.own_cluster
        if status["state"] == "succeeded" or goes_on_by_itself and not status["ended_at"]:
            status = self.client.follow("wait", status["id"])
        elif limits is not None and (status["resumable"] or not (status["ended_at"] or limits)):
            status = self.client.resume(status["id"], limits)
        else:
            return None
        if status["state"] == "succeeded" and not self.outputs[0].url:
            # `resume --update-code` changes a job's identity, and not its folder.
            self.folder = Path(status["steps"][-1]["output"])
            self.in_use = InUse(self.folder)
        stamp, versions = self._stamp_file(status), self._output_versions()
        is_in_place = versions and (not stamp.exists() or stamp.read_text() == versions)
        return self._stamp(status) if is_in_place or status["state"] != "succeeded" else None

    def _stamp(self, status: Status) -> Status:
        """Notes which output the job left, so that another job's in the same place is never taken for it."""
        if status["state"] == "succeeded":
            self.root.mkdir(parents=True, exist_ok=True)
            self._stamp_file(status).write_text(self._output_versions())
        return status

    def _stamp_file(self, status: Status) -> Path:
        return self.root / f"output-of-{status['id']}"

    def _output_versions(self) -> str:
        try:
            return repr([_engine.list_files(output.url or str(self.folder)) for output in self.outputs])
        except OSError:
            return ""


def _default_name(last_step: str) -> str:
    script = getattr(sys.modules["__main__"], "__file__", "")
    return f"{Path(script).name}: {last_step}" if script.endswith(".py") else last_step
