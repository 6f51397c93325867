"""Train each world on each seed with the real command, and hold the results to the targets.

    python benchmarks/seeds.py                    both worlds, seeds 0 to 9
    python benchmarks/seeds.py --worlds racer --seeds 3 4 -- --optimiser adam

Prints Markdown tables, and exits 1 if any run misses a target. Flags after `--` go to `spikeloop train`.
"""

import argparse
import operator
import sys
from collections.abc import Callable
from typing import NamedTuple

from measure import measure_training


class Column(NamedTuple):
    title: str
    key: str
    style: str
    meets: Callable[[float, float], bool] | None = None
    target: float = 0


COST = [
    Column("time", "seconds", "{:.1f} s", operator.le, 60),
    Column("peak memory", "peak_gb", "{:.2f} GB", operator.le, 1.5),
]
COLUMNS = {
    "drone": [
        Column("arrived", "standard.arrived", "{:.1%}", operator.ge, 1),
        Column("median time", "standard.median_time_s", "{:.3f} s", operator.le, 0.90),
        Column("final distance", "standard.median_final_distance_m", "{:.4f} m", operator.le, 0.013),
        Column("`thrown` arrived", "thrown.arrived", "{:.1%}", operator.ge, 1),
        Column("`thrown` time", "thrown.median_time_s", "{:.3f} s"),
        *COST,
    ],
    "racer": [
        Column("laps", "standard.finished", "{:.0f}", operator.ge, 200),
        Column("pace", "standard.median_pace", "{:.3f}", operator.le, 0.96),
        Column("off the road", "standard.off_road", "{:.3%}", operator.le, 0.0015),
        Column("`hard` laps", "hard.finished", "{:.0f}", operator.ge, 195),
        Column("`hard` off the road", "hard.off_road", "{:.3%}"),
        *COST,
    ],
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    """Print the world's table, and return the number of misses."""
    columns, misses = COLUMNS[world], 0
    print_row(f"{world} seed", *(column.title for column in columns))
    print_row(*["---"] * (1 + len(columns)))
    signs: dict[object, str] = {operator.le: "≤ ", operator.ge: "≥ "}
    print_row("target", *(signs[c.meets] + c.style.format(c.target) if c.meets else "" for c in columns))
    for seed in seeds:
        figures, cells = measure_training(world, "--seed", str(seed), *flags), []
        for column in columns:
            value = figures[column.key]
            missed = column.meets is not None and (value is None or not column.meets(value, column.target))
            misses += missed
            cells.append(("never" if value is None else column.style.format(value)) + " **missed**" * missed)
        print_row(seed, *cells)
    print()
    return misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(10)))
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    total = sum(benchmark(world, options.seeds, options.flags) for world in options.worlds)
    print(f"{total} targets missed.")
    sys.exit(1 if total else 0)
