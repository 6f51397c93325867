"""Train the quadrotor's `real` recipe, and fly its pilot and its app in RotorPy with its imperfections.

Needs gcc and the rotorpy extra. Prints a Markdown table, and exits 1 if any run misses a target.
"""

import operator
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from firmware.crazyflie import TICK, Board, SetPoint, build, rotor_speeds
from measure import measure_command
from scipy.spatial.transform import Rotation
from targets import Column, print_table, run_benchmark

import spikeloop
from spikeloop.controller import Controller
from spikeloop.core.trial import Episodes, Figure, Score
from spikeloop.evaluation.external import score_outside
from spikeloop.evaluation.setup import Setup
from spikeloop.worlds.quadrotor_rotorpy import SIMULATED_WORLD, State

COLUMNS = [
    Column("the pilot arrived", "standard.arrived", "{:.0%}", operator.ge, 1),
    Column("median final distance", "standard.median_final_distance_m", "{:.4f} m", operator.le, 0.03),
    Column("the app arrived", "arrived", "{:.0%}", operator.ge, 1),
    Column("median time", "median_time_s", "{:.2f} s"),
    Column("median final distance", "median_final_distance_m", "{:.4f} m", operator.le, 0.03),
    Column("worst", "worst_final_distance_m", "{:.4f} m", operator.le, 0.03),
    Column("flights with an alarm", "alarms", "{:.0f}", operator.le, 0),
]


def estimate_for(readings: np.ndarray) -> State:
    """A state that gives these readings when the target is at the origin. Its heading is arbitrary."""
    way, velocity, up, rates = readings.astype(float).reshape(4, 3)
    attitude, _ = Rotation.align_vectors([0, 0, 1], up)
    return {"x": -attitude.apply(way), "v": attitude.apply(velocity), "q": attitude.as_quat(), "w": rates}


def fly_app(controller: Controller, folder: Path) -> dict[str, float]:
    """The figures of the `standard` trial."""
    spikeloop.export(controller, "crazyflie", folder)
    setup, library = Setup.of(controller, SIMULATED_WORLD), build(folder)
    (trial,), ticks = setup.trials("standard"), round(controller.dt / TICK)
    boards = [Board(library) for _ in range(trial.episodes)]

    def steer(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(boards, map(estimate_for, readings), strict=True)
        speeds = [rotor_speeds(board.run(state, SetPoint(), ticks)) for board, state in pairs]
        return np.array(speeds), np.zeros(len(boards))

    def with_worst(flights: Episodes) -> Score:
        score = trial.score(flights)
        last_second = flights.measured["distance"][:, -round(1 / flights.dt) :]
        worst = Figure("worst final distance", last_second.mean(axis=1).max())
        return replace(score, figures={**score.figures, "worst_final_distance_m": worst})

    scored = replace(trial, score=with_worst)
    score = score_outside(setup.imperfect_world, scored, controller.network, steer)
    alarms = sum(bool(board.logged("alarms") or board.logged("failure")) for board in boards)
    return {name: score[name] for name in score.figures} | {"alarms": alarms}


def benchmark(world: str, seeds: list[int], flags: list[str]) -> int:
    def measure(seed: int) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as run:
            measure_command("train", world, "--recipe", "real", "--seed", str(seed), "--out", run, *flags)
            pilot = measure_command(
                "eval", run, "--simulator", "rotorpy", "--imperfect", "--trial", "standard"
            )
            return pilot | fly_app(spikeloop.load(run), Path(run, "app"))

    return print_table("seed", COLUMNS, ((seed, measure(seed)) for seed in seeds))


if __name__ == "__main__":
    run_benchmark(__doc__, ["quadrotor"], 3, benchmark)
