"""Train each textbook plant with no flags and nothing compiled, and hold the results to the targets.

    python benchmarks/textbook.py                         every plant, seeds 0 to 2
    python benchmarks/textbook.py --worlds Motor --seeds 5

Prints a Markdown table, and exits 1 if any run misses a target. Flags after `--` go to `spikeloop train`.
"""

import operator
import re
import tempfile
from pathlib import Path

from measure import measure_training
from targets import Column, print_table, run_benchmark

PLANTS = {
    name: file
    for file in (Path(__file__).with_name("plants") / each for each in ("plants.py", "further.py"))
    for name in re.findall(r"^class (\w+)\(", file.read_text(encoding="utf-8"), re.MULTILINE)
}
COLUMNS = [
    Column("settled", "goal.settled", "{:.1%}", operator.ge, 0.95),
    Column("final error in tolerances", "goal.miss", "{:.2f}"),
    Column("chatter", "goal.chatter", "{:.1%}", operator.le, 0.03),
    Column("time", "seconds", "{:.0f} s", operator.le, 90),
]


def cold_run(name: str, seed: int, flags: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        return measure_training(f"{PLANTS[name]}:{name}", "--seed", str(seed), *flags, cache=cache)


def benchmark(name: str, seeds: list[int], flags: list[str]) -> int:
    return print_table(f"{name} seed", COLUMNS, ((seed, cold_run(name, seed, flags)) for seed in seeds))


if __name__ == "__main__":
    run_benchmark(__doc__, PLANTS, 3, benchmark)
