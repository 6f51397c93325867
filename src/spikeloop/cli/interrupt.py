"""Ctrl-C during a run."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def farewell_on_interrupt(message: Callable[[], str]) -> Iterator[None]:
    """Say what `message` gives, then die of the signal.

    `KeyboardInterrupt` will not do: JAX's callbacks can swallow it, and Python crashes if it shuts down
    while XLA compiles. Nothing needs tidying, since a run may be killed at any moment.
    """

    def leave(*_: object) -> None:
        os.write(2, f"{SHOW_CURSOR * sys.stderr.isatty()}\n{message()}\n".encode())
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
