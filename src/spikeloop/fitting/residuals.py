"""Whether a fit's residuals are noise, as they are if the world explains the log."""

import numpy as np
from scipy.special import betainc

from spikeloop.controller.signals import value_names
from spikeloop.core.world import World
from spikeloop.fitting.estimator import Outcome

LAGS = 8
EXPLAINED, BY_CHANCE = 0.05, 1e-3
"""Residuals have a pattern if the past explains this share of their variance, with so small a p-value."""


def patterned_residuals(world: World, outcome: Outcome) -> list[str]:
    """The readings whose innovations follow from earlier ones, or from the actions, as no noise would."""
    names, patterned = value_names(world.readings), []
    filters = [each.filter(outcome.guess.noise) for each in outcome.trajectories]
    for place, name in enumerate(names):
        targets, causes = [], []
        for trajectory, filtered in zip(outcome.trajectories, filters, strict=True):
            precision = np.asarray(filtered.gain.precision)
            scores = (precision @ filtered.at(outcome.shift)[..., None])[:, place, 0]
            steps = np.flatnonzero(trajectory.tracked.used[:, place])
            residuals = (scores / np.sqrt(precision[:, place, place]))[steps].clip(-4, 4)
            actions = trajectory.inputs.values[:, : len(world.actions)]
            rows = np.arange(LAGS, len(steps))[:, None]
            sent = actions[steps[rows] - np.arange(LAGS)].reshape(len(rows), LAGS * actions.shape[1])
            targets.append(residuals[LAGS:])
            causes.append(np.hstack([residuals[rows - 1 - np.arange(LAGS)], sent, np.ones((len(rows), 1))]))
        # A wrong model shows throughout, and a wrong guess of a hidden start only for a while.
        halves = (np.array_split(np.concatenate(each), 2) for each in (targets, causes))
        if all(map(_has_pattern, *halves)):
            patterned.append(name)
    return patterned


def _has_pattern(residuals: np.ndarray, causes: np.ndarray) -> bool:
    """An F-test. The first `LAGS` causes are the earlier residuals."""
    # A log with no noise leaves only rounding, far below the least noise that the filter assumes.
    if len(residuals) <= 2 * causes.shape[1] or np.mean(residuals**2) < 0.25:
        return False
    # Residuals that undo the earlier ones only show a filter that corrects too much, as it does after a jump.
    own = np.linalg.lstsq(causes[:, :LAGS], residuals)[0]
    before = residuals - causes[:, :LAGS] @ own if own.sum() < 0 else residuals
    weights, _, rank, _ = np.linalg.lstsq(causes, residuals)
    left = np.sum((residuals - causes @ weights) ** 2) / np.sum(before**2)
    freedom = len(residuals) - rank
    return bool(1 - left > EXPLAINED and betainc(freedom / 2, rank / 2, left) < BY_CHANCE)
