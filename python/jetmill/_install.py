"""Installing a job's requirements on a worker, once for all the jobs that have the same ones."""

import fcntl
import hashlib
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from jetmill import _engine
from jetmill._in_use import InUse

# Held until the process ends.
_environments: list[InUse] = []


def install(requirements: str) -> None:
    """Makes the packages of this `requirements.txt` importable. The launcher has found uv."""
    identity = repr((requirements, sys.version_info[:2], sysconfig.get_platform()))
    target = Path(os.environ["JETMILL_ENVIRONMENTS"], hashlib.sha256(identity.encode()).hexdigest()[:32])
    _environments.append(InUse(target))
    if not target.exists():
        # A long download, or the wait for another task's, is no hung task.
        _engine.while_loading(lambda: _build(requirements, target))
    site.addsitedir(str(target))
    os.environ["PYTHONPATH"] = str(target)
    os.environ["PATH"] = f"{target / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"


def _build(requirements: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        unfinished = target.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        command = [os.environ["JETMILL_UV"], "pip", "install", "--quiet", "--compile-bytecode", "-r", "-"]
        command += ["--python", sys.executable, "--target", str(unfinished)]
        uv = subprocess.run(command, input=requirements, text=True, capture_output=True, check=False)
        if uv.returncode:
            raise ImportError(f"the requirements cannot be installed:\n{uv.stderr.strip()}")
        unfinished.rename(target)
