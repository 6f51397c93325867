"""What the loss learns of the world as training goes on, and how the critic meets a window."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import read
from spikeloop.core.world import World
from spikeloop.training.critic import Critic, features_of
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.guide import Guide
from spikeloop.training.loss import CostRange, span_ends
from spikeloop.training.unroll import at_each

NEAR_GOAL = 0.3
"""Below this concave cost, the critic counts for less and less."""
LOST_COST = 1.0
"""What the critic adds for a lost world, whose own cost may well be less than that of carrying on."""


class Estimates(NamedTuple):
    """A part that the recipe does not use is None."""

    cost_range: CostRange | None = None
    critic: Critic | None = None
    gradient_size: Array | None = None
    """The usual one of a world at a step, or 0 until it is known."""
    guide: Guide | None = None

    @classmethod
    def first(cls, world: World, recipe: Recipe, state: PyTree, guide: Guide | None = None) -> Self:
        """Only the shapes of `state` matter."""
        critic = Critic.untrained(len(_features(world, recipe, state))) if recipe.horizon else None
        size = jnp.zeros(()) if recipe.world_clip or recipe.horizon else None
        return cls(CostRange() if recipe.concave else None, critic, size, guide)


def cost_after(critic: Critic, world: World, recipe: Recipe, last: PyTree, costs: Array) -> Array:
    """What the steps after a window add to its mean cost. `costs` is `[span, world]`."""
    values = critic.value(jax.vmap(partial(_features, world, recipe))(last))
    if recipe.concave:
        # Near the goal the window tells all, and the critic's slope is only its error.
        trust = jnp.minimum(1, costs[len(costs) // 2 :].mean(axis=0) / NEAR_GOAL) ** 4
        values = jax.lax.stop_gradient(trust) * values
    return values.mean() * recipe.horizon / recipe.window


def fit_critic(
    critic: Critic,
    world: World,
    recipe: Recipe,
    start: PyTree,
    states: PyTree,
    costs: Array,
    mesh: DeviceMesh,
) -> Critic:
    ends = span_ends(recipe.window)
    visited = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest[ends - 1]]), start, states)
    lost = at_each(lambda state: jnp.asarray(world.lost(state), float))(visited)[1:]
    discounts = jnp.asarray((1 - 1 / recipe.horizon) ** np.diff(ends, prepend=0))
    features = at_each(partial(_features, world, recipe))(visited)
    return critic.fitted(features, costs + LOST_COST * lost, discounts, mesh)


def _features(world: World, recipe: Recipe, state: PyTree) -> Array:
    return features_of(state, read(world, state, recipe.detach))
