"""The flags that `jetmill run job.py` or `jetmill submit job.py` was given, sorted by what they bear on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# `resume` can change these, and they change no result.
_LIMITS = ("--task-memory", "--task-cpus", "--task-timeout", "--max-attempts", "--pool")
_MACHINE = ("--slots", "--memory", "--gpus", "--work-dir", "--http", "--slurm")


class SortedFlags(NamedTuple):
    work: list[str]
    """All the other words, with each value apart from its flag."""
    limits: dict[str, str]
    machine: list[str]


def sort_flags(flags: Sequence[str]) -> SortedFlags:
    groups: list[list[str]] = []
    for word in flags:
        if word.startswith("--") or not groups:
            groups.append(word.split("=", word.startswith("--")))
        else:
            groups[-1].append(word)
    return SortedFlags(
        work=[word for group in groups if group[0] not in _LIMITS + _MACHINE for word in group],
        limits={group[0]: group[1] for group in groups if group[0] in _LIMITS},
        machine=["=".join(group) for group in groups if group[0] in _MACHINE],
    )
