"""Whether a controller's actions and time step are those of another simulator."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Action

TOLERANCE = 1e-6
"""Relative. It allows for a number that was kept in float32."""


def check_ranges(actions: Sequence[Action], lows: ArrayLike, highs: ArrayLike, simulator: str) -> None:
    """Refuse a range that the simulator would clip. One that uses only a part of its range gets a note."""
    limits = (np.broadcast_to(each, len(actions)).astype(float) for each in (lows, highs))
    for action, low, high in zip(actions, *limits, strict=True):
        slack = TOLERANCE * max(abs(action.low), abs(action.high))
        ranges = (
            f"The controller's {action.name} runs from {action.low:.7g} to {action.high:.7g}, and "
            f"{simulator} takes {low:.7g} to {high:.7g}."
        )
        if action.low < low - slack or action.high > high + slack:
            raise SpikeloopError(f"{ranges} Train it with that range.")
        if slack < action.low - low < math.inf or slack < high - action.high < math.inf:
            warnings.warn(f"{ranges} It is passed on unscaled.", stacklevel=2)


def check_time_step(dt: float, stated: float, simulator: str) -> None:
    if not math.isclose(stated, dt, rel_tol=TOLERANCE):
        raise SpikeloopError(
            f"{simulator} steps every {stated:.7g} s, and the controller every {dt:.7g} s. "
            f"Train it with dt = {stated:.7g}."
        )
