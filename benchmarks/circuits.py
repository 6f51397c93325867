"""The default racer on real circuits, and the cost of a step on long and on fine ones.

python benchmarks/circuits.py FOLDER    where FOLDER has the F1TENTH files *_centerline.csv
"""

import operator
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from measure import measure_command
from targets import Column, print_header, print_row, print_table

import spikeloop
from spikeloop._util.streams import Stream
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.worlds import Racer

SEEDS, DRIVES, SECONDS = range(5), 16, 20.0


def on_circuits(seed: int, tracks: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as run:
        measure_command("train", "racer", "--seed", str(seed), "--out", run)
        return measure_command("eval", run, "--track", tracks)


def winding_loop(points: int, length: float) -> np.ndarray:
    """With the same bends at any length."""
    angle = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radius = length / (2.2 * np.pi) + 1.6 * np.sin(round(length / 17) * angle)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.full((points, 2), 1.1)])


def step_costs(folder: str) -> None:
    network, runs = spikeloop.load("racer").network, {}
    for points, length in ((1000, 400), (10_000, 4000), (10_000, 400)):
        np.savetxt(path := Path(folder, "loop.csv"), winding_loop(points, length), delimiter=",")
        start = time.perf_counter()
        world = Racer().on(path)
        trial = replace(world.trials()[1], seconds=SECONDS)
        runs[points, length] = TrialRunner(world), trial, time.perf_counter() - start
    costs: dict[Any, list[float]] = {case: [] for case in runs}
    for _ in range(5):
        for case, (runner, trial, _) in runs.items():
            start = time.perf_counter()
            drives = runner.run(network, trial, Stream.TRIAL, 0, np.arange(DRIVES))
            costs[case].append(1e6 * (time.perf_counter() - start) / drives.running.sum())
    print_header("points", "length", "a step in a trial", "reading the file")
    for (points, length), each in costs.items():
        print_row(f"{points:,}", f"{length:,} m", f"{min(each):.1f} µs", f"{runs[points, length][2]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        files = [shutil.copy(each, folder) for each in Path(sys.argv[1]).glob("*_centerline.csv")]
        columns = [
            Column("laps", "track.finished", "{:.0f}", operator.ge, len(files)),
            Column("median pace", "track.median_pace", "{:.3f}", operator.le, 0.99),
            Column("off the road", "track.off_road", "{:.3%}", operator.le, 0.003),
        ]
        misses = print_table("racer seed", columns, ((seed, on_circuits(seed, folder)) for seed in SEEDS))
        misses += print_table("shipped", columns, [(0, measure_command("eval", "racer", "--track", folder))])
        step_costs(folder)
    sys.exit(min(misses, 1))
