"""A run's progress as one line of text, for a terminal or a notebook to show."""

import math
import statistics
import time
from collections import deque
from itertools import pairwise

from spikeloop._util.types import Json
from spikeloop.training.watcher import Watcher

MILESTONES = 10
"""Among the updates of a run."""


class StatusWatcher(Watcher):
    def __init__(self) -> None:
        self.done = 0
        self.total: int | None = None
        """None until the updates begin."""
        self._return: float | None = None
        """Of the latest validation, in an environment."""
        self._times: deque[float] = deque(maxlen=100)

    def show(self, status: str, milestone: bool = True) -> None:
        """Only milestones are worth a line in a log."""
        raise NotImplementedError

    def compiling(self) -> None:
        self.show("Compiling")

    def trying_windows(self) -> None:
        self.show("Trying windows")

    def started(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def shortened(self, total: int) -> None:
        self.total = total
        self.show(f"The validations have levelled out, so the run will end at update {total}.")

    def validating(self) -> None:
        self.show("Validating", milestone=False)

    def updated(self, metrics: dict[str, Json]) -> None:
        self.done = done = metrics["update"]
        self._return = metrics.get("validation", {}).get("return", {}).get("mean_return", self._return)
        self._times.append(time.monotonic())
        if not self.total or len(self._times) < 2:
            return
        # The median is deaf to pauses for compiling, which will not come again.
        left = (self.total - done) * statistics.median(b - a for a, b in pairwise(self._times))
        loss = math.nan if metrics["loss"] is None else metrics["loss"]
        skipped = f", {metrics['skipped_updates']} skipped" if metrics["skipped_updates"] else ""
        # The loss of a step says little of an episode that may end at any time.
        standing = f"loss {loss:.3f}" if self._return is None else f"return {self._return:.1f}"
        self.show(
            f"Update {done}/{self.total}, {standing}{skipped}, {duration(left)} of updates left",
            milestone=done % math.ceil(self.total / MILESTONES) == 0,
        )

    def examining(self) -> None:
        self.show("Running the trials")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
