"""What a controller reads and what it moves. Worlds declare these, and controller files carry them."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spikeloop._util.errors import SpikeloopError

if TYPE_CHECKING:
    from spikeloop.core.recipe import Recipe


@dataclass(frozen=True)
class Reading:
    """`count` sensor values under one name. The network sees them divided by their `typical` size.

    Attributes:
        name: The key under which the world's `observe` gives it.
        unit: Such as `m/s`. A controller is refused in a world that has another.
        typical: Its usual size, in that unit. Leave it out to have it measured.
        count: How many values it has.
        meaning: Its frame, sign and order, for whoever connects a sensor. An exported header repeats it.
        shape: For a convolution: `(rows, columns)`, `(rows, columns, channels)`, or `(length,)` for a line
            of values. It sets `count`.
    """

    name: str
    unit: str = ""
    typical: float | None = None
    count: int = 1
    meaning: str = ""
    shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _make_plain(self, typical=lambda size: size if size is None else float(size), count=operator.index)
        if self.shape != ():
            shape = tuple(map(operator.index, np.atleast_1d(self.shape)))
            if not 1 <= len(shape) <= 3 or min(shape) < 1 or self.count not in (1, math.prod(shape)):
                raise SpikeloopError(
                    f"The reading {self.name!r} needs a shape of one to three positive sizes, and no count "
                    "but their product."
                )
            object.__setattr__(self, "shape", shape)
            object.__setattr__(self, "count", math.prod(shape))
        if not 0 < self.scale < math.inf or self.count < 1:
            raise SpikeloopError(f"The reading {self.name!r} needs a positive typical size and count.")

    @property
    def scale(self) -> float:
        """The typical size, or 1 while there is none."""
        return 1.0 if self.typical is None else self.typical


@dataclass(frozen=True)
class Action:
    """One actuator, set from a readout membrane u to low + (high − low)·σ(gain·u + offset).

    Attributes:
        name: What tables and exported headers call it.
        unit: Such as `N`.
        low: The least that the actuator can give.
        high: The most.
        gain: How steeply it follows the membrane.
        offset: Moves the action of a network at rest away from the middle of the range.
        meaning: Its frame and sign. An exported header repeats it.
        safe: What to apply when the controller cannot be trusted. By default, the value nearest to 0.
    """

    name: str
    unit: str
    low: float
    high: float
    gain: float = 1.0
    offset: float = 0.0
    meaning: str = ""
    safe: float | None = None

    def __post_init__(self) -> None:
        _make_plain(self, low=float, high=float, gain=float, offset=float)
        if not all(map(math.isfinite, (self.low, self.high, self.gain, self.offset))):
            raise SpikeloopError(f"The action {self.name!r} needs a finite range, gain and offset.")
        if self.low >= self.high:
            raise SpikeloopError(f"The action {self.name!r} needs its low limit below its high one.")
        if self.safe is not None:
            _make_plain(self, safe=float)
            if not self.low <= self.safe <= self.high:
                raise SpikeloopError(
                    f"The action {self.name!r} has the safe value {self.safe:g}, which is outside its range "
                    f"of {self.low:g} to {self.high:g}."
                )

    @property
    def nearest_to_zero(self) -> float:
        """Where the actuator is off: at 0, or as near to it as its range goes."""
        return min(max(0.0, self.low), self.high)

    @property
    def resting(self) -> float:
        """The action at u = 0, which an untrained network gives."""
        return self.low + (self.high - self.low) * (1 + math.tanh(self.offset / 2)) / 2


def _make_plain(signal: Reading | Action, **kinds: Callable[[Any], float | None]) -> None:
    """Turn NumPy and JAX numbers into Python's, which can be hashed and written as JSON."""
    for name, kind in kinds.items():
        object.__setattr__(signal, name, kind(getattr(signal, name)))


def action_map(actions: Sequence[Action]) -> np.ndarray:
    """The rows low, high, gain and offset, with a column for each action."""
    return np.array([(each.low, each.high, each.gain, each.offset) for each in actions], float).T


def safe_actions(actions: Sequence[Action]) -> np.ndarray:
    return np.array([each.nearest_to_zero if each.safe is None else each.safe for each in actions])


def scaled_readings(readings: Sequence[Reading], recipe: "Recipe") -> tuple[Reading, ...]:
    return tuple(replace(each, typical=recipe.scales.get(each.name, each.scale)) for each in readings)


def scaled_centres(readings: Sequence[Reading], recipe: "Recipe") -> np.ndarray:
    """For each value of the readings, in typical sizes."""
    centres = [recipe.centres.get(each.name, 0) / each.scale for each in scaled_readings(readings, recipe)]
    return np.repeat(np.array(centres, np.float32), [each.count for each in readings])


def typical_sizes(readings: Sequence[Reading]) -> np.ndarray:
    """What each value in the flat vector of readings is divided by."""
    return np.repeat([each.scale for each in readings], [each.count for each in readings])


def value_count(readings: Sequence[Reading]) -> int:
    """The length of the flat vector of readings."""
    return sum(reading.count for reading in readings)


def by_reading(readings: Sequence[Reading], values: np.ndarray) -> list[np.ndarray]:
    """Split the last axis, which has the flat vector of readings."""
    return np.split(values, np.cumsum([each.count for each in readings])[:-1], axis=-1)


def value_names(readings: Sequence[Reading]) -> list[str]:
    """The name of each value in the flat vector of readings."""
    return [
        reading.name if reading.count == 1 else f"{reading.name}[{index}]"
        for reading in readings
        for index in range(reading.count)
    ]


def summarise(readings: Sequence[Reading]) -> str:
    """The readings in order, short enough for a message."""
    return ", ".join(each.name if each.count == 1 else f"{each.name} ({each.count})" for each in readings)


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
