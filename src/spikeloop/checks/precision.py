"""Finds a state whose motion float32 rounds away, because its value is so much larger than its change."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.types import PyTree
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import FIRST_STEPS, STEPS, Survey
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World, total_cost

FEW = 2
"""A change of so many of float32's smallest steps is mostly rounding."""
MOST_SUSPECTS = 8
LARGE = 1e3
"""A smaller reading that hardly moves, such as a cosine near 1, is no cause for suspicion."""
OTHER_PUSH = 1.7
"""No power of two, so that its products are rounded anew."""


def swallowed_motion(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """Of the clocks and the values that the actions should move, where the cost depends on them."""
    values = StateValues(survey.states, batch_axes=2)
    reached = survey.running[:, 1:] & np.isfinite(values.matrix[:, 1:]).all(axis=-1)
    if not reached.any():
        return

    def usual(rows: np.ndarray) -> np.ndarray:
        finite = np.nan_to_num(rows[reached])
        sizes = np.abs(finite)
        return np.quantile(sizes, 0.9, axis=0)

    with np.errstate(all="ignore"):
        size = usual(values.matrix[:, 1:])
        smallest_step = np.spacing(size.astype(np.float32))
        still = (size > 0) & (usual(np.diff(values.matrix, axis=1)) <= FEW * smallest_step)
        if not still.any():
            return
        # From 0 the smallest change shows, so what stays there is a constant, and needs no slope.
        from_zero = _changes_from_zero(survey, still)
        still &= (from_zero != 0).any(axis=(0, 1))
        if not still.any():
            return
        tick = usual(from_zero)
        clock = np.ptp(from_zero, axis=(0, 1)) < 0.01 * tick
        pushed, again = _changes_by_slope(world, survey)
        change = np.where(clock, tick, usual(pushed))
        # A real effect grows in step with the push, and the rounding in a conserved quantity does not.
        real = clock | (usual(again / OTHER_PUSH - pushed) < 0.01 * change)
    suspects = np.flatnonzero(still & real & (change <= FEW * smallest_step))
    for column in suspects[:MOST_SUSPECTS].tolist():
        if _cost_depends_on(column, recipe, survey):
            yield Finding(
                f"Float32 lacks the precision for {type(world).__name__}'s {values.name(column)}: near "
                f"{size[column]:g} it moves in steps of {smallest_step[column]:.1g}, and it should change "
                f"by about {change[column]:.1g} a step. Training is in float32, whatever jax_enable_x64 "
                "says. Keep its offset from that value in the state, or use a larger dt."
            )
            return


def coarse_readings(world: World, survey: Survey) -> Iterator[Finding]:
    """Readings whose offset leaves few digits for what they measure. The network may not need them."""
    for name, readings in survey.readings.items():
        values = readings[:, :FIRST_STEPS][survey.running[:, :FIRST_STEPS]]
        if values.dtype.kind != "f" or not np.isfinite(values).all():
            continue
        size = np.abs(values).max(axis=0)
        smallest_step, swing = np.spacing(size), np.ptp(values, axis=0)
        coarse = (swing <= FEW * smallest_step) & (size >= np.where(swing > 0, LARGE, LARGE**2))
        if coarse.any():
            yield Finding(
                f"Float32 may lack the precision for the reading {name!r}: it stays at "
                f"{size[coarse].max():g}, where it moves in steps of {smallest_step[coarse].max():.1g}. "
                f"Take that offset off in {type(world).__name__}.observe.",
                fatal=False,
            )


def _changes_from_zero(survey: Survey, columns: np.ndarray) -> np.ndarray:
    """Each value's change in each step of the survey, if those in `columns` start at 0."""
    starts = StateValues(survey.starts)
    states = survey.run_from(starts.with_values(np.where(columns, 0, starts.matrix))).states
    return np.diff(StateValues(states, batch_axes=2).matrix, axis=1)


def _changes_by_slope(world: World, survey: Survey) -> np.ndarray:
    """What the survey's actions add to each value in each step. Slopes have no large offset to drown in."""
    resting = np.array([each.resting for each in world.actions], np.float32)

    def episode(start: PyTree, actions: Array, disturbances: PyTree) -> Array:
        def values(share: Array) -> Array:
            def step(state: PyTree, given: tuple[Array, PyTree]) -> tuple[PyTree, Array]:
                leaves = [each for each in jax.tree.leaves(state) if jnp.issubdtype(each.dtype, jnp.floating)]
                return world.step(state, *given), jnp.concatenate([each.ravel() for each in leaves])

            pushed = actions + share * (actions - resting[None])
            return jax.lax.scan(step, start, (pushed, disturbances), STEPS)[1]

        # A custom_vjp has no forward slope, but the transpose of its backward one serves.
        outputs, way_back = jax.vjp(values, jnp.zeros(()))
        slope = jax.vjp(way_back, jnp.zeros_like(outputs))[1]
        return jax.vmap(lambda push: jnp.diff(slope((push,))[0], axis=0))(jnp.array([1, OTHER_PUSH]))

    return np.asarray(
        jit_once(jax.vmap(episode, out_axes=1))(survey.starts, survey.actions, survey.disturbances)
    )


def _cost_depends_on(column: int, recipe: Recipe, survey: Survey) -> bool:
    starts = StateValues(survey.starts)
    moved = starts.matrix.copy()
    moved[:, column] *= 1.001
    before, after = (
        np.asarray(total_cost(each.costs, recipe.weights))
        for each in (survey, survey.run_from(starts.with_values(moved)))
    )
    return not np.allclose(before, after, rtol=1e-4, atol=0, equal_nan=True)
