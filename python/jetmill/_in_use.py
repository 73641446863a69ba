"""Keeping `jetmill gc` away from a folder that this process uses. `housekeeping/src/folders.rs` is the other side."""

import contextlib
import fcntl
import os
import weakref
from pathlib import Path


class InUse:
    """The folder, which need not exist yet, is safe for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        marker = folder.with_suffix(".in-use")
        # Where the marker cannot be made or locked, `gc` cannot do that either, and leaves the folder alone.
        with contextlib.suppress(OSError):
            weakref.finalize(self, _let_go, _lock(marker), marker, folder)
            os.utime(marker)


def _lock(marker: Path) -> int:
    marker.parent.mkdir(parents=True, exist_ok=True)
    while True:
        descriptor = os.open(marker, os.O_RDONLY | os.O_CREAT, 0o666)
        with contextlib.ExitStack() as unless_locked:
            unless_locked.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            # `gc` deletes the marker along with the folder, and may have done so during the wait.
            if os.fstat(descriptor).st_nlink:
                unless_locked.pop_all()
                return descriptor


def _let_go(descriptor: int, marker: Path, folder: Path) -> None:
    with contextlib.suppress(OSError):
        if folder.exists():
            os.utime(marker)
        else:
            # This fails while another process is about to make the folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            marker.unlink()
    os.close(descriptor)
