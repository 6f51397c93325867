"""A run's progress on standard error, as a live bar or as lines in a log, and its last words on Ctrl-C."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from spikeloop.training.status import StatusWatcher

SHOW_CURSOR = "\x1b[?25h"


class ProgressDisplay(StatusWatcher):
    def __init__(self) -> None:
        super().__init__()
        self.failure: str | None = None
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

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def silence(self) -> None:
        self._console.quiet = True

    def show(self, status: str, milestone: bool = True) -> None:
        self._bar.update(self._task, description=status, total=self.total, completed=self.done)
        if milestone and not self._console.is_terminal:
            self._console.print(status)

    def chose(self, message: str) -> None:
        self._console.print(message)

    def started(self, done: int, total: int) -> None:
        super().started(done, total)
        if done:
            self._console.print(f"Resuming after update {done} of {total}.")

    def warned(self, message: str) -> None:
        self._console.print(message)

    def failed(self, message: str) -> None:
        # The message is kept for after the results, where it is seen.
        self.failure = message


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
