"""A world's mirror, as the swaps and signs that it applies to the readings and the actions."""

from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.controller.signals import by_reading, value_count
from spikeloop.core.world import World


class Reflection(NamedTuple):
    """Value i of the mirror image is `sign[i]` times value `source[i]`."""

    source: np.ndarray
    sign: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """The image of the last axis."""
        return self.sign * values[..., self.source]

    def beside(self, other: "Reflection") -> "Reflection":
        """Of a vector that has these values, and then the other's."""
        return Reflection(
            np.append(self.source, len(self.source) + other.source), np.append(self.sign, other.sign)
        )


def reflections_of(world: World) -> tuple[Reflection, Reflection] | None:
    """Of the readings and of the actions. They are found by mirroring values that are numbered from 1."""
    # A world may have a parameter of that name.
    if not callable(world.mirror):
        return None
    numbers = 1.0 + np.arange(value_count(world.readings))
    parts = by_reading(world.readings, numbers)
    readings = {each.name: part for each, part in zip(world.readings, parts, strict=True)}
    actions, owner = 1.0 + np.arange(len(world.actions)), f"{type(world).__name__}.mirror"
    with user_errors(owner):
        if (image := world.mirror(dict(readings), actions.copy())) is None:
            return None
        seen = np.concatenate([np.ravel(image[0][name]) for name in readings])
        done = np.ravel(image[1])
    return _reflection(owner, "readings", numbers, seen), _reflection(owner, "actions", actions, done)


def _reflection(owner: str, what: str, numbers: np.ndarray, image: np.ndarray) -> Reflection:
    if np.array_equal(np.sort(np.abs(image)), numbers):
        source, sign = np.abs(image).astype(int) - 1, np.sign(image)
        if np.array_equal(sign * image[source], numbers):
            return Reflection(source, sign)
    raise SpikeloopError(
        f"{owner} may only swap {what} in pairs and change their signs, so that twice undoes it."
    )
