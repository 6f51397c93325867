"""A run's progress on standard error, as a live bar or as lines in a log, and its last words on Ctrl-C."""

import math
import os
import signal
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from spikeloop.training.watcher import Watcher

LINES_IN_A_LOG = 10
SHOW_CURSOR = "\x1b[?25h"


class ProgressDisplay(Watcher):
    def __init__(self) -> None:
        self.failure: str | None = None
        self.begun = False
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=5,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._total = 0
        self._times: deque[float] = deque(maxlen=100)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def silence(self) -> None:
        self._console.quiet = True

    def compiling(self) -> None:
        self._show("Compiling")

    def trying_windows(self) -> None:
        self._show("Trying windows")

    def chose(self, message: str) -> None:
        self._console.print(message)

    def started(self, done: int, total: int) -> None:
        self._total, self.begun = total, True
        if done:
            self._console.print(f"Resuming after update {done} of {total}.")

    def validating(self) -> None:
        self._show("Validating", log=False)

    def updated(self, metrics: dict[str, Any]) -> None:
        done, now = metrics["update"], time.monotonic()
        self._times.append(now)
        if len(self._times) < 2:
            return
        # The median is deaf to pauses for compiling, which will not come again.
        left = (self._total - done) * statistics.median(b - a for a, b in pairwise(self._times))
        loss = math.nan if metrics["loss"] is None else metrics["loss"]
        skipped = f", {metrics['skipped_updates']} skipped" if metrics["skipped_updates"] else ""
        self._bar.update(self._task, total=self._total, completed=done)
        self._show(
            f"Update {done}/{self._total}, loss {loss:.3f}{skipped}, {_duration(left)} of updates left",
            log=done % math.ceil(self._total / LINES_IN_A_LOG) == 0,
        )

    def warned(self, message: str) -> None:
        self._console.print(message)

    def examining(self) -> None:
        self._show("Running the trials")

    def failed(self, message: str) -> None:
        # The message is kept for after the results, where it is seen.
        self.failure = message

    def _show(self, text: str, log: bool = True) -> None:
        self._bar.update(self._task, description=text)
        if log and not self._console.is_terminal:
            self._console.print(text)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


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
