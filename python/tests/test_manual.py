"""The manual's blocks, run as they are."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, free_port

from jetmill._command import COMMAND

IN_ANOTHER_TERMINAL = r"""\g<0> 2> up.log &
trap "kill $! && wait $!" EXIT
until grep -qs 'the cluster is up' up.log; do kill -0 $!; sleep 0.05; done"""


def as_shell(page):
    """A block of Python whose first line names a file is saved there. Any other is run."""
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "sh":
            # The wheel has a test of its own.
            yield re.sub(
                r"(?m)^jetmill up .*$", IN_ANOTHER_TERMINAL, re.sub(r"(?m)^pip install .*$", "", block)
            )
        else:
            name = re.match(r"# (\w+\.py)\n", block)
            yield f"{f'cat > {name[1]}' if name else 'python -'} << 'END'\n{block}END"


@pytest.mark.parametrize(
    ("page", "until", "expected"),
    [
        ("README.md", "## Commands", ["('the', "]),
        ("docs/tutorial.md", None, ["('the', ", "reused", "ZeroDivisionError", "on the cluster"]),
        ("docs/reference/python.md", None, []),
        ("docs/how-to/dedup.md", None, ['{"id":"/b","duplicate_of":"/a","similarity":1.0}']),
        ("docs/how-to/models.md", None, []),
        ("docs/how-to/python-migration.md", None, []),
    ],
)
def test_every_block_runs(page, until, expected, tmp_path):
    # Readers work in a checkout, so a block must not take `docs` for its output.
    for folder in ("samples", "docs"):
        shutil.copytree(ROOT / folder, folder)
    (tmp_path / "bin").mkdir()
    for name, command in {"jetmill": COMMAND, "python": [sys.executable]}.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    blocks = list(as_shell((ROOT / page).read_text().partition(until or "\0")[0]))
    assert blocks
    variables = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    variables["JETMILL_COORDINATOR_HTTP"] = f"127.0.0.1:{free_port()}"
    with Path("log").open("w") as log:
        command = ["bash", "-ec", "\n".join([*blocks, "exit"])]
        shell = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log, process_group=0)
        os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
    # Ends the servers that a failed block has left.
    os.killpg(shell.pid, signal.SIGKILL)
    printed = Path("log").read_text()
    assert shell.wait() == 0, printed
    assert [text for text in expected if text not in printed] == [], printed
