"""Train each world on each seed with the real command, and hold the results to the targets.

    python benchmarks/seeds.py                    both worlds, seeds 0 to 9
    python benchmarks/seeds.py --worlds racer --seeds 3 4 -- --optimiser adam

Prints Markdown tables, and exits 1 if any run misses a target. Flags after `--` go to `spikeloop train`.
"""

import operator

from measure import measure_training
from targets import Column, print_table, run_benchmark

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
        Column("chatter", "standard.chatter", "{:.1%}", operator.le, 0.025),
        *COST,
    ],
    "racer": [
        Column("laps", "standard.finished", "{:.0f}", operator.ge, 200),
        Column("pace", "standard.median_pace", "{:.3f}", operator.le, 0.96),
        Column("off the road", "standard.off_road", "{:.3%}", operator.le, 0.0015),
        Column("`hard` laps", "hard.finished", "{:.0f}", operator.ge, 195),
        Column("`hard` off the road", "hard.off_road", "{:.3%}"),
        Column("chatter", "standard.chatter", "{:.1%}", operator.le, 0.03),
        *COST,
    ],
}


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    runs = ((seed, measure_training(world, "--seed", str(seed), *flags)) for seed in seeds)
    return print_table(f"{world} seed", COLUMNS[world], runs)


if __name__ == "__main__":
    run_benchmark(__doc__, COLUMNS, 10, benchmark)
