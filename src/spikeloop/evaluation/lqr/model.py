"""A world's step and cost as functions of one scaled vector, with their slopes, for a batch of episodes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from spikeloop._util.compiling import jit_once
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.state_values import StateValues, rows_of
from spikeloop._util.streams import Stream, stream_key, with_keys
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import action_map
from spikeloop.core.world import World, total_cost

MOST_VALUES = 48
PROBE_STEPS, DISTURBANCES = 20, 1001
SECANT = 0.1
"""Curvature is taken over this share of a value's size, so that a cost such as |x| has one too."""


class NotLinearisable(SpikeloopError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"There is no LQR to compare with in this world: {reason}.")
        self.reason = reason


@contextmanager
def linearising() -> Iterator[None]:
    """The world meets states that it never would, and a run must outlive whatever it then raises."""
    try:
        with np.errstate(all="ignore"):
            yield
    except NotLinearisable:
        raise
    except Exception as error:
        raise NotLinearisable(f"linearising it failed with a {type(error).__name__}") from error


class Step(NamedTuple):
    change: np.ndarray
    """Of the state, as `[episode, value]`."""
    slope: np.ndarray
    """Of the change, as `[episode, value, value of the point]`."""
    lost: np.ndarray


class Model:
    """A point holds the state's values that the actions move and that bear on the cost, then the actions.

    Each is divided by its size. The other values, such as set points, stay as they are in each start.
    """

    def __init__(self, world: World, weights: Mapping[str, float], starts: PyTree) -> None:
        if any(leaf.dtype.kind != "f" for leaf in jax.tree.leaves(starts)):
            raise NotLinearisable("its state holds more than real numbers")
        states = StateValues(starts).matrix.astype(float)
        if (count := states.shape[1]) > MOST_VALUES:
            raise NotLinearisable(f"its state has more than {MOST_VALUES} values")
        self._compile(world, weights, rows_of(starts, 0), count)

        low, high, _, _ = action_map(world.actions)
        self._starts = np.hstack([states, np.tile((low + high) / 2, (len(states), 1))])
        probed = self._probe(np.random.default_rng(0).uniform(low, high, (len(states), len(low))))
        driven, relevant = self._structure(probed, count)
        if not (driven & relevant).any():
            raise NotLinearisable("its cost has no slope in any value that the actions move")
        self.moved = np.flatnonzero(driven & relevant)
        """Places in the flat state."""
        self._places = np.concatenate([self.moved, count + np.arange(len(low))])
        self.origin = np.concatenate([np.zeros(self.moved.size), (low + high) / 2])
        self.sizes = np.concatenate([_sizes(states, probed[:, :count])[self.moved], (high - low) / 2])

    @property
    def starts(self) -> np.ndarray:
        return (self._starts[:, self._places] - self.origin) / self.sizes

    def step(self, points: np.ndarray) -> Step:
        change, slope, lost = jax.device_get(self._step(self._whole(points)))
        sizes = self.sizes[: self.moved.size]
        slope = slope[:, self.moved][..., self._places] * self.sizes / sizes[:, None]
        return Step(change[:, self.moved] / sizes, slope, lost)

    def cost(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And its gradient."""
        cost, slope = jax.device_get(self._cost(self._whole(points)))
        return cost.astype(float), slope[:, self._places] * self.sizes

    def curvature(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of the cost's."""
        offsets = SECANT * np.eye(points.shape[1])
        rows = np.stack([self.cost(points + each)[1] - self.cost(points - each)[1] for each in offsets], 1)
        rows = np.where(np.isfinite(rows), rows, 0)
        values, vectors = np.linalg.eigh((rows + rows.swapaxes(1, 2)) / (4 * SECANT))
        return values, vectors

    def with_starts(self, rows: np.ndarray, states: PyTree) -> Self:
        """With the set points and other fixed values of these states, in these episodes."""
        changed, matrix = copy(self), StateValues(states).matrix
        changed._starts = self._starts.copy()
        changed._starts[rows, : matrix.shape[1]] = matrix
        return changed

    def _whole(self, points: np.ndarray) -> np.ndarray:
        whole = self._starts.copy()
        whole[:, self._places] = self.origin + points * self.sizes
        return whole

    def _compile(self, world: World, weights: Mapping[str, float], state: PyTree, count: int) -> None:
        calm = _median_disturbance(world)

        def change(whole: Array) -> tuple[Array, tuple[Array, Array]]:
            before = ravel_pytree(state)[1](whole[:count])
            moved = ravel_pytree(world.step(before, whole[count:], with_keys(calm)))[0] - whole[:count]
            return moved, (moved, world.lost(before))

        def step(whole: Array) -> tuple[Array, Array, Array]:
            slope, (moved, lost) = jax.jacrev(change, has_aux=True)(whole)
            return moved, slope, lost

        def cost(whole: Array) -> Array:
            return total_cost(world.cost(ravel_pytree(state)[1](whole[:count]), whole[count:]), weights)

        self._step, self._cost = jit_once(jax.vmap(step)), jit_once(jax.vmap(jax.value_and_grad(cost)))

    def _probe(self, actions: np.ndarray) -> np.ndarray:
        """Where these actions lead, short of being lost, since values that start at 0 hide their effects."""
        whole = kept = np.hstack([self._starts[:, : -actions.shape[1]], actions])
        for _ in range(PROBE_STEPS):
            change, _, lost = jax.device_get(self._step(whole))
            kept = np.where((lost | ~np.isfinite(change).all(axis=1))[:, None], kept, whole)
            whole = whole + np.hstack([change, 0 * actions])
        return kept

    def _structure(self, probed: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each value of the state, whether the actions reach it, and whether it reaches the cost."""

        def ever(slopes: list[Array]) -> np.ndarray:
            return np.asarray((np.abs(np.concatenate(slopes)) > 0).any(axis=0))

        links = ever([self._step(each)[1] for each in (self._starts, probed)])
        relevant = ever([self._cost(each)[1] for each in (self._starts, probed)])[:count]
        driven = np.asarray(links[:, count:].any(axis=1))
        for _ in range(count):
            driven, relevant = driven | links[:, :count] @ driven, relevant | relevant @ links[:, :count]
        return driven, relevant


def _sizes(starts: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """How far the starts differ in each value, or else how far the actions move it."""
    spread, moved = starts.std(axis=0), np.median(np.abs(probed - starts), axis=0)
    return np.where(np.ptp(starts, axis=0) > 0, spread, np.where(moved > 0, moved, 1))


def _median_disturbance(world: World) -> PyTree:
    def median(draws: np.ndarray) -> np.ndarray:
        middle = np.median(draws, axis=0)
        # The median of noise misses 0 by chance, which would shift the equilibrium.
        by_chance = np.abs(middle) < 6 * draws.std(axis=0) / DISTURBANCES**0.5
        return np.where(by_chance, 0, middle).astype(draws.dtype)

    draw = jit_once(
        lambda: jax.vmap(world.disturb)(jax.random.split(stream_key(Stream.SURVEY, 0), DISTURBANCES))
    )
    return jax.tree.map(median, jax.device_get(draw()))
