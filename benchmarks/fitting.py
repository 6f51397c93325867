"""Fit worlds to simulated logs with 1% of sensor noise, and count the intervals that cover the truth.

    python benchmarks/fitting.py                              every machine, 100 logs each
    python benchmarks/fitting.py --worlds Motor --seeds 7

Each log has its own true values, from 0.67 to 1.5 times those that the fit starts from. The time is that of
the whole command on the first log, with nothing compiled. Exits 1 if any target is missed.
"""

import math
import operator
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from logs import EXPERIMENTS, take_log
from targets import Column, print_table, run_benchmark

import spikeloop
from spikeloop.core.world import scalar_parameters
from spikeloop.worlds import find_world

COLUMNS = [
    Column("median error", "median", "{:.2%}"),
    Column("worst error", "worst", "{:.2%}", operator.le, 0.02),
    Column("intervals that cover", "covered", "{:.0%}", operator.ge, 0.85),
    Column("logs with a problem", "problems", "{:.0%}"),
    Column("time", "seconds", "{:.0f} s", operator.le, 30),
]


def write_log(name: str, seed: int, path: Path) -> dict[str, float]:
    """The result is the truth."""
    experiment, random = EXPERIMENTS[name], np.random.default_rng([seed, 1])
    world = find_world(experiment.source)
    truth = {
        each: value * math.exp(random.uniform(-0.4, 0.4))
        for each, value in scalar_parameters(world).items()
        if each.partition("[")[0] in experiment.parameters
    }
    take_log(experiment, truth, seed).write(path, world)
    return truth


def cold_seconds(name: str, log: Path) -> float:
    source, parameters, *_ = EXPERIMENTS[name]
    command = [sys.executable, "-m", "spikeloop", "fit", source, str(log), "--parameters", *parameters]
    environment, began = (
        os.environ | {"JAX_COMPILATION_CACHE_DIR": str(log.parent / "cache")},
        time.monotonic(),
    )
    subprocess.run(command, cwd=log.parent, env=environment, check=True, capture_output=True)
    return time.monotonic() - began


def benchmark(name: str, seeds: list[int], flags: list[str]) -> int:
    experiment, results = EXPERIMENTS[name], []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        for seed in reversed(seeds):
            results.append(
                (write_log(name, seed, log), spikeloop.fit(experiment.source, log, experiment.parameters))
            )
        seconds = cold_seconds(name, log)

    def figures(parameter: str) -> dict[str, float]:
        pairs = [(truth[parameter], fit.parameters[parameter]) for truth, fit in results]
        errors = [abs(each.value / truth - 1) for truth, each in pairs]
        return {
            "median": float(np.median(errors)),
            "worst": max(errors),
            "covered": float(
                np.mean([each.interval[0] <= truth <= each.interval[1] for truth, each in pairs])
            ),
            "problems": float(np.mean([bool(fit.problems) for _, fit in results])),
            "seconds": seconds,
        }

    return print_table(name, COLUMNS, ((each, figures(each)) for each in results[0][0]))


if __name__ == "__main__":
    run_benchmark(__doc__, EXPERIMENTS, 100, benchmark)
