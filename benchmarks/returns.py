"""Gymnasium's environments with no recipe, and the balancing robot, against their targets.

    python benchmarks/returns.py --worlds Hopper-v5 balancer

Each run is the whole command with nothing compiled. Its controller is then scored by a plain loop of
`env.step(pilot.step(observation))`. `peer/stable_baselines.py` gives the times to compare with.
"""

import json
import operator
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from measure import measure_command
from targets import Column, print_table, run_benchmark

LEAST_RETURNS = {
    "Hopper-v5": 3000,
    "HalfCheetah-v5": 6000,
    "Walker2d-v5": 3000,
    "InvertedDoublePendulum-v5": 9300,
    "LunarLanderContinuous-v3": 260,
    "Acrobot-v1": -90,
}
EPISODES = 50
BALANCER = Path(__file__).parents[1] / "examples" / "balancer.py"
STEPS = Column("steps", "steps", "{:,}")
DRIVE = [
    Column("upright", "drive.upright", "{:.0f}", operator.ge, 20),
    Column("mean speed error", "drive.speed_error_m_s", "{:.4f} m/s"),
    Column("worst speed error", "drive.worst_speed_error_m_s", "{:.4f} m/s", operator.le, 0.01),
    Column("chatter", "drive.chatter", "{:.1%}", operator.le, 0.03),
    STEPS,
    Column("time", "seconds", "{:.0f} s"),
]


def timed_run(world: str, folder: Path, flags: list[str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The command's figures, and each line of its log with the `seconds` at which it was seen."""
    log, sizes, over = folder / "metrics.jsonl", [], threading.Event()

    def watch() -> None:
        start = time.perf_counter()
        while not over.wait(0.25):
            sizes.append((time.perf_counter() - start, log.stat().st_size if log.exists() else 0))

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as cache:
        figures = measure_command("train", world, "--out", str(folder), *flags, cache=cache)
    over.set()
    lines, written = [], 0
    for line in log.read_bytes().splitlines(keepends=True):
        written += len(line)
        seconds = next((seen for seen, size in sizes if size >= written), figures["seconds"])
        lines.append(json.loads(line) | {"seconds": seconds})
    return figures | {"steps": lines[-1]["steps"]}, lines


def row(world: str, seed: int, flags: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--seed", str(seed), *flags]
        if world == "balancer":
            return timed_run(str(BALANCER), Path(folder), flags)[0]
        figures, lines = timed_run(world, Path(folder), flags)
        figures |= measure_command("eval", folder, "--simulator", world, "--episodes", str(EPISODES)) | {
            "seconds": figures["seconds"]
        }
    validated = (each for each in lines if "validation" in each)
    good = (each for each in validated if each["validation"]["return"]["mean_return"] >= LEAST_RETURNS[world])
    first = next(good, {})
    return figures | {"first_seconds": first.get("seconds"), "first_steps": first.get("steps")}


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    columns = DRIVE
    if world != "balancer":
        columns = [
            Column("mean return", f"{world}.mean_return", "{:,.1f}", operator.ge, LEAST_RETURNS[world]),
            Column("spikes a step", "return.spikes_per_step", "{:.0f}"),
            Column("first at the target", "first_seconds", "{:.0f} s"),
            Column("steps until then", "first_steps", "{:,}"),
            STEPS,
            Column("time", "seconds", "{:.0f} s", operator.le, 300),
        ]
    return print_table(world, columns, ((seed, row(world, seed, flags)) for seed in seeds))


if __name__ == "__main__":
    run_benchmark(__doc__, [*LEAST_RETURNS, "balancer"], 3, benchmark)
