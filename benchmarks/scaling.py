"""Time and memory at ten times the batch, the window, the neurons and the updates, and a sweep's time."""

import json
import sys
import tempfile
from itertools import pairwise
from typing import Any

from measure import SPIKELOOP, measure_process, measure_training
from targets import print_header, print_row

from spikeloop import Recipe
from spikeloop.controller.signals import value_count
from spikeloop.worlds import find_world

SWEPT_SEEDS = 6


def work(world: str, recipe: Recipe) -> int:
    sizes = value_count(find_world(world).readings), *recipe.hidden, 2
    return recipe.batch * recipe.window * sum(inputs * outputs for inputs, outputs in pairwise(sizes))


def grow(world: str) -> None:
    default, base = find_world(world).recipes()["default"], 0.0
    changes: dict[str, dict[str, Any]] = {
        "default": {},
        "10 × batch": {"batch": 10 * default.batch},
        "10 × window": {"window": 10 * default.window},
        "10 × neurons": {"hidden": [10 * size for size in default.hidden]},
    }
    print_header(world, "an update", "times the default", "arithmetic", "peak memory")
    for name, change in changes.items():
        output, cost = measure_process(
            [sys.executable, "-m", "stepping", world, "default", json.dumps(change)]
        )
        seconds = float(output)
        base, products = base or seconds, work(world, default.changed(**change)) / work(world, default)
        print_row(
            name,
            f"{1000 * seconds:.1f} ms",
            f"{seconds / base:.1f}",
            f"× {products:.0f}",
            f"{cost['peak_gb']:.2f} GB",
        )
    short, long = (measure_training(world, "--updates", str(count))["peak_gb"] for count in (200, 2000))
    print(f"\nWhole runs of 200 and 2,000 updates peak at {short:.2f} and {long:.2f} GB.\n")


if __name__ == "__main__":
    grow("drone")
    grow("racer")
    with tempfile.TemporaryDirectory() as folder:
        _, cost = measure_process(
            [*SPIKELOOP, "sweep", "drone", "--seeds", str(SWEPT_SEEDS), "--out", folder]
        )
    alone = measure_training("drone")["seconds"]
    print(f"A sweep of {SWEPT_SEEDS} drones takes {cost['seconds']:.0f} s, and one alone {alone:.0f} s.")
