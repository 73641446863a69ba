"""MapReduce for Python: lazy datasets of plain values, on this machine or on a cluster.

>>> import jetmill as jm
>>> jm.from_items(["to be", "or not to be"]).flat_map(str.split).count_by().sort().take(2)
[('be', 2), ('not', 1)]
"""

from importlib import import_module as _import_module
from os import getcwd as _getcwd
from typing import TYPE_CHECKING

from jetmill._errors import JobError
from jetmill._inside import increment, side_file

# A script may change its directory, and `resume --update-code` must start it from this one again.
try:
    _STARTED_IN = _getcwd()
except FileNotFoundError:
    _STARTED_IN = "/"

if TYPE_CHECKING:
    from jetmill._dataset import Dataset
    from jetmill._executors import SSH, Slurm
    from jetmill._loops import iterate
    from jetmill._settings import configure
    from jetmill._sources import (
        from_items,
        input_list,
        read_csv,
        read_files,
        read_jsonl,
        read_parquet,
        read_tar,
        read_text,
        read_warc,
    )
    from jetmill._writes import Result, Write, run

__all__ = [
    "SSH",
    "Dataset",
    "JobError",
    "Result",
    "Slurm",
    "Write",
    "configure",
    "from_items",
    "increment",
    "input_list",
    "iterate",
    "read_csv",
    "read_files",
    "read_jsonl",
    "read_parquet",
    "read_tar",
    "read_text",
    "read_warc",
    "run",
    "side_file",
]

# Tracebacks show it.
JobError.__module__ = __name__

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Every task process imports this package, and has no use for the half that builds jobs."""
        if name not in __all__:
            raise AttributeError(f"module 'jetmill' has no attribute {name!r}")
        homes = "_executors", "_settings", "_writes", "_sources", "_loops"
        modules = (_import_module(f"jetmill.{it}") for it in homes)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
