"""The linear model and the quadratic cost at each episode's equilibrium, and the regulators for them."""

from typing import NamedTuple

import numpy as np

from spikeloop._util.types import PyTree
from spikeloop.evaluation.lqr.equilibrium import find_equilibria
from spikeloop.evaluation.lqr.model import Model, NotLinearisable
from spikeloop.evaluation.lqr.riccati import solve_riccati

NUDGE, MOST_MISFIT = 0.01, 0.5
"""So far from the equilibrium, the linear model may be wrong by this share of the distance."""
SLOWEST_DECAY = 1e-5


class Regulators(NamedTuple):
    """One for each episode. It gives `action` − `gain` (x − `state`), for the values x that it moves."""

    state: np.ndarray
    action: np.ndarray
    gain: np.ndarray
    cost_to_go: np.ndarray
    """The matrix of a quadratic form in x − `state`, in no particular unit."""


class Design:
    def __init__(self, model: Model) -> None:
        self._model, self._points, count = model, find_equilibria(model), model.moved.size
        slope, unit = model.step(self._points).slope, np.eye(self._points.shape[1])
        self._require_linear(slope)
        self._a, self._b = np.split(slope + unit[:count], [count], axis=2)

        values, vectors = model.curvature(self._points)
        curvature = vectors * values[:, None].clip(min=0) @ vectors.swapaxes(1, 2)
        largest = np.linalg.eigvalsh(curvature[:, :count, :count])[:, -1, None, None]
        if not (largest > 0).all():
            raise NotLinearisable("its cost is flat where it is least")
        # The cost is that of the state after the step.
        after = unit + np.pad(slope, ((0, 0), (0, len(unit) - count), (0, 0)))
        self._cost = after.swapaxes(1, 2) @ (curvature / largest) @ after

    @property
    def growth(self) -> float:
        """By what share a deviation grows in a step with no feedback, in the episode where that is least."""
        return float(np.abs(np.linalg.eigvals(self._a)).max(axis=1).min() - 1)

    def angles(self) -> np.ndarray:
        """For each value that the actions move, whether a whole turn of it changes nothing."""
        model, points = self._model, self._points + 0.1
        turns = np.diag(2 * np.pi / model.sizes)[: model.moved.size]
        here, *turned = (
            np.c_[model.step(points + each).change, model.cost(points + each)[0]] for each in (0, *turns)
        )
        return np.array([np.allclose(each, here, atol=1e-3 * np.abs(here).max()) for each in turned])

    def regulators(self, on_state: float, on_actions: float) -> Regulators | None:
        """With these weights added, in the world's own units. None unless all of them are stable."""
        model, count = self._model, self._model.moved.size
        added = np.diag(np.where(np.arange(model.sizes.size) < count, on_state, on_actions))
        try:
            gain, value = solve_riccati(self._a, self._b, self._cost + added)
            if np.abs(np.linalg.eigvals(self._a - self._b @ gain)).max() > 1 - SLOWEST_DECAY:
                return None
        except np.linalg.LinAlgError:
            return None
        state, action = np.hsplit(model.origin + self._points * model.sizes, [count])
        sizes, ranges = np.split(model.sizes, [count])
        return Regulators(state, action, gain * ranges[:, None] / sizes, value / np.outer(sizes, sizes))

    def require_same_task(self, rows: np.ndarray, last_states: PyTree) -> None:
        """A regulator holds one set point against one load, so its score says little if those have moved."""
        before, after = (
            np.hstack([each.step(self._points).change, each.cost(self._points)[1]])
            for each in (self._model, self._model.with_starts(rows, last_states))
        )
        if not np.allclose(before, after, equal_nan=True):
            raise NotLinearisable("its set point or its load changes during an episode")

    def _require_linear(self, slope: np.ndarray) -> None:
        """A dead band, stiction or an angle that wraps there would make the slopes say nothing."""
        nudge = NUDGE * np.random.default_rng(0).choice([-1, 1], self._points.shape)
        expected = (slope @ nudge[..., None])[..., 0]
        misfit = [self._model.step(self._points + side * nudge).change - side * expected for side in (-1, 1)]
        room = MOST_MISFIT * NUDGE * np.abs(slope).sum(axis=2).max(axis=1)
        steerable = slope[..., self._model.moved.size :].any(axis=(1, 2))
        if not (steerable & (np.abs(misfit).max(axis=(0, 2)) < room)).all():
            raise NotLinearisable("it is not smooth at its state of least cost")
