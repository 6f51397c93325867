"""How a world describes a closed-loop test, and what such a test gives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikeloop._util.errors import SpikeloopError

PASS_MARK = 0.9
Z_95 = 1.959963984540054


def share_interval(share: float, episodes: int) -> tuple[float, float]:
    """Wilson's 95% interval. SciPy has it, but takes a second to import, and every score needs one."""
    pull = Z_95**2 / episodes
    spread = math.sqrt(pull * max(0, share * (1 - share)) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * spread) / (1 + pull) for side in (-1, 1))
    return min(share, max(0.0, low)), max(share, min(1.0, high))


@dataclass(frozen=True)
class Episodes:
    """What happened in a trial. Every array is `[episode, step]`, taken at the end of the step."""

    dt: float
    measured: Mapping[str, np.ndarray]
    """What the trial's `measure` gave. After an episode's end its last state is held."""
    at_start: Mapping[str, np.ndarray]
    """What it gave before the first step, as `[episode]`, with the action of a network at rest."""
    spikes: np.ndarray
    """Spikes of the whole network."""
    running: np.ndarray
    """True up to and including the step on which the episode ended."""

    def time_of_first(self, happened: np.ndarray) -> np.ndarray:
        """For each episode, seconds to the end of the first step that is true; infinite if none is."""
        seconds = ((happened.argmax(axis=1) + 1) * self.dt).round(12)
        return np.where(happened.any(axis=1), seconds, np.inf)

    def only(self, index: np.ndarray | slice) -> "Episodes":
        """Some of the episodes."""
        measured, at_start = (
            {name: each[index] for name, each in part.items()} for part in (self.measured, self.at_start)
        )
        return Episodes(self.dt, measured, at_start, self.spikes[index], self.running[index])

    def per_step(self, values: np.ndarray) -> float:
        """The mean, pooled over every step that was run."""
        return float(values[self.running].mean())


@dataclass(frozen=True)
class Figure:
    """One number of a trial's result. A table shows `style.format(value * factor)`."""

    label: str
    value: float
    style: str = "{:.4g}"
    factor: float = 1.0
    infinite: str = "never"
    """What a table shows for an infinite value."""
    interval: tuple[float, float] | None = None
    """95%, where it is known. For the others a report resamples the episodes."""

    @classmethod
    def share(cls, label: str, outcomes: np.ndarray) -> "Figure":
        """Of the episodes whose outcome is true. Resampling would call a share of 100% certain."""
        outcomes = np.asarray(outcomes)
        if outcomes.ndim != 1 or not np.isin(outcomes, (0, 1)).all():
            raise SpikeloopError(f"The figure {label!r} needs one true or false value for each episode.")
        if not outcomes.size:
            return cls(label, math.nan, "{:.1%}")
        share = float(outcomes.mean())
        return cls(label, share, "{:.1%}", interval=share_interval(share, outcomes.size))

    @classmethod
    def count(cls, label: str, outcomes: np.ndarray) -> "Figure":
        """As `share`, in episodes."""
        ends, total = cls.share(label, outcomes).interval, np.size(outcomes)
        return cls(
            label, int(np.sum(outcomes)), "{:.0f}", interval=ends and (ends[0] * total, ends[1] * total)
        )

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "n/a"
        return self.infinite if math.isinf(self.value) else self.style.format(self.value * self.factor)


@dataclass(frozen=True)
class Score:
    """A trial's result."""

    figures: Mapping[str, Figure]
    success: float
    """The share of episodes that did what was asked."""
    penalty: float
    """Chooses the controller in validation: lower is better. It should count failures too."""

    def __post_init__(self) -> None:
        if not all(isinstance(figure, Figure) for figure in self.figures.values()):
            raise SpikeloopError('A Score takes figures, as in {"final_m": Figure("final distance", value)}.')

    def __getitem__(self, name: str) -> float:
        return self.figures[name].value

    def as_json(self) -> dict[str, int | float | None]:
        """The figures by name. JSON has no infinity, so a figure that is not finite is null."""
        return {
            name: np.asarray(figure.value).item() if math.isfinite(figure.value) else None
            for name, figure in self.figures.items()
        }


@dataclass(frozen=True)
class Trial:
    """`episodes` runs of up to `seconds` each, from rest, on cases that training never draws."""

    name: str
    episodes: int
    seconds: float
    measure: Callable[[Any, Any], Mapping[str, Any]]
    """Named scalars to keep of each step, from the state and the action that led to it (JAX)."""
    score: Callable[[Episodes], Score]
    """The result (NumPy)."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    """The world's parameters in this trial."""
    start: Callable[[Any], Any] | None = None
    """Draws a start from a key, in place of the world's `reset`."""
    finished: Callable[[Any], Any] | None = None
    """Whether a state ends its episode early. The world's `lost` always does."""
    float64: bool = False
    """Run in double precision, as `Pilot` does, so that the figures do not hang on one machine's rounding.
    The world must then hold no NumPy array between calls: JAX remembers the precision it first saw it in."""
    validation_episodes: int = 64
    """How many other cases of this trial choose the controller during training."""
    pass_mark: float = PASS_MARK
    """A run whose success is below this did not learn. With 0 the trial only reports."""
    about: str = ""
    """A sentence for the report."""
    variants: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Parameters for `reset`, by name, which the episodes take in turn. `evaluate` also scores each apart."""

    def steps(self, dt: float) -> int:
        return max(1, round(self.seconds / dt))
