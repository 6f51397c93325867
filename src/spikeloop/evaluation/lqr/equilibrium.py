"""Finds, for each episode, a state and an action of low cost at which the world stands still."""

from typing import NamedTuple

import numpy as np

from spikeloop.evaluation.lqr.model import Model, NotLinearisable

STAGES = ((1e-4, 20), (1e-1, 8), (1e2, 12), (1e5, 12))
"""The weight of motion, and the most steps. It starts low, so that a pole may go from hanging to upright."""
FIRST_RADIUS, PRECISION, STILL = 0.5, 1e-4, 1e-3
"""In the sizes of the model's values."""
PROJECTIONS, MOST_DONORS = 4, 64
CLEARLY_HIGHER = 0.1
"""As a share of how much the costs of the starts differ."""


class _Motion(NamedTuple):
    """What must be 0: the change of each value, and how far each action lies outside its range."""

    values: np.ndarray
    slope: np.ndarray


def find_equilibria(model: Model) -> np.ndarray:
    """A point for each start. The search goes downhill from it, so an angle gets its nearest whole turn."""
    search, starts = _Search(model), model.starts
    points, costs = search.settle(starts)
    if np.isfinite(costs).any():
        good = costs <= np.median(costs[np.isfinite(costs)]) + CLEARLY_HIGHER
        if not good.all():
            # A search that got stuck begins again from the result of the most similar start.
            donors = np.flatnonzero(good)[:MOST_DONORS]
            nearest = donors[np.linalg.norm(starts[:, None] - starts[donors], axis=2).argmin(axis=1)]
            again, new_costs = search.settle(np.where(good[:, None], points, points[nearest]))
            points, costs = (
                np.where((new_costs < costs)[:, None], again, points),
                np.minimum(costs, new_costs),
            )
    if not np.isfinite(costs).all():
        raise NotLinearisable("no state of low cost was found at which it stands still")
    return points


class _Search:
    def __init__(self, model: Model) -> None:
        self._model, starts = model, model.starts
        # A slow value changes little in a step, however far it is from standing still.
        rates = np.linalg.norm(np.nan_to_num(model.step(starts).slope), axis=2).mean(axis=0)
        self._rates = np.where(rates > 0, rates, 1)
        self._cost_size = np.linalg.norm(np.nan_to_num(model.cost(starts)[1]), axis=1).mean() or 1.0

    def settle(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that it ends at, and their scaled costs, which are infinite for no equilibrium."""
        for weight, steps in STAGES:
            points = self._descend(points, weight, steps)
        for _ in range(PROJECTIONS):
            motion = self._motion(points)
            points = points - (np.linalg.pinv(motion.slope, 1e-6) @ motion.values[..., None])[..., 0]
        found = (np.abs(self._motion(points).values).max(axis=1) < STILL) & ~self._model.step(points).lost
        return points, np.where(found, self._model.cost(points)[0] / self._cost_size, np.inf)

    def _motion(self, points: np.ndarray) -> _Motion:
        step, count = self._model.step(points), len(self._rates)
        excess = points[:, count:] - points[:, count:].clip(-1, 1)
        excess_slope = (excess != 0)[..., None] * np.eye(points.shape[1])[count:]
        return _Motion(
            np.hstack([step.change / self._rates, excess]),
            np.nan_to_num(np.hstack([step.slope / self._rates[:, None], excess_slope])),
        )

    def _descend(self, points: np.ndarray, weight: float, steps: int) -> np.ndarray:
        """Gauss-Newton steps on the cost and the weighted motion, each within a trust radius."""
        radius, here = np.full(len(points), FIRST_RADIUS), self._merit(points, weight)
        for _ in range(steps):
            merit, gradient, curvature = here
            values, vectors = self._model.curvature(points)
            # Downhill from a maximum too.
            curvature = (
                curvature + vectors * np.abs(values[:, None]) @ vectors.swapaxes(1, 2) / self._cost_size
            )
            damping = np.linalg.norm(gradient, axis=1) / radius + 1e-9
            damped = curvature + damping[:, None, None] * np.eye(points.shape[1])
            move = -np.linalg.solve(damped, gradient[..., None])[..., 0]
            if not np.abs(move).max() > PRECISION:
                break
            better = self._merit(points + move, weight)[0] < merit
            points = np.where(better[:, None], points + move, points)
            radius = np.where(better, np.maximum(radius, 3 * np.linalg.norm(move, axis=1)), radius / 4)
            here = self._merit(points, weight)
        return points

    def _merit(self, points: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is minimised, its gradient, and the curvature of the motion's part."""
        (cost, slope), motion = self._model.cost(points), self._motion(points)
        transposed = weight * motion.slope.swapaxes(1, 2)
        return (
            cost / self._cost_size + weight / 2 * (motion.values**2).sum(axis=1),
            np.nan_to_num(slope / self._cost_size + (transposed @ motion.values[..., None])[..., 0]),
            transposed @ motion.slope,
        )
