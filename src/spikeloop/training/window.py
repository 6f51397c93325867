"""Chooses the window by training briefly with several.

The gradient of an untrained network cannot tell: on an unstable machine it explodes over the very windows
that work best once the loop is closed.
"""

from functools import partial
from typing import NamedTuple

from jax import Array

from spikeloop._util.compiling import in_threads
from spikeloop.core.recipe import Recipe
from spikeloop.training.schedule import Schedule
from spikeloop.training.step import TrainState, TrainStep
from spikeloop.training.validation import Validator, total_penalty

WINDOWS = (16, 32, 64, 128)
RIVALS = {16: (8, 24), 32: (48,), 64: (48, 96)}
"""What each window meets in the second round, if it wins the first. A trained network bears longer ones."""
NEAR = 0.02
"""Of windows this near the best, the longest is taken: it gains the most from further training."""
SETTLING = 0.5
"""The share of the learning rate with which trained weights carry on."""
TRYOUT_SHARE, LONGEST_TRYOUT = 0.4, 400
"""A tryout has this share of the run's updates, and at most this many."""


class Tryout(NamedTuple):
    """Tryouts order by their validation penalty, and then by their window."""

    penalty: float
    window: int
    weights: list[Array]


class Choice(NamedTuple):
    recipe: Recipe
    """With the window, and the learning rate to carry on with."""
    best: Tryout
    rounds: list[list[Tryout]]


def choose_window(
    updater: TrainStep, judge: Validator, recipe: Recipe, seed: int, first: TrainState
) -> Choice:
    updates = max(1, min(LONGEST_TRYOUT, round(TRYOUT_SHARE * recipe.updates)))
    settled_rate = SETTLING * recipe.learning_rate

    def try_out(weights: list[Array], learning_rate: float, window: int) -> Tryout:
        learner = first._replace(weights=weights)
        schedule = Schedule(recipe.changed(window=window, updates=updates, learning_rate=learning_rate), seed)
        for index in range(updates):
            learner, metrics = updater.update(schedule, learner, index)
            metrics["skipped"].block_until_ready()
        return Tryout(total_penalty(judge.validate(learner.weights)), window, learner.weights)

    def hold_round(weights: list[Array], learning_rate: float, *windows: int) -> list[Tryout]:
        updater.compile(*windows)
        # The longest first, so that the threads finish together.
        return in_threads(partial(try_out, weights, learning_rate), sorted(windows, reverse=True))[::-1]

    rounds = [hold_round(first.weights, recipe.learning_rate, *WINDOWS)]
    winner = min(rounds[0])
    window = winner.window
    if window in RIVALS:
        rounds.append(hold_round(winner.weights, settled_rate, window, *RIVALS[window]))
        lowest = min(rounds[1]).penalty
        window = max(each.window for each in rounds[1] if each.penalty <= lowest + NEAR * abs(lowest))
    best = min((min(each) for each in rounds), key=lambda tryout: tryout.penalty)
    return Choice(recipe.changed(window=window, learning_rate=settled_rate), best, rounds)
