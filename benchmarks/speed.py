"""Our training beside the published recipes on sparx, in one run. Exits 1 if it misses a target.

The peer gets an environment of its own, which uv makes in runs/peer with Python 3.12.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from measure import SPIKELOOP, measure_process, measure_training
from peer.worlds import Drone, Racer
from targets import print_header, print_row

PEER = Path("runs", "peer")
PUBLISHED: dict[str, Any] = {"drone": Drone, "racer": Racer}
TARGETS = {"drone": (3, 15, 40), "racer": (6, 35, 80)}
ROUNDS, PEER_UPDATES, LADDER = 3, {"drone": 30, "racer": 8}, (50, 100, 200, 300, 450)


def as_good_as_published(world: str, run: dict[str, Any]) -> bool:
    if world == "racer":
        laps = run["standard.finished"] == 200
        return laps and run["standard.median_lap_s"] <= 20.6 and run["standard.off_road"] <= 0.0015
    arrives = run["standard.arrived"] == run["thrown.arrived"] == 1
    return (
        arrives and run["standard.median_time_s"] <= 0.93 and run["standard.median_final_distance_m"] <= 0.016
    )


def product_rate() -> float:
    """The most floating-point operations a second that NumPy's BLAS gets from all cores, in float32."""
    square, times = np.ones((2048, 2048), np.float32), []
    for _ in range(10):
        start = time.perf_counter()
        _ = square @ square
        times.append(time.perf_counter() - start)
    return 2 * len(square) ** 3 / min(times)


def one_round(world: str, seed: int) -> dict[str, float]:
    published = PUBLISHED[world]
    steps = published.batch * published.steps
    output, cost = measure_process(
        [str(PEER / "bin/python"), "-m", "peer.train", world, str(PEER_UPDATES[world])]
    )
    peer = json.loads(output)
    # The peer's camera searches the whole line, so ours must too.
    changes = json.dumps({"conditions": {"narrow_view": 0}} if world == "racer" else {})
    ours = float(measure_process([sys.executable, "-m", "stepping", world, "published", changes])[0])
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measure_training(world, "--seed", str(2 * seed + n), cache=cache) for n in (0, 1))
    if cold["failed"] or warm["failed"]:
        raise SystemExit(f"A default run of the {world} did not learn, so its time means nothing.")
    return {
        "peer_step": 1e6 * peer["update_s"] / steps,
        "peer_whole": cost["seconds"] + (published.updates - PEER_UPDATES[world] - 1) * peer["update_s"],
        "peer_gb": cost["peak_gb"],
        "step": 1e6 * ours / steps,
        "cold": cold["seconds"],
        "warm": warm["seconds"],
        "gb": cold["peak_gb"],
    }


def compare(world: str, rate: float) -> int:
    rounds, misses = [one_round(world, seed) for seed in range(ROUNDS)], 0

    def shown(value: Callable[[dict[str, float]], float], style: str) -> str:
        return ", ".join(style.format(value(each)) for each in rounds)

    def row(title: str, theirs: str, ours: str, style: str, target: float) -> None:
        nonlocal misses
        ratio = statistics.median(each[theirs] / each[ours] for each in rounds)
        misses += ratio < target
        verdict = f"{ratio:.1f}" + " **missed**" * (ratio < target)
        print_row(
            title,
            shown(lambda each: each[theirs], style),
            shown(lambda each: each[ours], style),
            verdict,
            target,
        )

    print_header(world, "peer", "spikeloop", "times faster", "target")
    row("µs a step, published recipe", "peer_step", "step", "{:.3g}", TARGETS[world][0])
    row("whole run, cold (s)", "peer_whole", "cold", "{:.0f}", TARGETS[world][1])
    row("whole run, warm (s)", "peer_whole", "warm", "{:.1f}", TARGETS[world][2])
    sizes = PUBLISHED[world].readings, *PUBLISHED[world].layers
    # A product forward and two back, of a multiplication and an addition for each weight.
    least = 1e6 * 6 * sum(inputs * outputs for inputs, outputs in pairwise(sizes)) / rate
    for title, theirs, ours, value, style in (
        ("peak memory (GB)", "peer_gb", "gb", float, "{:.2f}"),
        ("share of NumPy's GFLOP/s", "peer_step", "step", lambda step: least / step, "{:.0%}"),
    ):
        print_row(
            title,
            *(", ".join(style.format(value(each[key])) for each in rounds) for key in (theirs, ours)),
            "",
            "",
        )

    measure_training(world, "--updates", "1")
    for updates in LADDER:
        if as_good_as_published(world, run := measure_training(world, "--updates", str(updates))):
            print_row(
                "to the published quality, warm", "", f"{run['seconds']:.1f} s, {updates} updates", "", ""
            )
            break
    else:
        print_row("to the published quality, warm", "", f"not in {LADDER[-1]} updates", "", "")
    print()
    return misses


def main() -> int:
    if not PEER.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", "3.12", PEER], check=True)
    subprocess.run(
        [
            "uv",
            "pip",
            "install",
            "--quiet",
            "--compile-bytecode",
            "--python",
            PEER,
            "sparxml==0.1.1",
            "optax",
        ],
        check=True,
    )
    print(f"The product rate is {(rate := product_rate()) / 1e9:.0f} GFLOP/s.\n")
    for line in ("--help", "train --help"):
        seconds = statistics.median(
            measure_process([*SPIKELOOP, *line.split()])[1]["seconds"] for _ in range(5)
        )
        print(f"`spikeloop {line}` takes {seconds:.2f} s.\n")
    return min(1, sum(compare(world, rate) for world in sys.argv[1:] or PUBLISHED))


if __name__ == "__main__":
    sys.exit(main())
