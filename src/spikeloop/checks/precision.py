"""Finds a state whose motion float32 rounds away, because its value is so much larger than its change."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import StateValues
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import STEPS, Survey
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World, total_cost

FEW = 2
"""A change of so many of float32's smallest steps is mostly rounding."""
MOST_SUSPECTS = 8
OTHER_PUSH = 1.7
"""No power of two, so that its products are rounded anew."""


def swallowed_motion(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """Of the values that the actions should move, and that the cost depends on."""
    values = StateValues(survey.states, batch_axes=2)
    reached = survey.running[:, 1:] & np.isfinite(values.matrix[:, 1:]).all(axis=-1)
    if not reached.any():
        return

    def usual(rows: np.ndarray) -> np.ndarray:
        return np.quantile(np.abs(np.nan_to_num(rows[reached])), 0.9, axis=0)

    with np.errstate(all="ignore"):
        size = usual(values.matrix[:, 1:])
        smallest_step = np.spacing(size.astype(np.float32))
        still = (size > 0) & (usual(np.diff(values.matrix, axis=1)) <= FEW * smallest_step)
        if not still.any():
            return
        pushed, again = _changes_by_slope(world, survey)
        change = usual(pushed)
        # A real effect grows in step with the push, and the rounding in a conserved quantity does not.
        real = usual(again / OTHER_PUSH - pushed) < 0.01 * change
    suspects = np.flatnonzero(still & real & (change <= FEW * smallest_step))
    for column in suspects[:MOST_SUSPECTS]:
        if _cost_depends_on(column, recipe, survey):
            yield Finding(
                f"Float32 lacks the precision for {type(world).__name__}'s {values.name(column)}: near "
                f"{size[column]:g} it moves in steps of {smallest_step[column]:.1g}, and the actions change "
                f"it by about {change[column]:.1g} a step. Training is in float32, whatever jax_enable_x64 "
                "says. Keep its offset from that value in the state, or use a larger dt."
            )
            return


def _changes_by_slope(world: World, survey: Survey) -> np.ndarray:
    """What the survey's actions add to each value in each step. Slopes have no large offset to drown in."""
    resting = np.array([each.resting for each in world.actions], np.float32)

    def episode(start: Any, actions: Array, disturbances: Any) -> Array:
        def values(share: Array) -> Array:
            def step(state: Any, given: tuple[Array, Any]) -> tuple[Any, Array]:
                leaves = [each for each in jax.tree.leaves(state) if jnp.issubdtype(each.dtype, jnp.floating)]
                return world.step(state, *given), jnp.concatenate([each.ravel() for each in leaves])

            return jax.lax.scan(step, start, (actions + share * (actions - resting), disturbances), STEPS)[1]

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
