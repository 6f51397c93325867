"""An environment's spaces and time step, as the readings, the actions and the dt of a world."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Action, Reading

LARGEST_GRID = 1024
"""An observation of several axes and more values than this is taken for an image."""
UNBOUNDED = 1e15
"""Some environments write the largest float for no limit."""


def readings_of(space: Space, name: str) -> tuple[Reading, ...]:
    parts = dict(space.spaces) if isinstance(space, Dict) else {"observation": space}
    readings = []
    for key, part in parts.items():
        if not (isinstance(part, Box) and isinstance(key, str) and part.low.size):
            under = f" under {key!r}" if isinstance(space, Dict) else ""
            raise SpikeloopError(
                f"{name} observes {_brief(part)}{under}, and a controller reads only a Box or a Dict of "
                "them. Wrap it in gymnasium.wrappers.FlattenObservation."
            )
        if part.low.ndim > 1 and (part.dtype == np.uint8 or part.low.size > LARGEST_GRID):
            raise SpikeloopError(
                f"{name} observes an image, of the shape {part.shape}, and training cannot learn a model of "
                "images. Wrap it so that it observes a vector, such as positions and speeds."
            )
        readings.append(Reading(key, count=part.low.size))
    return tuple(readings)


def actions_of(space: Space, name: str) -> tuple[Action, ...]:
    if isinstance(space, Discrete):
        meaning = "If this is the largest of the actions, the environment gets {}."
        return tuple(
            Action(f"choice_{number}", "", 0, 1, meaning=meaning.format(space.start + number))
            for number in range(space.n)
        )
    if not isinstance(space, Box):
        raise SpikeloopError(
            f"{name} takes {_brief(space)}, and a controller gives only a Box or a Discrete. Wrap it in "
            "gymnasium.wrappers.TransformAction."
        )
    lows, highs = (each.astype(float).ravel() for each in (space.low, space.high))
    if not (space.is_bounded() and np.abs([lows, highs]).max(initial=0) < UNBOUNDED):
        raise SpikeloopError(
            f"{name} has unbounded actions, {_brief(space)}, and a controller needs a range. "
            "Give its action_space the limits of the real actuators."
        )
    return tuple(
        Action("action" if lows.size == 1 else f"action_{number}", "", low, high, gain=2)
        for number, (low, high) in enumerate(zip(lows, highs, strict=True))
    )


def as_taken(space: Space, actions: np.ndarray) -> Sequence[Any] | np.ndarray:
    """What the environment gets for each row of a controller's actions."""
    if isinstance(space, Discrete):
        return (space.start + actions.argmax(axis=1)).tolist()
    assert isinstance(space, Box)
    shaped = actions.reshape(-1, *space.shape)
    rounded = shaped if space.low.dtype.kind == "f" else shaped.round()
    return np.minimum(np.maximum(rounded, space.low), space.high).astype(space.dtype)


def stated_time_step(env: gymnasium.Env) -> float | None:
    """The outermost that is stated, since a wrapper that skips frames has a longer one."""
    # Gymnasium has no standard for it. Most environments that state one call it dt, and CartPole tau.
    for attribute in ("dt", "tau"):
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            if 0 < (seconds := float(np.asarray(env.get_wrapper_attr(attribute)).item())) < math.inf:
                return seconds
    return None


def time_step(env: gymnasium.Env) -> float:
    return stated_time_step(env) or 1 / (env.metadata.get("render_fps") or 1)


def _brief(space: Space) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 80 else f"a {type(space).__name__}"
