"""What came of each run of a sweep, and of each setting over its seeds."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from spikeloop._util.display import as_html
from spikeloop._util.types import Json
from spikeloop.core.trial import Figure, Score
from spikeloop.training.sweep.tables import overview_blocks, sweep_blocks

OPERATIONS = ("accumulates", "multiply_accumulates")
"""The fields of `Operations` that a sweep keeps."""


@dataclass(frozen=True)
class Outcome:
    setting: str
    seed: int
    folder: str
    """Within the sweep's."""
    failure: str | None
    """Why the run did not learn, or could not be made."""
    scores: dict[str, Score] = field(default_factory=dict)
    """Empty if it could not be made."""
    operations: dict[str, float] = field(default_factory=dict)
    """The `OPERATIONS` of a step. Empty if they were not counted."""

    def verdict(self, claim: str) -> str:
        """`claim` is what can be said of a run that has no failure."""
        return claim if not self.failure else "did not learn" if self.scores else "could not run"

    def as_plain(self) -> dict[str, Json]:
        """For `of_plain`, by way of Python's JSON."""
        return _plain(asdict(self))

    @classmethod
    def of_plain(cls, plain: dict[str, Json]) -> Self:
        def figure(interval: list[float] | None, **fields: Json) -> Figure:
            return Figure(**fields, interval=None if interval is None else (interval[0], interval[1]))

        def score(figures: dict[str, Json], **fields: Json) -> Score:
            return Score({name: figure(**each) for name, each in figures.items()}, **fields)

        scores = {trial: score(**each) for trial, each in plain["scores"].items()}
        operations = plain.get("operations", {})
        return cls(plain["setting"], plain["seed"], plain["folder"], plain["failure"], scores, operations)


@dataclass(frozen=True)
class Summary:
    setting: str
    runs: int
    learned: Figure
    means: dict[str, dict[str, Figure]]
    """By trial and figure, over every run that has scores, failed ones too. Intervals are Student's."""
    overview: dict[str, Figure]
    """Such means of the main trial's `success`, `penalty` and `chatter`, and of the `OPERATIONS`."""


@dataclass(frozen=True)
class Sweep:
    """What came of a sweep.

    Attributes:
        world: The world's name.
        runs: Each has its `setting`, `seed`, `folder`, `scores`, `operations`, and a `failure` or None.
        has_goal: Whether a trial of the world has a pass mark.
        main_trial: The name of the first trial that has a pass mark, or else of the first.
        axes: The fields of the grid, in the order in which a setting names them.
        scored_by_return: Whether the world is a Gymnasium environment, whose trial gives its return.
    """

    world: str
    runs: list[Outcome]
    has_goal: bool
    main_trial: str
    axes: tuple[str, ...] = ()
    scored_by_return: bool = False

    @property
    def claim(self) -> str:
        """What can be said of a run that has no failure."""
        return "learned" if self.has_goal else "beat doing nothing"

    @property
    def summaries(self) -> list[Summary]:
        """For each `setting`: the share with no failure, as `learned`, and `means` by trial and figure.

        Its `overview` has the means that compare settings: the main trial's `success`, `penalty` and
        `chatter`, and the `accumulates` and `multiply_accumulates` of a step.
        """
        by_setting: dict[str, list[Outcome]] = {}
        for run in self.runs:
            by_setting.setdefault(run.setting, []).append(run)
        return [self._summary(setting, runs) for setting, runs in by_setting.items()]

    def _summary(self, setting: str, runs: list[Outcome]) -> Summary:
        scored = [run for run in runs if run.scores]
        means = {
            trial: _means([run.scores[trial].figures for run in scored])
            for trial in (scored[0].scores if scored else {})
        }
        learned = Figure.share(self.claim, np.array([not run.failure for run in runs]))
        overview = _means([_overview(run, self.main_trial) for run in scored])
        return Summary(setting, len(runs), learned, means, overview)

    def _repr_html_(self) -> str:
        return as_html(sweep_blocks(self))


@dataclass(frozen=True)
class Comparison:
    """What came of a sweep of several worlds.

    Attributes:
        sweeps: Each world's `Sweep`, by the world's name. A run's `folder` begins with its world's subfolder.
    """

    sweeps: dict[str, Sweep]

    def _repr_html_(self) -> str:
        return as_html(overview_blocks(list(self.sweeps.values())))


def _overview(run: Outcome, trial: str) -> dict[str, Figure]:
    figures = {name: Figure(name, count, "{:,.1f}") for name, count in run.operations.items()}
    # A stored run lacks a trial that a later release gave its world.
    if score := run.scores.get(trial):
        figures["success"] = Figure("success", score.success, "{:.1%}")
        figures["penalty"] = Figure("penalty", score.penalty, "{:.3g}", infinite="not finite")
        figures |= {name: each for name, each in score.figures.items() if name == "chatter"}
    return figures


def _means(runs: list[Mapping[str, Figure]]) -> dict[str, Figure]:
    """A figure is NaN in a run that lacks it, such as that of an earlier release."""
    known = {name: figure for figures in runs for name, figure in figures.items()}
    return {
        name: _mean([figures.get(name, replace(figure, value=math.nan)) for figures in runs])
        for name, figure in known.items()
    }


def _mean(figures: list[Figure]) -> Figure:
    values, first = np.array([each.value for each in figures], float), figures[0]
    mean, interval = float(values.mean()), None
    if len(values) > 1 and np.isfinite(values).all():
        half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
        interval = float(mean - half), float(mean + half)
    style = (
        first.style.replace(".0f", ".1f")
        if np.ptp(np.nan_to_num(values, posinf=0, neginf=0))
        else first.style
    )
    return Figure(first.label, mean, style, first.factor, first.infinite, interval)


def _plain(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value if value is None or isinstance(value, str) else np.asarray(value).tolist()
