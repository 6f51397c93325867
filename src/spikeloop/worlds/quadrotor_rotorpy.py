"""Flies the quadrotor's trials in RotorPy's Crazyflie, with nothing but the controller's pilot."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import jax
import numpy as np
from numpy.typing import ArrayLike
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor
from scipy.spatial.transform import Rotation

from spikeloop.controller import Controller
from spikeloop.core.trial import Episodes, Trial, chatter_of_actions
from spikeloop.worlds.quadrotor import SIGHT, Quadrotor, QuadrotorState

NAME, WORLD = "RotorPy", Quadrotor()
ACTION_LIMITS = quad_params["rotor_speed_min"], quad_params["rotor_speed_max"]

State = dict[str, np.ndarray]
"""RotorPy's."""


def as_rotorpy(state: QuadrotorState) -> State:
    names = "x", "v", "q", "w", "rotor_speeds"
    return {name: np.array(value, float) for name, value in zip(names, state, strict=True)} | {
        "wind": np.zeros(3)
    }


def readings_of(state: State, target: ArrayLike = 0.0, target_velocity: ArrayLike = 0.0) -> np.ndarray:
    """What the controller reads. Given the velocity of a moving target, it reads its own relative to that."""
    way, axes = target - state["x"], Rotation.from_quat(state["q"]).as_matrix()
    way = way / max(1.0, float(np.linalg.norm(way)) / SIGHT)
    return np.concatenate([way @ axes, (state["v"] - target_velocity) @ axes, axes[2], state["w"]])


def flight(state: State, steer: Callable[[float, State], np.ndarray]) -> Iterator[State]:
    """The state after each step. `steer` gives the rotor speed commands for a time and a state."""
    vehicle = Multirotor(quad_params, state, control_abstraction="cmd_motor_speeds", aero=True)
    for step in count():
        state = vehicle.step(state, {"cmd_motor_speeds": steer(step * Quadrotor.dt, state)}, Quadrotor.dt)
        yield state


def run_trial(controller: Controller, trial: Trial, starts: QuadrotorState) -> Episodes:
    """One flight from each of the `starts`."""
    shape, pilot = (trial.episodes, trial.steps(controller.dt)), controller.start()
    distances, spikes, chatter = np.zeros(shape), np.zeros(shape), np.zeros(trial.episodes)
    commands: list[np.ndarray] = []

    def steer(time: float, state: State) -> np.ndarray:
        commands.append(pilot.step(readings_of(state)))
        return commands[-1]

    for episode in range(trial.episodes):
        pilot.reset()
        commands.clear()
        start = as_rotorpy(jax.tree.map(lambda leaf, row=episode: leaf[row], starts))
        for step, state in enumerate(islice(flight(start, steer), shape[1])):
            distances[episode, step] = np.linalg.norm(state["x"])
            spikes[episode, step] = sum(layer.sum() for layer in pilot.spikes)
        chatter[episode] = chatter_of_actions(np.array(commands), WORLD.actions)
    at_start = {"distance": np.linalg.norm(starts.position, axis=1)}
    return Episodes(controller.dt, {"distance": distances}, at_start, spikes, np.ones(shape, bool), chatter)
