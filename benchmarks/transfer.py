"""Train in our own models, then score in Gymnasium and RotorPy, which need their extras.

Prints Markdown tables, and exits 1 if any run misses a target.
"""

import operator
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import measure_command
from targets import Column, print_table, run_benchmark

EXAMPLES = Path(__file__).parent.parent / "examples"


def gymnasium_case(example: str, name: str, target: float) -> tuple[str, str, list[Column]]:
    columns = [
        Column(f"`{name}` return", f"{name}.mean_return", "{:.1f}", operator.ge, target),
        Column("worst episode", f"{name}.worst_return", "{:.1f}"),
        Column("chatter", f"{name}.chatter", "{:.1%}"),
        Column("time", "seconds", "{:.1f} s", operator.le, 45),
    ]
    return str(EXAMPLES / f"{example}.py"), name, columns


def flight_columns(trial: str, seconds: float) -> list[Column]:
    return [
        Column(f"`{trial}` arrived", f"{trial}.arrived", "{:.0%}", operator.ge, 1),
        Column("median time", f"{trial}.median_time_s", "{:.3f} s", operator.le, seconds),
        Column("in our model", f"own {trial}.median_time_s", "{:.3f} s"),
        Column("final distance", f"{trial}.median_final_distance_m", "{:.4f} m", operator.le, 0.015),
        Column("chatter", f"{trial}.chatter", "{:.1%}", operator.le, 0.03),
    ]


CASES = {
    "pendulum": gymnasium_case("pendulum", "Pendulum-v1", -155),
    "mountain_car": gymnasium_case("mountain_car", "MountainCarContinuous-v0", 90),
    "cartpole": gymnasium_case("cartpole", "CartPole-v1", 475),
    "quadrotor": (
        "quadrotor",
        "rotorpy",
        [
            *flight_columns("standard", 0.70),
            *flight_columns("tumbled", 1.10),
            Column("time", "seconds", "{:.1f} s", operator.le, 60),
        ],
    ),
}


def benchmark(name: str, seeds: list[int], flags: list[str]) -> int:
    world, simulator, columns = CASES[name]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [f"{folder}/{seed}" for seed in seeds]
        # Training is timed, so it has the machine to itself. Scoring is not.
        trained = [
            measure_command("train", world, "--seed", Path(run).name, "--out", run, *flags) for run in runs
        ]
        scored = pool.map(lambda run: measure_command("eval", run, "--simulator", simulator), runs)
        rows = (
            away | {f"own {key}": value for key, value in home.items()} | {"seconds": home["seconds"]}
            for run, home, away in zip(runs, trained, scored, strict=True)
        )
        return print_table(f"{name} seed", columns, zip(seeds, rows, strict=True))


if __name__ == "__main__":
    run_benchmark(__doc__, CASES, 5, benchmark)
