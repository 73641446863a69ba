"""The `jetmill` command.

Workers start it again for every task process, so it can also run as a script, without the rest of the package.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys

# Isolated, so that a job's PYTHONPATH cannot reach it, and with no site-packages, which are slow to find.
COMMAND = [sys.executable, "-I", "-S", os.path.abspath(__file__)]


def main(program: str | None = None) -> int:
    if __package__:
        from jetmill import _engine
    else:
        sys.path.append(os.path.dirname(__file__))
        import _engine  # type: ignore[import-not-found, no-redef]

    # Python changes these as it starts, and the engine and users' commands must find them as they were.
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    if sys.flags.utf8_mode and os.environ.get("LC_CTYPE") == "C.UTF-8":
        del os.environ["LC_CTYPE"]

    if os.environ.pop("JETMILL_ENDS_WITH_STDIN", None):
        _thread.start_new_thread(_end_with_stdin, ())
    return _engine.main([program or os.path.abspath(sys.argv[0]), *sys.argv[1:]], COMMAND, _engine.__file__)


def _end_with_stdin() -> None:
    """Stops a script's job if the script is killed, so that running it again can take the job up."""
    os.read(0, 1)
    os.kill(os.getpid(), _signal.SIGTERM)


if __name__ == "__main__":
    # A copy that `jetmill up --ssh` has made is started by a script of its own.
    sys.exit(main(os.environ.get("JETMILL_BIN") or os.path.join(os.path.dirname(sys.executable), "jetmill")))
