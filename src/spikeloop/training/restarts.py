"""Starts afresh the worlds that are lost or old."""

import math
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop.recipe import Recipe
from spikeloop.rollout import Loop
from spikeloop.streams import DAMAGE_KEY, numbered_key, with_key_data
from spikeloop.training.course import Draws
from spikeloop.world import World


def fresh_loop(world: World, recipe: Recipe, key: Array) -> Loop:
    loop = Loop(world.reset(key), tuple(jnp.zeros(size) for size in (*recipe.hidden, len(world.actions))))
    if not recipe.damage:
        return loop
    draws = jax.random.uniform(jax.random.fold_in(key, DAMAGE_KEY), (1 + sum(recipe.hidden),))
    working = (draws[1:] >= recipe.damage * draws[0]).astype(float)
    return loop._replace(working=tuple(jnp.split(working, list(accumulate(recipe.hidden[:-1])))))


def restarted(world: World, recipe: Recipe, loops: Loop, numbers: Array, draws: Draws) -> Loop:
    """`numbers` are the places of these loops in the whole batch. They take their turns to grow old."""
    spoiled = jax.vmap(lambda loop: world.lost(loop.state) | ~all_finite(loop))(loops)
    over = spoiled | ((draws.index + numbers) % draws.windows == 0)
    # A start can cost as much as several steps, so only a few are drawn at a time.
    count = len(numbers)
    at_once = min(count, 2 * math.ceil(count * recipe.window / recipe.episode))

    def restart_some(carry: tuple[Loop, Array]) -> tuple[Loop, Array]:
        loops, over = carry
        chosen = jnp.argsort(~over)[:at_once]
        keys = jax.vmap(lambda number: numbered_key(draws.start_key, 0, number))(numbers[chosen])
        fresh = jax.vmap(lambda key: fresh_loop(world, recipe, key))(keys)
        chosen = jnp.where(over[chosen], chosen, count)
        return jax.tree.map(
            lambda old, new: old.at[chosen].set(new, mode="drop"), (loops, over), (fresh, False)
        )

    return jax.lax.while_loop(lambda carry: carry[1].any(), restart_some, (loops, over))[0]


def all_finite(tree: Any) -> Array:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(with_key_data(tree))]))
