"""A controller's results in its world's trials, how sure each figure is, and which episode went worst."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Unpack

import numpy as np

from spikeloop._util.compiling import in_threads
from spikeloop._util.user_errors import user_errors
from spikeloop.controller import Source
from spikeloop.core.score_tables import Scores
from spikeloop.core.trial import Episodes, Figure, Score, Trial
from spikeloop.evaluation.setup import Setup, SetupKeywords
from spikeloop.worlds import WorldSource

RESAMPLES, TAIL = 400, 0.025


def evaluate(
    controller: Source,
    trials: str | Sequence[str] = (),
    *,
    world: WorldSource | None = None,
    seed: int = 0,
    silence: int = 0,
    episodes: int | None = None,
    perfect: bool = False,
    **keywords: Unpack[SetupKeywords],
) -> dict[str, Score]:
    """Score a controller in closed loop, with the imperfections that it trained with.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        trials: The name of a trial, or several. By default all are run.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        seed: Draws other cases. The benchmark's are those of seed 0.
        silence: How many random neurons to silence, a new set in each episode.
        episodes: How many episodes to run, in place of each trial's own number.
        perfect: Leave out the imperfections that the controller trained with.
        **keywords: The world's options, such as the racer's `track` and `scale`, and imperfections, as in
            `action_delay=0.02`. `fitted=` takes those of a `Fit` or its file.

    Returns:
        The result of each trial, by name.
    """
    setup = Setup.of(controller, world, keywords, perfect=perfect)
    return Scores(setup.scores(trials, seed=seed, silence=silence, episodes=episodes))


def score_with_intervals(trial: Trial, episodes: Episodes) -> Score:
    """A figure with no interval of its own gets the percentile bootstrap's, where that is valid."""
    score, count = trial.result(episodes), len(episodes.running)
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES * (count > 1), count))
    with _scoring_parts(trial):
        resampled = in_threads(lambda index: trial.result(episodes.only(index)), draws)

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
        alone = [trial.result(episodes.only(slice(n, n + 1))) for n in range(len(episodes.running))]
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
