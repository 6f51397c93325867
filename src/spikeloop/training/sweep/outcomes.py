"""What came of each run of a sweep, and of each setting over its seeds."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from spikeloop._util.types import Json
from spikeloop.core.trial import Figure, Score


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
        return cls(plain["setting"], plain["seed"], plain["folder"], plain["failure"], scores)


@dataclass(frozen=True)
class Summary:
    setting: str
    runs: int
    learned: Figure
    means: dict[str, dict[str, Figure]]
    """By trial and figure, over every run that has scores, failed ones too. Intervals are Student's."""


@dataclass(frozen=True)
class Sweep:
    """What came of a sweep.

    Attributes:
        world: The world's name.
        runs: Each has its `setting`, `seed`, `folder`, `scores`, and a `failure` or None.
        has_goal: Whether a trial of the world has a pass mark.
    """

    world: str
    runs: list[Outcome]
    has_goal: bool = True

    @property
    def claim(self) -> str:
        """What can be said of a run that has no failure."""
        return "learned" if self.has_goal else "beat doing nothing"

    @property
    def summaries(self) -> list[Summary]:
        """For each `setting`: the share with no failure, as `learned`, and `means` by trial and figure."""
        by_setting: dict[str, list[Outcome]] = {}
        for run in self.runs:
            by_setting.setdefault(run.setting, []).append(run)
        return [_summary(setting, runs, self.claim) for setting, runs in by_setting.items()]


def _columns(scores: list[Score]) -> dict[str, list[Figure]]:
    """Each figure in every score. It is NaN in one that lacks it, such as that of an earlier release."""
    known = {name: figure for score in scores for name, figure in score.figures.items()}
    return {
        name: [score.figures.get(name, replace(figure, value=math.nan, interval=None)) for score in scores]
        for name, figure in known.items()
    }


def _summary(setting: str, runs: list[Outcome], claim: str) -> Summary:
    scored = [run.scores for run in runs if run.scores]
    means = {
        trial: {name: _mean(column) for name, column in _columns([each[trial] for each in scored]).items()}
        for trial in (scored[0] if scored else {})
    }
    return Summary(
        setting, len(runs), Figure.share(claim, np.array([not run.failure for run in runs])), means
    )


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
