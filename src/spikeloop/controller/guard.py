"""The guard: it limits the readings before the network sees them, and raises alarms. The C does the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Reading, value_names

LASTING_STEPS = 10
"""A count of so many steps with an alarm should be taken as a failure."""
CALM_STEPS = 4
"""So many steps with no alarm take one off that count, so that a fault that comes and goes still adds up."""
MOST_STEPS = 15
"""The count stops here, so that a lasting alarm ends soon after its cause."""
AWAY_STEPS = 150
"""A value is out of range once it has been outside its steady range for so many steps."""
STUCK_STEPS = {5: 25, 25: 100}
"""A value that always moved within the first number of steps is stuck after the second with no change."""

Kind = Literal["out of range", "stuck"]


class Alarm(NamedTuple):
    """What the guard found wrong with one value of the readings.

    Attributes:
        kind: `"out of range"` or `"stuck"`.
        reading: The value's name, such as `spin` or `rates[2]`.
        place: Its index in the vector of readings.
    """

    kind: Kind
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


class Findings(NamedTuple):
    """All that a guard knows after a step. The keys are places in the flattened readings."""

    last: np.ndarray
    """The readings, with NaN for those that may rest, since nothing equals that."""
    unchanged: Mapping[int, int] = {}
    away: Mapping[int, int] = {}
    """This and `unchanged` count steps in a row, and leave out the values with none."""
    raised: Sequence[tuple[int, Kind]] = ()
    alarm_level: int = 0
    """The count of steps with an alarm, as the calm steps that would clear it."""


class Guard:
    """It holds no state. With a row of readings for each of many machines, it pools their alarms."""

    def __init__(self, readings: Sequence[Reading], thresholds: Thresholds) -> None:
        self._readings, self._limits = readings, thresholds.limits
        self._steady_low, self._steady_high = thresholds.steady.astype(float)
        self._may_stick = np.where(thresholds.stuck_steps > 0, 1.0, np.nan)
        self._by_value = np.vstack(thresholds).T.tolist()
        # As in the C, the readings before the first step count as 0.
        self.at_rest = Findings(0 * self._may_stick)

    def check(self, before: Findings, readings: np.ndarray) -> tuple[Findings, np.ndarray]:
        """The findings after one more step, and the readings within their limits. A NaN is an error."""
        # Most steps have no value to look at, and the others have few.
        calm = (self._steady_low <= readings) & (readings <= self._steady_high) & (readings != before.last)
        last = readings * self._may_stick
        level = max(before.alarm_level - 1, 0)
        if np.count_nonzero(calm) == calm.size:
            return Findings(last, alarm_level=level), readings

        unchanged, away, raised, beyond = {}, {}, list[tuple[int, Kind]](), False
        same = readings == before.last
        for place in (~calm).ravel().nonzero()[0].tolist():
            value = readings.item(place)
            *ends, low, high, steady_low, steady_high, stuck_steps = self._by_value[
                place % len(self._by_value)
            ]
            if not steady_low <= value <= steady_high:
                away[place] = before.away.get(place, 0) + 1
                beyond |= (outside := not low <= value <= high)
                if outside or away[place] >= AWAY_STEPS:
                    raised.append((place, "out of range"))
            # A sensor that saturates rests at an end of its range, which is kept in float32.
            if same.item(place) and not (low <= value <= high and float(np.float32(value)) in ends):
                unchanged[place] = before.unchanged.get(place, 0) + 1
                if unchanged[place] >= stuck_steps:
                    raised.append((place, "stuck"))
        if beyond:
            require_finite(self._readings, readings)
            readings = readings.clip(*self._limits)
        if raised:
            level = min(before.alarm_level + CALM_STEPS, MOST_STEPS * CALM_STEPS)
        return Findings(last, unchanged, away, raised, level), readings


class Guarded:
    """What a pilot of either arithmetic tells of its guard's findings, which are None until it has any."""

    _readings: Sequence[Reading]
    _findings: Findings | None

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """What the guard found in the last step, in the order of the readings. It is empty if all is well."""
        if not (self._findings and self._findings.raised):
            return ()
        names = value_names(self._readings)
        raised = sorted({(place % len(names), kind) for place, kind in self._findings.raised})
        return tuple(Alarm(kind, names[place], place) for place, kind in raised)

    @property
    def alarm_steps(self) -> int:
        """A count that rises by 1 in a step with an alarm, up to 15, and falls by 1 in four steps without."""
        return math.ceil(self._findings.alarm_level / CALM_STEPS) if self._findings else 0

    @property
    def has_lasting_alarm(self) -> bool:
        """Whether `alarm_steps` is 10 or more, which should be taken as a failure."""
        return self.alarm_steps >= LASTING_STEPS


def require_finite(declared: Sequence[Reading], vector: np.ndarray) -> None:
    if not (finite := np.isfinite(vector)).all():
        name = value_names(declared)[finite.argmin()]
        raise SpikeloopError(f"The reading {name} is {vector[finite.argmin()]}. The step was not taken.")
