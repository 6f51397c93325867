"""Whether the fitted world explains the log: its predictions of the held-out part, and its residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtri

from spikeloop._util.state_values import joined_rows, rows_of
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import value_names
from spikeloop.fitting.estimator import Estimator, Outcome
from spikeloop.fitting.kalman import Values
from spikeloop.fitting.model import BATCH, HORIZON, Model
from spikeloop.fitting.resampling import Samples
from spikeloop.fitting.result import HeldOut, ReadingError

TIMES_THE_NOISE, SHARE_OF_SPREAD = 3, 0.05
"""A prediction is poor if its error is past both of these."""
LAGS = 8
EXPLAINED, BY_CHANCE = 0.05, 1e-3
"""Residuals have a pattern if the past explains this share of their variance, with so small a p-value."""


class Forecast(NamedTuple):
    """Of the held-out steps, one episode after the other. Each array is `[step, value]`."""

    logged: np.ndarray
    fitted: np.ndarray
    before: np.ndarray
    """With the values that the fit started from."""
    disturbed: np.ndarray
    """With the world's own disturbances."""


def forecast(estimator: Estimator, outcome: Outcome) -> tuple[Forecast, int]:
    """The world runs by itself from the filter's state, on the logged actions, for a horizon at a time.

    The horizon is returned too, in steps. This moves each trajectory on to its held-out part.
    """
    horizon, parts = _horizon([each.tracked.step.to_state for each in outcome.trajectories]), []
    for trajectory in outcome.trajectories:
        episode, filtered = trajectory.episode, trajectory.filter(outcome.guess.noise)
        held_out = slice(episode.fitted_steps, None)
        fitted = estimator.inputs.at(episode, outcome.guess)
        before = estimator.inputs.at(episode, outcome.guess._replace(values=estimator.inputs.starts))
        trajectory.start = trajectory.end.moved(
            filtered.last @ np.append(1, outcome.shift), filtered.covariance
        )
        trajectory.linearise(fitted, outcome.guess.noise, held_out)
        samples = rows_of(episode.samples, held_out)
        runs = [
            _predicted(
                estimator.model,
                trajectory.tracked.state,
                inputs.values[held_out],
                samples,
                horizon,
                disturbed,
            )
            for inputs, disturbed in ((fitted, False), (before, False), (fitted, True))
        ]
        parts.append(Forecast(samples.readings, *runs))
    return joined_rows(*parts), horizon


def _horizon(slopes: Sequence[Values]) -> int:
    """For an unstable machine, the time in which an error grows by a factor of e."""
    steps = np.concatenate(slopes)
    some = steps[:: max(1, len(steps) // 50), :, : steps.shape[1]]
    growth = np.log(np.median(np.abs(np.linalg.eigvals(some)).max(axis=1)).clip(1))
    return max(1, round(1 / max(growth, 1 / (HORIZON - 1))))


def _predicted(
    model: Model, states: PyTree, inputs: np.ndarray, samples: Samples, horizon: int, disturbed: bool
) -> np.ndarray:
    actions, values = np.split(inputs, [len(model.world.actions)], axis=1)
    parts = []
    for first in range(0, len(inputs), BATCH * horizon):
        steps = (first + horizon * np.arange(BATCH)[:, None] + np.arange(HORIZON)).clip(max=len(inputs) - 1)
        _, (_, readings, _) = model.roll_out(
            rows_of(states, steps[:, 0]), actions[steps], values[0], disturbed
        )
        parts.append(np.stack([readings[:, :horizon], readings[:, 1 : horizon + 1]], axis=2))
    before, after = np.concatenate(parts).reshape(-1, 2, readings.shape[-1])[: len(inputs)].swapaxes(0, 1)
    return after + (samples.moments - 1) * (after - before)


def held_out_errors(
    estimator: Estimator, outcome: Outcome, found: Forecast, horizon: int
) -> tuple[HeldOut, list[str]]:
    """The errors, and the names of the readings that are poorly predicted."""
    world, errors, poor = estimator.model.world, {}, []
    units = np.repeat([each.unit for each in world.readings], [each.count for each in world.readings])
    for place, name in enumerate(value_names(world.readings)):
        if not (present := ~np.isnan(found.logged[:, place])).any():
            continue
        logged, fitted, before, disturbed = (each[present, place] for each in found)
        noise, spread = np.sqrt(outcome.guess.noise.readings[place]), estimator.sizes.readings[place]
        errors[name] = ReadingError(
            str(units[place]), _rms(logged - fitted), _rms(logged - before), float(noise), float(spread)
        )
        # A median is not moved by outliers, or by the few jumps of a set point.
        typical = np.median(np.abs(logged - fitted)) / ndtri(0.75)
        expected = np.hypot(noise, _rms(disturbed - fitted))
        if not typical <= max(TIMES_THE_NOISE * expected, SHARE_OF_SPREAD * spread):
            poor.append(name)
    return HeldOut(len(found.logged) * world.dt, horizon * world.dt, errors), poor


def patterned_residuals(estimator: Estimator, outcome: Outcome) -> list[str]:
    """The readings whose innovations follow from earlier ones, or from the actions, as no noise would."""
    names, patterned = value_names(estimator.model.world.readings), []
    filters = [each.filter(outcome.guess.noise) for each in outcome.trajectories]
    for place, name in enumerate(names):
        targets, causes = [], []
        for trajectory, filtered in zip(outcome.trajectories, filters, strict=True):
            precision = np.asarray(filtered.gain.precision)
            scores = (precision @ filtered.at(outcome.shift)[..., None])[:, place, 0]
            steps = np.flatnonzero(trajectory.tracked.used[:, place])
            residuals = (scores / np.sqrt(precision[:, place, place]))[steps].clip(-4, 4)
            actions = trajectory.inputs.values[:, : len(estimator.model.world.actions)]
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
    if len(residuals) <= 2 * causes.shape[1] or _rms(residuals) < 0.5:
        return False
    # Residuals that undo the earlier ones only show a filter that corrects too much, as it does after a jump.
    own = np.linalg.lstsq(causes[:, :LAGS], residuals)[0]
    before = residuals - causes[:, :LAGS] @ own if own.sum() < 0 else residuals
    weights, _, rank, _ = np.linalg.lstsq(causes, residuals)
    left = np.sum((residuals - causes @ weights) ** 2) / np.sum(before**2)
    freedom = len(residuals) - rank
    return bool(1 - left > EXPLAINED and betainc(freedom / 2, rank / 2, left) < BY_CHANCE)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
