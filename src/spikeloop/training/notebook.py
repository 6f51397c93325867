"""A progress bar in a notebook. It is an output that IPython updates in place, so it needs no widgets."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from types import ModuleType

from spikeloop.training.status import StatusWatcher, duration
from spikeloop.training.watcher import Watcher

REFRESH_SECONDS = 0.2


class ProgressBar:
    """It appears when it first has something to show."""

    def __init__(self, ipython: ModuleType) -> None:
        self._handle = ipython.display.DisplayHandle()
        self._share: float | None = None
        self._begun, self._shown_at = time.monotonic(), -math.inf

    def show(self, status: str, share: float | None, at_once: bool = True) -> None:
        """With no `share`, the bar says only that work goes on."""
        self._share, now = share, time.monotonic()
        if not at_once and now - self._shown_at < REFRESH_SECONDS:
            return
        value = "" if share is None else f' value="{share:.3f}"'
        forms = {"text/plain": status, "text/html": f"<p><progress{value}></progress> {escape(status)}</p>"}
        (self._handle.update if self._shown_at > -math.inf else self._handle.display)(forms, raw=True)
        self._shown_at = now

    def end(self, finished: bool) -> None:
        if self._shown_at > -math.inf:
            status = (
                f"{'Done in' if finished else 'Stopped after'} {duration(time.monotonic() - self._begun)}"
            )
            self.show(status, 1 if finished else self._share or 0)


@contextmanager
def notebook_bar(wanted: bool) -> Iterator[ProgressBar | None]:
    """None in a script, and in IPython's terminal, which has no kernel."""
    ipython = sys.modules.get("IPython")
    if not (wanted and ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield None
        return
    bar, finished = ProgressBar(ipython), False
    try:
        yield bar
        finished = True
    finally:
        bar.end(finished)


@contextmanager
def watcher_or_default(own: Watcher | None) -> Iterator[Watcher]:
    with notebook_bar(wanted=own is None) as bar:
        yield _BarWatcher(bar) if bar else own or Watcher()


class _BarWatcher(StatusWatcher):
    def __init__(self, bar: ProgressBar) -> None:
        super().__init__()
        self._bar = bar

    def show(self, status: str, milestone: bool = True) -> None:
        self._bar.show(status, self.done / self.total if self.total else None, at_once=milestone)
