"""Each choice of network on the drone, and the convolutional racer, against their targets.

    python benchmarks/networks.py --worlds drone    each option's pass mark, and its time over the default's
    python benchmarks/networks.py --worlds racer    two convolutions on a 64 x 32 camera

The first seed of each has nothing compiled. Flags after `--` go to `spikeloop train`.
"""

import operator
import statistics
import tempfile
from itertools import chain
from typing import Any

from measure import measure_training
from targets import Column, print_table, run_benchmark

from spikeloop.surrogate import SURROGATES

OPTIONS = [
    *(f"--neuron {kind}" for kind in ("cuba", "alif", "relu")),
    *("--reset subtract", "--recurrent", "--learn-tau", "--encoding population", "--encoding delta"),
    *(f"--surrogate {name}" for name in SURROGATES if name != "atan"),
]
CONVOLUTIONAL = "--resolution 64x32 --conv 8 16"
DRONE = [
    Column("arrived, worst seed", "arrived", "{:.1%}", operator.ge, 0.9),
    Column("median time", "standard.median_time_s", "{:.2f} s"),
    Column("final distance", "centimetres", "{:.2f} cm"),
    Column("chatter", "standard.chatter", "{:.1%}"),
    Column("time, cold", "cold", "{:.2f}×", operator.le, 2),
    Column("time, warm", "warm", "{:.2f}×", operator.le, 2),
]
RACER = [
    Column("laps", "standard.finished", "{:.0f}", operator.ge, 200),
    Column("pace", "standard.median_pace", "{:.3f}"),
    Column("off the road", "standard.off_road", "{:.3%}"),
    Column("`hard` laps", "hard.finished", "{:.0f}"),
    Column("spikes a step", "standard.spikes_per_step", "{:.0f}"),
    Column("time", "seconds", "{:.0f} s", operator.le, 300),
    Column("memory", "peak_gb", "{:.1f} GB"),
]


def runs_of(world: str, seeds: list[int], flags: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cache:
        return [measure_training(world, "--seed", str(seed), *flags, cache=cache) for seed in seeds]


def summary(runs: list[dict[str, Any]], default: list[dict[str, Any]]) -> dict[str, float]:
    """Means over the seeds. A single seed has no warm run, so its cold one stands in."""

    def mean(key: str, among: list[dict[str, Any]] = runs) -> float:
        return statistics.mean(float("inf") if each[key] is None else each[key] for each in among)

    return {key: mean(key) for key in ("standard.median_time_s", "standard.chatter")} | {
        "arrived": min(each["standard.arrived"] for each in runs),
        "centimetres": 100 * mean("standard.median_final_distance_m"),
        "cold": runs[0]["seconds"] / default[0]["seconds"],
        "warm": mean("seconds", runs[1:] or runs) / mean("seconds", default[1:] or default),
    }


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    if world == "racer":
        runs = runs_of(world, seeds, [*CONVOLUTIONAL.split(), *flags])
        return print_table("racer seed", RACER, zip(seeds, runs, strict=True))
    default = runs_of(world, seeds, flags)
    print("The default took", ", ".join(f"{each['seconds']:.1f} s" for each in default), end=".\n\n")
    rows = (
        (f"`{option}`", summary(runs_of(world, seeds, [*option.split(), *flags]), default))
        for option in OPTIONS
    )
    return print_table("drone", DRONE, chain([("default", summary(default, default))], rows))


if __name__ == "__main__":
    run_benchmark(__doc__, ("drone", "racer"), 3, benchmark)
