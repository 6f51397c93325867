"""Chooses the window by training briefly with several.

The gradient of an untrained network cannot tell: on an unstable machine it explodes over the very windows
that work best once the loop is closed.
"""

from typing import NamedTuple

from jax import Array

from spikeloop.compiling import in_threads
from spikeloop.recipe import Recipe
from spikeloop.training.judge import Judge, total_penalty
from spikeloop.training.update import Course, Updater

WINDOWS = (16, 32, 64, 128)
SHORTER, LONGER = (8, 4), (256,)
"""Tried in turn, for as long as the last one was clearly the best."""
CLEARLY = 0.05
TRYOUT_SHARE, LONGEST_TRYOUT = 0.4, 400
"""A tryout has this share of the run's updates, and at most this many."""


class Tryout(NamedTuple):
    """Tryouts order by their validation penalty, and then by their window."""

    penalty: float
    window: int
    weights: list[Array]


def try_windows(updater: Updater, judge: Judge, recipe: Recipe, seed: int) -> list[Tryout]:
    """The best first."""
    updates = max(1, min(LONGEST_TRYOUT, round(TRYOUT_SHARE * recipe.updates)))
    untrained = updater.first_learner(seed)

    def try_out(window: int) -> Tryout:
        learner, course = untrained, Course(seed, window, updates)
        for index in range(updates):
            learner, metrics = updater.update(course, learner, index)
            metrics["skipped"].block_until_ready()
        return Tryout(total_penalty(judge.validate(learner.weights)), window, learner.weights)

    # The longest first, so that the threads finish together.
    tryouts = sorted(in_threads(try_out, WINDOWS[::-1]))
    for edge, further in ((WINDOWS[0], SHORTER), (WINDOWS[-1], LONGER)):
        for last, window in zip((edge, *further), further, strict=False):
            best, second = tryouts[:2]
            if best.window == last and best.penalty + CLEARLY * abs(best.penalty) < second.penalty:
                tryouts = sorted([*tryouts, try_out(window)])
    return tryouts
