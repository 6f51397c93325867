"""When a peer dies, XLA aborts the process with pages of its own log. So a parent waits, and says why."""

import os
import re
import signal
import sys
import tempfile
import threading
from typing import NoReturn

from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import status


def continue_supervised() -> None:
    """Returns in a child process. Python's output stays where it was, and that of libraries goes to a log."""
    if not hasattr(os, "fork"):
        raise SpikeloopError(
            "A cluster needs os.fork, which this system lacks. Run it on Linux, macOS or WSL, or use several "
            "cores in one process: --devices N for train, and --workers N for sweep."
        )
    log, (parent_gone, parent_lives) = tempfile.TemporaryFile(), os.pipe()  # noqa: SIM115 (both hold it)
    if child := os.fork():
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        _conclude(ending, log.read().decode(errors="replace"))
    os.close(parent_lives)
    threading.Thread(target=lambda: os.read(parent_gone, 1) or os._exit(1), daemon=True).start()
    sys.stdout, sys.stderr = (os.fdopen(os.dup(number), "w", buffering=1) for number in (1, 2))
    for number in (1, 2):
        os.dup2(log.fileno(), number)


def _conclude(ending: int, log: str) -> NoReturn:
    if ending in (-signal.SIGABRT, status.CLUSTER_BROKE):
        said = re.search(r"[A-Z_]{7,}: .{1,160}", log)
        print(
            "spikeloop: Another process of the cluster has stopped, or cannot be reached. To resume, start "
            "them all again." + (f" JAX said: {said[0]}" if said else ""),
            file=sys.stderr,
        )
        ending = status.CLUSTER_BROKE
    elif ending < 0:
        print(f"spikeloop: This process was ended by {signal.Signals(-ending).name}.", file=sys.stderr)
        ending = 128 - ending
    os._exit(ending)
