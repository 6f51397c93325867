"""Train the drone with the `tough` recipe, silence its neurons, and hold the results to the targets.

python benchmarks/tough.py    seeds 0 to 2, and then the shipped drone, which was not trained for it
"""

import operator
import tempfile
from typing import Any

import numpy as np
from measure import measure_command
from targets import Column, print_row, print_table, run_benchmark

import spikeloop

SETS, SET_SIZE, FLIGHTS = 50, 8, 500
COLUMNS = [
    Column("arrived", "intact", "{:.1%}"),
    Column("median time", "median_time_s", "{:.2f} s", operator.le, 1.05),
    Column("16 silenced", "16", "{:.1%}", operator.ge, 0.99),
    Column("48 silenced", "48", "{:.1%}", operator.ge, 0.90),
    Column(f"worst of {SETS} sets of {SET_SIZE}", "worst_set", "{:.1%}", operator.ge, 0.90),
    Column("time", "seconds", "{:.0f} s", operator.le, 120),
]


def under_damage(controller: str) -> dict[str, Any]:
    intact, *damaged = (
        spikeloop.evaluate(controller, "standard", silence=n)["standard"] for n in (0, 16, 48)
    )
    draws = np.random.default_rng(0)
    sets = [draws.choice(128, SET_SIZE, replace=False) for _ in range(SETS)]
    return {
        "intact": intact.success,
        "median_time_s": intact["median_time_s"],
        "16": damaged[0].success,
        "48": damaged[1].success,
        "worst_set": min(each.success for each in spikeloop.lesion(controller, sets, episodes=FLIGHTS)),
    }


def trained(seed: int, flags: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run = measure_command(
            "train", "drone", "--recipe", "tough", "--seed", str(seed), "--out", folder, *flags
        )
        return run | under_damage(folder)


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    misses = print_table("`tough` seed", COLUMNS, ((seed, trained(seed, flags)) for seed in seeds))
    shipped = under_damage(world)
    print_row("shipped", *(each.style.format(shipped[each.key]) for each in COLUMNS[:-1]), "")
    return misses


if __name__ == "__main__":
    run_benchmark(__doc__, ["drone"], 3, benchmark)
