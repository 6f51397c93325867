"""Finds actions that no gradient reaches, and which therefore cannot be learned."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.checks.finding import Finding
from spikeloop.compiling import jit_once
from spikeloop.recipe import Recipe
from spikeloop.survey import Survey
from spikeloop.world import World, total_cost

CAUSES = "rounding, sign, a comparison, a cast to int or stop_gradient"


def unreached_actions(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """An action that reaches the cost only directly, as an effort term does, does not count as reached."""

    def rollout(actions: Array, start: Any, disturbances: Any, running: Array) -> Array:
        def step(state: Any, given: tuple[Array, Any, Array]) -> tuple[Any, Array]:
            action, disturbance, counts = given
            after = world.step(state, action, disturbance)
            cost = total_cost(world.cost(after, jax.lax.stop_gradient(action)), recipe.weights)
            leaves = [
                leaf for leaf in jax.tree.leaves(after) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
            ]
            # Uneven weights, so that an action that moves two values in opposite ways does not cancel out.
            values = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, leaves)])
            moved = values @ jnp.sqrt(2.0 + jnp.arange(values.size))
            return after, jnp.where(counts, jnp.array([cost, moved]), 0)

        return jax.lax.scan(step, start, (actions, disturbances, running))[1].sum(axis=0)

    starts = jax.tree.map(lambda leaf: leaf[:, 0], survey.states)
    given = survey.actions, starts, survey.disturbances, survey.running
    gradients = np.asarray(jit_once(jax.vmap(jax.jacrev(rollout)))(*given))
    moves_cost, moves_state = (gradients != 0).any(axis=(0, 2))
    owner = type(world).__name__
    for action, cost, state in zip(world.actions, moves_cost, moves_state, strict=True):
        opening = f"No gradient reaches the action {action.name!r}"
        if not state:
            yield Finding(
                f"{opening}: {owner}.step ignores it, or passes it through {CAUSES}. Use a smooth function, "
                "or spikeloop.spike for a step."
            )
        elif not cost:
            yield Finding(
                f"{opening}: it moves the state, but {owner}.cost is flat in all that it moves, or "
                f"{owner}.step cuts the way there with {CAUSES}. Add a smooth term, such as a distance."
            )
