"""The guard: it limits the readings before the network sees them, and raises alarms. The C does the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from spikeloop.controller.signals import Reading, value_names

LASTING_STEPS = 10
"""So many steps in a row with an alarm should be taken as a failure."""
AWAY_STEPS = 150
"""A value is out of range once it has been outside its steady range for so many steps."""
STUCK_STEPS = {5: 25, 25: 100}
"""A value that always moved within the first number of steps is stuck after the second with no change."""


class Alarm(NamedTuple):
    """What the guard found wrong with one value of the readings.

    Attributes:
        kind: `"out of range"` or `"stuck"`.
        reading: The value's name, such as `spin` or `rates[2]`.
        place: Its index in the vector of readings.
    """

    kind: Literal["out of range", "stuck"]
    reading: str
    place: int

    def __str__(self) -> str:
        return f"{self.reading} is {self.kind}"


class Thresholds(NamedTuple):
    """What a guard compares the readings with, in floats or in the integers of the fixed-point core."""

    trained: np.ndarray
    limits: np.ndarray
    steady: np.ndarray
    stuck_steps: np.ndarray
    """0 for a value that may rest for ever."""


@dataclass(frozen=True, eq=False)
class Ranges:
    """What the readings did in training. Each array has two rows, and a column for each value.

    Attributes:
        trained: The lowest and the highest that the value was.
        limits: That range with its margin. A value outside raises an alarm, and counts as the nearer limit.
        steady: The limits, but cut short on the side of 0 for a value that never stayed near 0 for long.
        movement: The least that it moved within 5 steps, and within 25.
    """

    trained: np.ndarray
    limits: np.ndarray
    steady: np.ndarray
    movement: np.ndarray

    @classmethod
    def unlimited(cls, values: int) -> Self:
        """Ranges that change no reading and raise no alarm.

        Args:
            values: The length of the vector of readings.
        """
        everything = np.repeat([[-np.inf], [np.inf]], values, axis=1)
        return cls(everything, everything, everything, np.zeros((len(STUCK_STEPS), values)))

    def thresholds(self, resolution: np.ndarray | float = 0.0) -> Thresholds:
        """What the guard compares the readings with.

        Args:
            resolution: The largest movement that the guard might not see.
        """
        stuck_steps = np.select(list(self.movement > resolution), list(STUCK_STEPS.values()))
        return Thresholds(self.trained, self.limits, self.steady, stuck_steps)


class Guard:
    """One machine's, or with a row of readings for each, that of many."""

    def __init__(self, readings: Sequence[Reading], thresholds: Thresholds) -> None:
        self._readings, self._thresholds = readings, thresholds
        self._steady_low, self._steady_high = thresholds.steady.astype(float)
        # Nothing equals NaN, so a value that may rest is never counted as unchanged.
        self._may_stick = np.where(thresholds.stuck_steps > 0, 1.0, np.nan)
        self.reset()

    def reset(self) -> None:
        # As in the C, the readings before the first step count as 0.
        self._last = 0 * self._may_stick
        self._clear()

    def is_calm(self, readings: np.ndarray) -> bool:
        """Whether every value is in its steady range, and so is finite, and has changed if it must."""
        calm = (self._steady_low <= readings) & (readings <= self._steady_high) & (readings != self._last)
        return np.count_nonzero(calm) == calm.size

    def limited(self, readings: np.ndarray) -> np.ndarray:
        low, high = self._thresholds.limits
        return np.minimum(np.maximum(readings, low), high)

    def pass_calm(self, readings: np.ndarray) -> None:
        """A faster `watch`, for readings that are calm."""
        self._last = readings * self._may_stick
        self._clear()

    def watch(self, readings: np.ndarray) -> None:
        """Take in one step's finite readings."""
        trained, _, (low, high), stuck_steps = self._thresholds
        limited = self.limited(readings)
        # A sensor that saturates rests at an end of its range, which is kept in float32.
        rounded = limited.astype(np.float32)
        unchanged = (readings == self._last) & (rounded != trained[0]) & (rounded != trained[1])
        self._last, self._unchanged = readings * self._may_stick, (self._unchanged + 1) * unchanged
        self._away = (self._away + 1) * ((readings < low) | (readings > high))
        outside = (limited != readings) | (self._away >= AWAY_STEPS)
        stuck = unchanged & (self._unchanged >= stuck_steps)
        self._raised = outside, stuck
        self.alarm_steps = (self.alarm_steps + 1) * (outside | stuck).any(axis=-1)

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Those of the last step, in the order of the readings."""
        if not (self._raised and np.any(self.alarm_steps)):
            return ()
        names = value_names(self._readings)
        raised = np.stack(self._raised, axis=-1).reshape(-1, len(names), 2).any(axis=0)
        return tuple(
            Alarm("stuck" if kind else "out of range", names[place], place)
            for place, kind in np.argwhere(raised).tolist()
        )

    def _clear(self) -> None:
        self._raised: tuple[np.ndarray, ...] = ()
        self._unchanged: np.ndarray | int = 0
        self._away: np.ndarray | int = 0
        self.alarm_steps: np.ndarray | int = 0


class Guarded:
    """What a pilot of either arithmetic tells of its guard, which is None if it has no ranges."""

    _guard: Guard | None

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """What the guard found in the last step, in the order of the readings. It is empty if all is well."""
        return self._guard.alarms if self._guard else ()

    @property
    def alarm_steps(self) -> int:
        """How many steps in a row have had an alarm."""
        return int(np.max(self._guard.alarm_steps)) if self._guard else 0

    @property
    def has_lasting_alarm(self) -> bool:
        """Whether 10 steps in a row have had an alarm, which should be taken as a failure."""
        return self.alarm_steps >= LASTING_STEPS
