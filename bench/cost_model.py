#!/usr/bin/env python3
"""The requests that a sort makes of S3, and what they cost. docs/design/scale.md has its results.

It repeats the engine's sizes, so `bench/run requests` checks it against real runs.
"""

import argparse
from dataclasses import dataclass
from math import ceil

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# AWS's list prices for S3 Standard in us-east-1, in dollars. A listing costs as a write does, and deleting is free.
READ_PRICE, WRITE_PRICE = 0.4e-6, 5e-6
# The requests a second that AWS states for one prefix.
READ_RATE, WRITE_RATE = 5_500, 3_500

# A line of 100 bytes loses its line break in the shuffle, and gains two lengths.
SHUFFLE_GROWTH = 1.0105


@dataclass(frozen=True)
class Requests:
    """Those of one kind, and where they go."""

    what: str
    place: str
    reads: int = 0
    writes: int = 0


@dataclass(frozen=True)
class Sort:
    """Lines that do not compress, on tasks with the default memory."""

    size: int
    files: int
    maps: int
    reducers: int
    processes: int

    @property
    def map_bytes(self) -> int:
        return int(self.size * SHUFFLE_GROWTH / self.maps)

    @property
    def merges(self) -> int:
        """As in coordinator/src/machine/merging.rs."""
        segment = self.map_bytes // self.reducers
        if self.maps * self.reducers < 20_000 or segment >= MIB:
            return 0
        by_disk = max(8 * GIB, segment * self.maps) // self.map_bytes
        width = min(8 * MIB // segment, by_disk, 2**21 // self.reducers, self.maps // 8, 128)
        return ceil(self.maps / width) if min(width, self.reducers) >= 4 else 0

    @property
    def shuffle_prefixes(self) -> int:
        return 256 if self.maps * self.reducers >= 20_000 else 1

    def requests(self) -> list[Requests]:
        return [*self.planning(), *self.mapping(), *self.merging(), *self.reducing(), *self.committing()]

    def planning(self) -> list[Requests]:
        places = min(max(8 * self.reducers, 64), 2048)
        # A place of the sample takes a request for its records, and one for the start of its file.
        reads = self.files * (self.files < self.maps) + places + min(places, self.files) * 2
        return [
            Requests("Planning", "input", reads=reads, writes=2 * ceil(self.files / 1000)),
            Requests("Planning", "other", writes=1),
        ]

    def mapping(self) -> list[Requests]:
        split = self.size / self.maps
        # The first MiB and the file's start are fetched ahead, and the end of the last line comes last.
        reads = 3 if split >= 256 * MIB else 2 + ceil((split - MIB) / (8 * MIB))
        plan_reads = self.processes + 2 * self.maps * (self.maps > 4_000)
        return [
            Requests("Maps", "input", reads=self.maps * reads),
            Requests("Maps", "other", reads=plan_reads + self.processes),
            *shuffle_uploads("Maps", self.maps, self.map_bytes),
        ]

    def merging(self) -> list[Requests]:
        if not self.merges:
            return []
        return [
            Requests("Merges", "shuffle", reads=2 * self.maps),
            Requests("Merges", "other", reads=self.processes, writes=1),
            *shuffle_uploads("Merges", self.merges, self.map_bytes * self.maps // self.merges),
        ]

    def reducing(self) -> list[Requests]:
        sources = self.merges or self.maps
        is_indexed = sources >= 16 and self.reducers >= 4
        pages = ceil(self.reducers / (32 * MIB // (40 * sources))) * is_indexed
        return [
            Requests("The segment index", "shuffle", reads=pages * sources),
            Requests("The segment index", "other", reads=self.reducers * is_indexed, writes=pages),
            Requests("Reduces", "shuffle", reads=sources * self.reducers * (1 if is_indexed else 2)),
            Requests("Reduces", "output", writes=self.reducers * (1 + parts(self.size // self.reducers))),
            Requests("Reduces", "other", reads=self.processes, writes=1 + 2 * self.reducers),
        ]

    def committing(self) -> list[Requests]:
        return [
            Requests("The commit", "output", reads=2 * self.reducers, writes=self.reducers),
            Requests(
                "The commit", "other", reads=2 * self.reducers, writes=ceil((self.maps + self.merges) / 1000)
            ),
        ]


def parts(size: int) -> int:
    """As in storage/src/part_buffer.rs."""
    return ceil(size / (8 * MIB if size < 256 * MIB else min(size * 9 // 16, 256 * MIB)))


def shuffle_uploads(what: str, count: int, size: int) -> list[Requests]:
    if size < 8 * MIB:
        return [Requests(what, "shuffle", writes=count)]
    # An upload is begun, written down, completed, and then checked.
    return [
        Requests(what, "shuffle", reads=count, writes=count * (parts(size) + 2)),
        Requests(what, "other", writes=count),
    ]


def dollars(reads: int, writes: int) -> float:
    return reads * READ_PRICE + writes * WRITE_PRICE


def totals(requests: list[Requests]) -> tuple[int, int]:
    return sum(it.reads for it in requests), sum(it.writes for it in requests)


def report(sort: Sort) -> str:
    requests, lines = sort.requests(), ["| Stage | Reads | Writes | Dollars |", "|---|---:|---:|---:|"]
    for what in [*dict.fromkeys(it.what for it in requests), "In all"]:
        reads, writes = totals([it for it in requests if what in (it.what, "In all")])
        lines.append(f"| {what} | {reads:,} | {writes:,} | {dollars(reads, writes):.2f} |")
    lines += ["", "| Place | Prefixes | Minutes for one prefix |", "|---|---:|---:|"]
    for place in dict.fromkeys(it.place for it in requests):
        reads, writes = totals([it for it in requests if it.place == place])
        prefixes = sort.shuffle_prefixes if place == "shuffle" else 1
        minutes = (reads / READ_RATE + writes / WRITE_RATE) / prefixes / 60
        lines.append(f"| {place} | {prefixes} | {minutes:.1f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terabytes", type=float, default=100)
    for name, default in (("files", 50_000), ("maps", 200_000), ("reducers", 5_000), ("processes", 8_000)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"({default})")
    given = parser.parse_args()
    print(report(Sort(int(given.terabytes * 1e12), given.files, given.maps, given.reducers, given.processes)))


if __name__ == "__main__":
    main()
