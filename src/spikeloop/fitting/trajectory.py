"""The best guess of the machine's states through one episode, and the filter that is linearised along it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spikeloop._util.state_values import StateValues, rows_of
from spikeloop._util.types import PyTree
from spikeloop.fitting.inputs import Inputs
from spikeloop.fitting.kalman import Gain, Signals, Smoothed, Values, Variances, run_filter, run_smoother
from spikeloop.fitting.model import HORIZON, Given
from spikeloop.fitting.resampling import Episode
from spikeloop.fitting.scanning import ChunkedScan
from spikeloop.fitting.tracking import Memory, Tracked

START_ITERATIONS = 4


class Belief(NamedTuple):
    state: PyTree
    covariance: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return StateValues(self.state, batch_axes=0).matrix

    def moved(self, shift: np.ndarray, covariance: np.ndarray) -> "Belief":
        return Belief(StateValues(self.state, batch_axes=0).with_values(self.values + shift), covariance)


class Filtered(NamedTuple):
    gain: Gain
    innovations: np.ndarray
    """`[step, reading, column]`: at the point of linearisation, and then their slope in each unknown."""
    last: np.ndarray
    """`[state, column]`"""
    covariance: np.ndarray

    def at(self, shift: np.ndarray) -> np.ndarray:
        """The innovations after this change of the unknowns."""
        return self.innovations @ np.append(1, shift)

    def squares(self) -> np.ndarray:
        """`[step, column, column]`: the products of the columns, each weighted by its precision."""
        return self.innovations.mT @ np.asarray(self.gain.precision) @ self.innovations


def total_squares(filtered: Iterable[Filtered]) -> np.ndarray:
    return np.sum([each.squares().sum(axis=0) for each in filtered], axis=0)


class Trajectory:
    """The point of linearisation rests on earlier readings alone.

    A smoothed one would hold later noise, which a closed loop feeds back into the actions, and bias the fit.
    """

    tracked: Tracked
    inputs: Inputs
    end: Belief

    def __init__(self, track: ChunkedScan, episode: Episode, start: Belief, sizes: np.ndarray) -> None:
        """`start` has the covariance of a state about which the log has said nothing yet."""
        self._track, self.episode, self._sizes = track, episode, sizes
        self.start = self._smoothed_start = self._prior = start

    @property
    def opening(self) -> slice:
        """The steps that tell one start from another."""
        return slice(min(self.episode.fitted_steps, HORIZON * max(1, round(self.episode.spacing / 2))))

    def linearise(self, inputs: Inputs, noise: Variances, steps: slice) -> float:
        """Follow these steps from `start`. The result is their cost, which is infinite if it got lost."""
        self._steps, self.inputs = steps, rows_of(inputs, steps)
        samples, numbers = rows_of(self.episode.samples, steps), np.arange(self.episode.steps)[steps]
        given = Given(
            numbers,
            self.inputs.values,
            self.inputs.until_read,
            samples.moments,
            np.tile(self._sizes, (len(numbers), 1)),
        )
        first = Memory(*self.start, np.zeros(noise.readings.size, bool), np.zeros(()))
        last, self.tracked = self._track(first, (given, samples.readings, self._noise(noise, 0)))
        self.end = Belief(last.state, np.asarray(last.covariance))
        finite = all(np.isfinite(each).all() for each in (self.tracked.correction, self.tracked.cost))
        return float(self.tracked.cost.sum()) if finite else np.inf

    def take_smoothed_start(self, inputs: Inputs, noise: Variances, cost: float) -> float:
        """Only if its opening costs less than `cost`, since a slope is no guide across an impact."""
        before, self.start = self.start, self._smoothed_start
        if (new_cost := self.linearise(inputs, noise, self.opening)) >= cost:
            self.start = before
        return min(cost, new_cost)

    def settle_start(self, inputs: Inputs, noise: Variances) -> float:
        """Move the start to where the opening puts it. The result is the opening's cost."""
        cost = self.linearise(inputs, noise, self.opening)
        for _ in range(START_ITERATIONS if cost < np.inf else 0):
            self.smooth(self.filter(noise), np.zeros(inputs.slopes.shape[-1]))
            before, cost = cost, self.take_smoothed_start(inputs, noise, cost)
            if cost > before - 1:
                break
        return cost

    def filter(self, noise: Variances, other: np.ndarray | None = None, vagueness: float = 1) -> Filtered:
        """With `other` values of the inputs if given, and the first state `vagueness` times as unsure."""
        columns = np.eye(1 + self.inputs.slopes.shape[-1])
        change = (self.inputs.values if other is None else other[self._steps]) - self.inputs.values
        signals = Signals(
            np.concatenate([change[..., None], self.inputs.slopes], axis=-1),
            np.asarray(self.tracked.innovation)[..., None] * columns[0],
            -np.asarray(self.tracked.correction)[..., None] * columns[0],
        )
        first = (
            np.outer(self._prior.values - self.start.values, columns[0]),
            vagueness**2 * self._prior.covariance,
        )
        last, outputs = run_filter(first, (self.tracked.step, self._noise(noise, self.tracked.jolt), signals))
        return Filtered(*outputs, *last)

    def smooth(self, filtered: Filtered, shift: np.ndarray) -> Smoothed:
        """Find where all the readings put the start. The result has the sums of the scores' squares."""
        prior, backwards = self._prior.covariance, slice(None, None, -1)
        rows = rows_of((self.tracked.step.to_readings, filtered.gain, filtered.at(shift)), backwards)
        (score, information), smoothed = run_smoother((np.zeros(len(prior)), np.zeros_like(prior)), rows)
        spreads, axes = np.linalg.eigh(prior - prior @ information @ prior)
        self._smoothed_start = self._prior.moved(prior @ score, axes * np.abs(spreads) @ axes.T)
        shares = (self.tracked.used / self.episode.samples.counts[self._steps].clip(1))[backwards]
        terms = (
            smoothed.input_scores**2,
            smoothed.input_information,
            shares * smoothed.reading_scores**2,
            shares * smoothed.reading_information,
        )
        return Smoothed(*(each.sum(axis=0) for each in terms))

    def freedom(self, filtered: Filtered, noise: Variances) -> float:
        """The degrees of freedom that the filter's corrections take from the readings."""
        own = np.diagonal(filtered.gain.precision, axis1=1, axis2=2) * self._noise(noise, 0).readings
        return float(np.sum(1 - own))

    def _noise(self, noise: Variances, jolt: Values | float) -> Variances:
        """For each step. A reading that is missing may have any."""
        counts, doubt = self.episode.samples.counts[self._steps], self.inputs.doubt
        doubt = np.pad(doubt, ((0, 0), (noise.inputs.size - doubt.shape[1], 0)))
        return Variances(noise.inputs + doubt + jolt, noise.readings / counts.clip(1))
