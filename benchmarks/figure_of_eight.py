"""Follow a moving target round a figure of eight in RotorPy, beside RotorPy's own SE(3) controller.

The figure is level, 2 m by 1 m. Each flight starts at rest in its middle, and its first lap is not counted.
"""

import argparse
from collections.abc import Callable
from itertools import islice

import numpy as np
from rotorpy.controllers.quadrotor_control import SE3Control
from rotorpy.vehicles.crazyflie_params import quad_params
from targets import print_header, print_row

import spikeloop
from spikeloop.worlds.quadrotor import HOVER_SPEED, Quadrotor, QuadrotorState
from spikeloop.worlds.quadrotor_rotorpy import State, as_rotorpy, flight, readings_of

LAP_SECONDS = (16.0, 8.0, 4.0)
LAPS = 3
TOLD = ("position", "position and velocity", "position, velocity and acceleration")

Steer = Callable[[State, np.ndarray], np.ndarray]
"""Rotor speeds, from the state and the target's position, velocity and acceleration."""


def target(time: float, lap: float) -> np.ndarray:
    size, rate = np.array([1.0, 0.5, 0.0]), 2 * np.pi / lap * np.array([1, 2, 0])
    sine, cosine = size * np.sin(rate * time), size * np.cos(rate * time)
    return np.array([sine, rate * cosine, -(rate**2) * sine])


def spiking(controller: spikeloop.Controller) -> Steer:
    pilot = controller.start()
    return lambda state, goal: pilot.step(readings_of(state, goal[0], goal[1]))


def geometric() -> Steer:
    control = SE3Control(quad_params)

    def steer(state: State, goal: np.ndarray) -> np.ndarray:
        flat = {"x": goal[0], "x_dot": goal[1], "x_ddot": goal[2], "yaw": 0.0, "yaw_dot": 0.0}
        return control.update(0.0, state, flat)["cmd_motor_speeds"]

    return steer


def rms_error(steer: Steer, told: int, lap: float) -> float:
    """What the controller is not told of the target is 0 to it."""
    known, steps = (np.arange(3) < told)[:, None], round(lap / Quadrotor.dt)
    start = QuadrotorState._make([np.zeros(3), np.zeros(3), [0, 0, 0, 1], np.zeros(3), [HOVER_SPEED] * 4])
    states = flight(as_rotorpy(start), lambda time, state: steer(state, known * target(time, lap)))
    errors = [
        np.linalg.norm(state["x"] - target(step * Quadrotor.dt, lap)[0])
        for step, state in enumerate(islice(states, LAPS * steps), start=1)
    ]
    return float(np.sqrt(np.mean(np.square(errors[steps:]))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controller", nargs="?", default="quadrotor")
    ours = spikeloop.load(parser.parse_args().controller)
    print_header("controller", "is told the target's", *(f"{lap:g} s lap" for lap in LAP_SECONDS))
    for told, words in enumerate(TOLD, start=1):
        for name, make in {"spikeloop": lambda: spiking(ours), "SE(3)": geometric}.items():
            # Ours has no reading for an acceleration.
            if told < 3 or make is geometric:
                print_row(
                    name, words, *(f"{100 * rms_error(make(), told, lap):.1f} cm" for lap in LAP_SECONDS)
                )
