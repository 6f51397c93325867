"""How a world describes a closed-loop test, and what such a test gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.json_values import json_ready
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import Action
from spikeloop.core.score_tables import Scores

PASS_MARK = 0.9
EPISODE_STEPS = 500
"""Where a world does not say how long its episodes last."""
Z_95 = 1.959963984540054


def share_interval(share: float, episodes: int) -> tuple[float, float]:
    """Wilson's 95% interval. SciPy has it, but takes a second to import, and every score needs one."""
    pull = Z_95**2 / episodes
    spread = math.sqrt(pull * max(0, share * (1 - share)) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * spread) / (1 + pull) for side in (-1, 1))
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def last_fifth(steps: int) -> slice:
    """Of an episode of so many steps, rounded up."""
    return slice(-steps // 5, None)


def action_change(before: PyTree, after: PyTree, actions: Sequence[Action]) -> PyTree:
    """The mean absolute change of the actions on the last axis, each over its range (NumPy or JAX)."""
    ranges = np.array([each.high - each.low for each in actions], after.dtype, ndmin=after.ndim)
    return (abs(after - before) / ranges).mean(axis=-1)


def chatter_of(changes: np.ndarray) -> float:
    """One episode's, from the change into each step but the first. A single step has none, and gives NaN."""
    between_last_steps = changes[min(-1, last_fifth(len(changes) + 1).start + 1) :]
    return float(between_last_steps.mean(dtype=float)) if len(changes) else math.nan


def chatter_of_actions(taken: np.ndarray, actions: Sequence[Action]) -> float:
    """One episode's, from its actions as `[step, action]`."""
    return chatter_of(action_change(taken[:-1], taken[1:], actions))


def chatter_of_choices(chosen: np.ndarray) -> float:
    """One episode's, from the number of its choice in each step. Every switch spans the whole range."""
    return chatter_of(np.diff(chosen) != 0)


@dataclass(frozen=True)
class Episodes:
    """What happened in a trial. Arrays are `[episode, step]`, taken at the end of the step.

    Attributes:
        dt: Seconds in one step.
        measured: What the trial's `measure` gave. After an episode's end its last state is held.
        at_start: What it gave before the first step, as `[episode]`, with the action of a network at rest.
        spikes: The number of spikes in the whole network.
        running: True up to and including the step on which the episode ended.
        chatter: As `[episode]`, the mean absolute change of an action from step to step, over its range, in
            the last fifth of the steps that were run. None if the actions are not known.
    """

    dt: float
    measured: Mapping[str, np.ndarray]
    at_start: Mapping[str, np.ndarray]
    spikes: np.ndarray
    running: np.ndarray
    chatter: np.ndarray | None = None

    def time_of_first(self, happened: np.ndarray) -> np.ndarray:
        """For each episode, seconds to the end of the first step that is true; infinite if none is.

        Args:
            happened: True or false, as `[episode, step]`.
        """
        seconds = ((happened.argmax(axis=1) + 1) * self.dt).round(12)
        return np.where(happened.any(axis=1), seconds, np.inf)

    def time_from_which(self, holds: np.ndarray) -> np.ndarray:
        """As `time_of_first`, for the first step from which all are true until the end.

        Args:
            holds: True or false, as `[episode, step]`.
        """
        return self.time_of_first(np.logical_and.accumulate(holds[:, ::-1], axis=1)[:, ::-1])

    def only(self, index: np.ndarray | slice) -> "Episodes":
        """Some of the episodes.

        Args:
            index: Their numbers, a mask or a slice.
        """
        measured, at_start = (
            {name: each[index] for name, each in part.items()} for part in (self.measured, self.at_start)
        )
        chatter = None if self.chatter is None else self.chatter[index]
        return Episodes(self.dt, measured, at_start, self.spikes[index], self.running[index], chatter)

    def per_step(self, values: np.ndarray) -> float:
        """The mean, pooled over every step that was run.

        Args:
            values: Numbers, as `[episode, step]`.
        """
        return float(values[self.running].mean())


@dataclass(frozen=True)
class Figure:
    """One number of a trial's result. A table shows `style.format(value * factor)`.

    Attributes:
        label: What a table calls it.
        value: The number, as JSON has it.
        style: A format string, which may hold a unit.
        factor: Converts the value to the unit of `style`.
        infinite: What a table shows for an infinite value.
        interval: The 95% interval, where it is known. For the others a report resamples the episodes.
    """

    label: str
    value: float
    style: str = "{:.4g}"
    factor: float = 1.0
    infinite: str = "never"
    interval: tuple[float, float] | None = None

    @classmethod
    def share(cls, label: str, outcomes: np.ndarray) -> "Figure":
        """The share of true outcomes, with Wilson's interval, since resampling would call 100% certain.

        Args:
            label: What a table calls the figure.
            outcomes: One true or false value for each episode.
        """
        outcomes = np.asarray(outcomes)
        if outcomes.ndim != 1 or not np.isin(outcomes, (0, 1)).all():
            raise SpikeloopError(f"The figure {label!r} needs one true or false value for each episode.")
        if not outcomes.size:
            return cls(label, math.nan, "{:.1%}")
        share = float(outcomes.mean())
        return cls(label, share, "{:.1%}", interval=share_interval(share, outcomes.size))

    @classmethod
    def count(cls, label: str, outcomes: np.ndarray) -> "Figure":
        """As `share`, but as a number of episodes.

        Args:
            label: What a table calls the figure.
            outcomes: One true or false value for each episode.
        """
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
    """A trial's result. `score[name]` is the value of that figure.

    Attributes:
        figures: The numbers to show, by their names in JSON.
        success: The share of episodes that did what was asked.
        penalty: What validation chooses the controller by: lower is better. It should count failures too.
    """

    figures: Mapping[str, Figure]
    success: float
    penalty: float

    def __post_init__(self) -> None:
        if not all(isinstance(figure, Figure) for figure in self.figures.values()):
            raise SpikeloopError('A Score takes figures, as in {"final_m": Figure("final distance", value)}.')

    def __getitem__(self, name: str) -> float:
        return self.figures[name].value

    def as_json(self) -> dict[str, int | float | None]:
        """The figures by name. JSON has no infinity, so a figure that is not finite is null."""
        return json_ready({name: figure.value for name, figure in self.figures.items()})

    def _repr_html_(self) -> str:
        return Scores(value=self)._repr_html_()


def with_chatter(score: Score, chatter: np.ndarray | None) -> Score:
    """With the mean over the episodes as a last figure, unless the score has its own of that name."""
    if chatter is None or "chatter" in score.figures:
        return score
    known = chatter[~np.isnan(chatter)]
    figure = Figure("chatter", float(known.mean()) if known.size else math.nan, "{:.2%}")
    return replace(score, figures={**score.figures, "chatter": figure})


@dataclass(frozen=True)
class Trial:
    """A closed-loop test: episodes from rest, on cases that training never draws.

    Attributes:
        name: What tables and `--trial` call it. The cases are drawn from it too.
        episodes: How many episodes it runs.
        seconds: The longest that an episode lasts.
        measure: Gives the named scalars to keep of a step, from the state and the action before it (JAX).
        score: Gives the result, from what was measured (NumPy).
        conditions: The world's parameters in this trial.
        start: Draws a start from a key, in place of the world's `reset`.
        finished: Tells whether a state ends its episode early. The world's `lost` always does.
        float64: Whether to run in double precision, as `Pilot` does, so that the figures do not hang on one
            computer's rounding. The world must then hold no NumPy array between calls: JAX remembers the
            precision that it first saw it in.
        validation_episodes: How many other cases of this trial choose the controller during training.
        pass_mark: A run whose success is below this did not learn. With 0 the trial only reports.
        about: A sentence for the report.
        variants: Parameters for `reset`, by name, which the episodes take in turn. `evaluate` also scores
            each variant apart.
    """

    name: str
    episodes: int
    seconds: float
    measure: Callable[[PyTree, PyTree], Mapping[str, PyTree]]
    score: Callable[[Episodes], Score]
    conditions: Mapping[str, float] = field(default_factory=dict)
    start: Callable[[PyTree], PyTree] | None = None
    finished: Callable[[PyTree], PyTree] | None = None
    float64: bool = False
    validation_episodes: int = 64
    pass_mark: float = PASS_MARK
    about: str = ""
    variants: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def steps(self, dt: float) -> int:
        """The most steps in an episode.

        Args:
            dt: Seconds in one step.
        """
        return max(1, round(self.seconds / dt))

    def result(self, episodes: Episodes) -> Score:
        """What `score` gives, with the figure `chatter` added.

        Args:
            episodes: What happened in this trial.
        """
        return with_chatter(self.score(episodes), episodes.chatter)
