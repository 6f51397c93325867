"""What a trial's episodes say beyond its score: how sure each figure is, and which episode went worst."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from spikeloop._util.compiling import in_threads
from spikeloop._util.user_errors import user_errors
from spikeloop.core.trial import Episodes, Figure, Score, Trial

RESAMPLES, TAIL = 400, 0.025


def score_with_intervals(trial: Trial, episodes: Episodes) -> Score:
    """A figure with no interval of its own gets the percentile bootstrap's, where that is valid."""
    score, count = trial.score(episodes), len(episodes.running)
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES * (count > 1), count))
    with _scoring_parts(trial):
        resampled = in_threads(lambda index: trial.score(episodes.only(index)), draws)

    def with_interval(name: str, figure: Figure) -> Figure:
        values = np.array([each[name] if name in each.figures else np.nan for each in resampled], float)
        if count == 1:
            return replace(figure, interval=None)
        # Resamples cannot tell how far past a constant, a maximum or a minimum the truth may lie.
        on_both_sides = (values < figure.value).any() and (values > figure.value).any()
        if figure.interval or not on_both_sides or np.isnan(values).mean() > TAIL:
            return figure
        # This method picks values and never blends two, so an infinite one does no harm.
        low, high = np.nanquantile(values, (TAIL, 1 - TAIL), method="inverted_cdf")
        return replace(figure, interval=(float(low), float(high)))

    return replace(score, figures={name: with_interval(name, each) for name, each in score.figures.items()})


def worst_episode(trial: Trial, episodes: Episodes) -> tuple[int, Score]:
    """Its number, and its score alone."""
    with _scoring_parts(trial):
        alone = [trial.score(episodes.only(slice(n, n + 1))) for n in range(len(episodes.running))]
    number = max(range(len(alone)), key=lambda n: badness(alone[n]))
    return number, alone[number]


def badness(score: Score) -> tuple[float, ...]:
    """The least success is worst, and then the highest penalty. NaN is the worst there is."""
    return tuple(np.nan_to_num([-float(score.success), float(score.penalty)], nan=np.inf, posinf=np.inf))


@contextmanager
def _scoring_parts(trial: Trial) -> Iterator[None]:
    """A part of a trial may lack a kind of episode, whose mean is then rightly NaN."""
    with user_errors(f"Given some of its episodes, the score of {trial.name!r}"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
