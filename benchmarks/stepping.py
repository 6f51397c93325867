"""python -m stepping WORLD RECIPE CHANGES: the seconds of one update, in the real loop of `train`."""

import json
import os
import statistics
import sys
import time
from itertools import pairwise
from typing import Any

import spikeloop

WARM_UP, FEWEST, SECONDS = 3, 8, 3.0


class Stopwatch(spikeloop.Watcher):
    def __init__(self) -> None:
        self.times: list[float] = []

    def updated(self, metrics: dict[str, Any]) -> None:
        # Until its trials have been compiled, a run shares the cores with that.
        if metrics["update"] == 1:
            settle()
        if metrics["update"] > WARM_UP:
            self.times.append(time.perf_counter())
        if len(self.times) > FEWEST and self.times[-1] - self.times[0] > SECONDS:
            print(statistics.median(after - before for before, after in pairwise(self.times)), flush=True)
            os._exit(0)

    def warned(self, message: str) -> None:
        pass


def settle() -> None:
    busy = 1.0
    while busy > 0.02:
        before = time.process_time()
        time.sleep(0.2)
        busy = time.process_time() - before


if __name__ == "__main__":
    world, recipe, changes = sys.argv[1:]
    spikeloop.train(world, recipe=recipe, watcher=Stopwatch(), updates=10**6, **json.loads(changes))
