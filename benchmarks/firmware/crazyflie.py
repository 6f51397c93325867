"""An exported Crazyflie app on this machine, behind stand-ins for the firmware.

Every convention here is the firmware's, and none is taken from the exporter or from the quadrotor's world.
"""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rotorpy.vehicles.crazyflie_params import quad_params
from scipy.spatial.transform import Rotation

from firmware.host import STRICT
from spikeloop.worlds.quadrotor_rotorpy import State

STAND_INS = Path(__file__).parent / "stand_ins"
ALLOWED = ["-Wno-sign-conversion"]
"""The firmware's build does not warn of these."""

TICK = 0.001
LEAST_THRUST, TOP_THRUST = 0.0128, 0.12
"""Of a motor, in newtons. The firmware stops one that is asked for less than the least."""
MOTORS = ((1, -1), (-1, -1), (-1, 1), (1, 1))
"""The signs of x and y at M1 to M4."""
DISABLED, ABSOLUTE, VELOCITY = range(3)
COMPLEMENTARY, KALMAN = 1, 2
FORCE_MODE = 2

MOTOR_OF_ROTOR = [MOTORS.index(tuple(np.sign(place[:2]))) for place in quad_params["rotor_pos"].values()]
"""RotorPy's rotors are wired by where they are."""


class SetPoint(NamedTuple):
    position: Sequence[float] = (0, 0, 0)
    velocity: Sequence[float] = (0, 0, 0)
    modes: Sequence[int] = (ABSOLUTE,) * 3
    roll_mode: int = DISABLED


def build(app: Path) -> Path:
    """A library of the app in this folder."""
    library, sources = app / "app.so", [app / "glue.c", *app.glob("network/*.c"), STAND_INS / "board.c"]
    flags = [*STRICT, *ALLOWED, "-shared", "-fPIC", "-DNETWORK_NO_MAIN", f"-I{STAND_INS}"]
    subprocess.run(["gcc", *flags, *map(str, sources), "-lm", "-o", str(library)], check=True)
    return library


class Board:
    """A Crazyflie that has been switched on and armed, and has a position estimate."""

    def __init__(self, library: Path) -> None:
        # A library is loaded once for each file, and each board needs variables of its own.
        with tempfile.TemporaryDirectory() as folder:
            self._app = ctypes.CDLL(shutil.copy(library, folder))
        self._ticks = 0
        self.set(armed=True, can_fly=True, estimator=KALMAN)
        self.select_controller()

    def set(self, **variables: int) -> None:
        for name, value in variables.items():
            ctypes.c_int.in_dll(self._app, name).value = value

    def select_controller(self) -> None:
        self._app.controllerOutOfTreeInit()

    def passes_self_test(self) -> bool:
        self._app.controllerOutOfTreeTest.restype = ctypes.c_bool
        return self._app.controllerOutOfTreeTest()

    def logged(self, name: str) -> float:
        variable = self._app[f"logged_{name}"]
        variable.restype = ctypes.c_double
        return variable()

    def run(self, state: State, set_point: SetPoint, ticks: int) -> np.ndarray:
        """The shares of the top thrust, as `[tick, motor]`, while the estimator gives RotorPy's `state`."""
        yaw, pitch, roll = Rotation.from_quat(state["q"]).as_euler("ZYX", degrees=True)
        estimate = np.array([roll, -pitch, yaw, *state["q"], *state["x"], *state["v"]], np.float32)
        gyro = np.degrees(state["w"]).astype(np.float32)
        wanted = np.array([*set_point.position, *set_point.velocity], np.float32).tobytes()
        wanted += np.array([*set_point.modes, set_point.roll_mode], np.intc).tobytes()
        controls = np.zeros(ticks, [("forces", np.float32, 4), ("mode", np.intc)])
        for tick in range(ticks):
            self._ticks += 1
            control = controls[tick:].ctypes
            self._app.controllerOutOfTree(control, wanted, gyro.ctypes, estimate.ctypes, self._ticks)
        assert (controls["mode"] == FORCE_MODE).all()
        return controls["forces"]


def rotor_speeds(shares: np.ndarray) -> np.ndarray:
    """RotorPy's commands for the thrusts that the firmware makes of these ticks."""
    thrusts = TOP_THRUST * shares.clip(0, 1)[:, MOTOR_OF_ROTOR].astype(float)
    return np.sqrt(np.where(thrusts < LEAST_THRUST, 0, thrusts) / quad_params["k_eta"]).mean(axis=0)
