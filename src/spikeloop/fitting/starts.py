"""Where an episode may have begun, since a log need not hold the state."""

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.state_values import StateValues, joined_rows, rows_of
from spikeloop.fitting.model import BATCH, HORIZON, Model, Rolled
from spikeloop.fitting.resampling import Episode
from spikeloop.fitting.trajectory import Belief

ROLLOUTS = 6
"""One after the other, so that a pendulum has the time to swing up."""
FIRST_STEPS, SPANS_OUTSIDE = 5, 2
"""A state does not count once a reading is so many spans outside those of the log and of the first steps."""
NEAREST, DISPLACED = 3, 13
"""Candidates from the world's episodes, and those with one value far from them."""
PROPOSALS, ROUNDS = 16, 60
NEAR_ENOUGH = 0.01
"""A move must take this off the squared distance to the readings, which is in their spans."""
WIDENING = 3
"""A machine may well be further off than the world's own episodes go."""
STEADY = 1e-4
"""The doubt, as a share of its size, about a value that those episodes never change."""


class Starts:
    """The states that the world reaches from its own starts, under pieces of the log's actions.

    Attributes:
        sizes: The usual size of a change in each of the state's values.
    """

    def __init__(self, model: Model, readings: np.ndarray, actions: np.ndarray, values: np.ndarray) -> None:
        """`readings` and `actions` are the whole log's, and `values` are those of the unknowns."""
        self._model, self._unknowns, self._rolled = model, values, _rolled_out(model, actions, values)
        seen = np.concatenate([readings, *self._rolled.readings[:, :FIRST_STEPS]])
        low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
        self._spans = np.where(high > low, high - low, np.inf)
        outside = np.fmax(low - self._rolled.readings, self._rolled.readings - high) / self._spans
        unlike = (outside > SPANS_OUTSIDE)[..., ~np.isnan(readings).all(axis=0)].any(axis=2)
        spoiled = self._rolled.lost | unlike | ~np.isfinite(self._rolled.values).all(axis=2)
        self._kept = ~np.logical_or.accumulate(spoiled, axis=1)
        self._kept[:, 0] = np.isfinite(self._rolled.values[:, 0]).all(axis=1)
        if not self._kept.any():
            raise SpikeloopError(f"The {model.world.name} has no finite start. Try `spikeloop check`.")
        states = self._rolled.values[self._kept]
        spread, level = states.std(axis=0), np.abs(states).mean(axis=0)
        self.sizes = np.where(
            spread > 1e-6 * np.maximum(level, 1e-6), spread, np.where(level > 1e-9, level, 1)
        )
        self._covariance = WIDENING**2 * np.atleast_2d(np.cov(states.T)) + np.diag((STEADY * self.sizes) ** 2)

    def near(self, episode: Episode) -> list[Belief]:
        """Those whose readings are most like the episode's first, each from another of the world's."""
        readings = episode.log.readings
        first = readings[np.isnan(readings).argmin(axis=0), np.arange(readings.shape[1])]

        def distance(readings: np.ndarray) -> np.ndarray:
            gaps = np.where(np.isnan(first), 0, readings - first) / self._spans
            return np.nan_to_num(np.sum(gaps**2, axis=-1), nan=np.inf)

        distances = np.where(self._kept, distance(self._rolled.readings), np.inf)
        rows = distances.min(axis=1).argsort()[:NEAREST]
        # In another simulator each candidate is costly, and its sensors are no function of the state.
        rows = np.resize(rows, NEAREST + DISPLACED * self._model.differentiable)
        values, random = self._rolled.values[rows, distances[rows].argmin(axis=1)], np.random.default_rng(0)
        values[NEAREST:] += self._moves(random, (len(rows) - NEAREST,), 0.5, 1.5)
        states = StateValues(rows_of(self._model.starts, rows.repeat(PROPOSALS)))
        # A random search, since no slope leads from a hanging pendulum to an upright one.
        for _ in range(ROUNDS):
            proposed = values[:, None] + self._moves(random, (len(rows), PROPOSALS), -1, 2)
            proposed[:, 0] = values
            readings = self._model.observe(states.with_values(np.concatenate(proposed)), self._unknowns)
            gaps = distance(readings).reshape(len(rows), PROPOSALS)
            gaps[:, 0] -= NEAR_ENOUGH
            values = proposed[np.arange(len(rows)), gaps.argmin(axis=1)]
        found = states.with_values(values.repeat(PROPOSALS, axis=0))
        return [Belief(rows_of(found, PROPOSALS * each), self._covariance) for each in range(len(rows))]

    def _moves(
        self, random: np.random.Generator, shape: tuple[int, ...], low: float, high: float
    ) -> np.ndarray:
        """Each changes one value, by its size times a power of ten from `low` to `high`."""
        chosen = random.integers(self.sizes.size, size=(*shape, 1)) == np.arange(self.sizes.size)
        lengths = random.choice([-1, 1], shape) * 10 ** random.uniform(low, high, shape)
        return chosen * self.sizes * lengths[..., None]


def _rolled_out(model: Model, actions: np.ndarray, values: np.ndarray) -> Rolled:
    firsts, states, parts = np.linspace(0, len(actions), BATCH, endpoint=False).astype(int), model.starts, []
    for number in range(ROLLOUTS):
        steps = firsts[:, None] + number * HORIZON + np.arange(HORIZON)
        states, rolled = model.roll_out(states, actions[steps % len(actions)], values, disturbed=True)
        parts.append(Rolled(*(each.swapaxes(0, 1) for each in rolled)))
        if rolled.lost.any(axis=1).mean() > 0.9:
            break
    return Rolled(*(each.swapaxes(0, 1) for each in joined_rows(*parts)))
