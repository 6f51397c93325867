"""The fitted world's predictions of the part of the log that was held out, and their errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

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


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
