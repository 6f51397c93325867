"""Train the racer and the drone for an imperfect machine, beside the shipped controllers on the same machine.

Prints Markdown tables, and exits 1 if any run misses a target.
"""

import operator

from measure import measure_command, measure_training
from targets import Column, print_table, run_benchmark

TIME, CHATTER = Column("time", "seconds", "{:.1f} s"), Column("chatter", "standard.chatter", "{:.1%}")
CASES = {
    "racer": (
        "default",
        ["--action-delay", "0.04"],
        [
            Column("laps", "standard.finished", "{:.0f}", operator.ge, 195),
            Column("pace", "standard.median_pace", "{:.3f}"),
            Column("off the road", "standard.off_road", "{:.3%}"),
            Column("`hard` laps", "hard.finished", "{:.0f}"),
        ],
    ),
    "drone": (
        "memory",
        ["--action-delay", "0.02", "--action-lag", "0.03", "--spread", "mass=0.2"],
        [
            Column("arrived", "standard.arrived", "{:.1%}", operator.ge, 0.99),
            Column("median time", "standard.median_time_s", "{:.3f} s"),
            Column("final distance", "standard.median_final_distance_m", "{:.4f} m", operator.le, 0.01),
            Column("`thrown` arrived", "thrown.arrived", "{:.1%}"),
        ],
    ),
}


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    recipe, flaws, columns = CASES[world]
    columns, flags = [*columns, CHATTER], ["--recipe", recipe, *flags]
    runs = ((seed, measure_training(world, "--seed", str(seed), *flaws, *flags)) for seed in seeds)
    misses = print_table(f"{world} seed", [*columns, TIME], runs)
    untargeted = [column._replace(meets=None) for column in columns]
    print_table(f"shipped {world}", untargeted, [(0, measure_command("eval", world, *flaws))])
    return misses


if __name__ == "__main__":
    run_benchmark(__doc__, CASES, 5, benchmark)
