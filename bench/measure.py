"""Running commands against the clock, and checking what they wrote."""

import hashlib
import os
import select
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path | int]

CORES = len(os.sched_getaffinity(0))
SAMPLE_SECONDS = 0.05
PF_FORKNOEXEC = 0x40


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def median(costs: Sequence[Cost]) -> Cost:
    """The median time, with the highest peak of any run."""
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs))


@dataclass(frozen=True)
class Bench:
    binary: Path
    directory: Path
    size: int
    repeats: int

    @property
    def data(self) -> Path:
        return self.directory / "data"

    @property
    def output(self) -> Path:
        return self.directory / "output"

    @property
    def scratch(self) -> Path:
        """Every contender's temporary files go here, on the same disk."""
        return self.directory / "scratch"

    def fresh(self, name: str) -> Path:
        path = self.directory / name
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def environment(self) -> dict[str, str]:
        """Without the caller's own cluster, store, cloud account and Python settings."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("JETMILL_", "AWS_", "PYTHON"))
        }
        return kept | {
            "JETMILL_STORE": str(self.directory / "store"),
            "TMPDIR": str(self.scratch),
            "LC_ALL": "C",
        }

    def embedded(self, job: Command, source: Path) -> Command:
        return [self.binary, "run", *job, "--input", source, "--output", self.output]

    def once(self, command: Command, environment: Mapping[str, str] | None = None) -> Cost:
        shutil.rmtree(self.output, ignore_errors=True)
        self.scratch.mkdir(parents=True, exist_ok=True)
        # What the last run left unwritten must not slow this one.
        os.sync()
        for argument in command:
            if isinstance(argument, Path) and argument.is_relative_to(self.data):
                read_into_cache(argument)
        with (
            (self.directory / "last.log").open("w+b") as log,
            (self.directory / "last.out").open("wb") as out,
        ):
            started = time.perf_counter()
            arguments = [str(argument) for argument in command]
            process = subprocess.Popen(
                arguments, stdout=out, stderr=log, env=environment or self.environment()
            )
            peak = watch(process.pid)
            seconds = time.perf_counter() - started
            if process.wait() != 0:
                log.seek(0)
                sys.exit(f"{' '.join(arguments)} failed:\n{log.read()[-4000:].decode(errors='replace')}")
        return Cost(seconds, peak)

    def in_turn(self, runs: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
        """Alternates the runs, so that a drift in the machine's speed falls on all of them."""
        costs: dict[str, list[Cost]] = {name: [] for name in runs}
        for _ in range(self.repeats):
            for name, run in runs.items():
                costs[name].append(cost := run())
                print(f"{name}: {cost.seconds:.2f} s, {cost.peak_bytes / 1e6:.0f} MB", file=sys.stderr)
        return {name: median(each) for name, each in costs.items()}


def read_into_cache(source: Path) -> None:
    for path in {path.resolve() for path in source.iterdir()} if source.is_dir() else [source]:
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(1 << 20)
            while file.readinto(buffer):
                pass


def watch(pid: int) -> int:
    """Waits for a process to end. Returns the peak memory of it and all below it."""
    peak, handle = 0, os.pidfd_open(pid)
    while not select.select([handle], [], [], SAMPLE_SECONDS)[0]:
        peak = max(peak, memory_of_tree(pid))
    os.close(handle)
    return peak


def memory_of_tree(pid: int) -> int:
    """Resident bytes, less those of mapped files, which are the page cache's."""
    try:
        flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return 0
    # Until it calls exec, a child shows its parent's memory.
    own = 0 if flags & PF_FORKNOEXEC else (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return own + sum(memory_of_tree(child) for thread in threads for child in children(pid, thread))


def children(pid: int, thread: str) -> list[int]:
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def parts(output: Path) -> list[Path]:
    return sorted(output.glob("part-*"))


def digest_in_order(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(1 << 22):
                digest.update(chunk)
    return digest.hexdigest()


def digest_in_any_order(files: Iterable[Path]) -> str:
    lines = sorted(line for path in files for line in path.read_bytes().splitlines())
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


class Agreement:
    """Stops the benchmark when an output differs from the first one that it saw."""

    def __init__(self, digest: Callable[[Iterable[Path]], str]) -> None:
        self.digest = digest
        self.first: tuple[str, str] | None = None

    def check(self, name: str, output: Path) -> None:
        found = self.digest(parts(output))
        self.first = self.first or (name, found)
        if found != self.first[1]:
            sys.exit(f"{name} and {self.first[0]} wrote different outputs")
