"""Ends a run early once its validations have levelled out."""

import math
from collections.abc import Sequence

from spikeloop.core.recipe import Recipe
from spikeloop.training.schedule import EXPLORING

LEAST_GAIN, WIDEST_SWING = 0.01, 0.05
"""Of all that a run has gained. One that swings more has not settled, and may yet do better."""
FALL = 0.5
"""The learning rate then falls over so many times the updates so far."""


def may_end_early(recipe: Recipe, updates: int) -> bool:
    """Not while the task still changes, nor once the learning rate falls anyway."""
    ramping = recipe.ramp if recipe.concave or recipe.ramp_from else 0
    exploring = EXPLORING if recipe.exploration else 0
    return bool(recipe.patience) and max(ramping, exploring) <= updates / recipe.updates < recipe.hold


def has_levelled_out(
    penalties: Sequence[float], untrained: float, patience: int, solved: bool = False
) -> bool:
    """Over the last `patience` validations, or over the last half if that is longer.

    A run that has `solved` its task may still swing, since the fall of the learning rate will end that.
    """
    count = max(patience, len(penalties) // 2)
    earlier, recent = penalties[:-count], penalties[-count:]
    if not earlier or not 0 < (gain := untrained - min(penalties)) < math.inf:
        return False
    steady = solved or max(recent) - min(penalties) < WIDEST_SWING * gain
    return steady and min(earlier) - min(recent) < LEAST_GAIN * gain


def shortened(recipe: Recipe, held_until: int | None) -> Recipe:
    """The recipe of a run whose hold ended early, at this update."""
    if held_until is None:
        return recipe
    updates = min(recipe.updates, math.ceil((1 + FALL) * held_until))
    return recipe.changed(updates=updates, hold=held_until / updates)
