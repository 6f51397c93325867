"""One gradient update: a short window over worlds that keep running.

The worlds and their membranes outlive the window and only the gradient is cut at its ends. So the
network meets the states of a long run, while no gradient is long enough to explode.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop.recipe import Recipe
from spikeloop.rollout import Loop, at_rest
from spikeloop.streams import Stream, stream_key
from spikeloop.training.gradient import window_gradient
from spikeloop.training.soap import scale_by_soap
from spikeloop.training.weights import as_network, first_weights
from spikeloop.world import World


class Learner(NamedTuple):
    """All that one update hands to the next."""

    weights: list[Array]
    optimiser_state: Any
    loops: Loop


def first_learner(world: World, recipe: Recipe, seed: Array) -> Learner:
    key = stream_key(Stream.WEIGHTS, seed)
    weights = first_weights(world, recipe, key)
    # The first update starts every world, so only their shapes matter here.
    loop = jax.eval_shape(lambda: at_rest(as_network(world, recipe, weights), world.reset(key)))
    loops = jax.tree.map(lambda leaf: jnp.zeros((recipe.batch, *leaf.shape), leaf.dtype), loop)
    return Learner(weights, _optimiser(recipe).init(weights), loops)


def update(
    world: World, recipe: Recipe, seed: Array, learner: Learner, index: Array
) -> tuple[Learner, dict[str, Any]]:
    """Update number `index`, from 0, and its metrics. It draws from the seed and the index alone."""
    world = world.under(_conditions(world, recipe, index))
    start_key, disturbance_key = jax.random.split(
        jax.random.fold_in(stream_key(Stream.TRAINING, seed), index)
    )
    loops = _restart(world, recipe, learner, start_key, index)
    keys = jax.random.split(disturbance_key, (recipe.window, recipe.batch))
    disturbances = jax.vmap(jax.vmap(world.disturb))(keys)

    gradient, loops, metrics = window_gradient(world, recipe, learner.weights, loops, disturbances)

    norm, rate = optax.tree.norm(gradient), _learning_rate(recipe, index)
    direction, optimiser_state = _optimiser(recipe).update(gradient, learner.optimiser_state)
    weights = optax.tree.add_scale(learner.weights, -rate, direction)
    sound = jnp.isfinite(metrics["loss"]) & jnp.isfinite(norm) & _all_finite(weights)
    weights, optimiser_state = optax.tree.where(
        sound, (weights, optimiser_state), (learner.weights, learner.optimiser_state)
    )
    metrics |= {"gradient_norm": norm, "learning_rate": rate, "skipped": ~sound}
    return Learner(weights, optimiser_state, loops), metrics


def _restart(world: World, recipe: Recipe, learner: Learner, key: Array, index: Array) -> Loop:
    """Start afresh the worlds that are lost, and in turn those whose episode is over."""
    network = as_network(world, recipe, learner.weights)
    windows = math.ceil(recipe.episode / recipe.window)

    def restart(loop: Loop, key: Array, turn: Array) -> Loop:
        due = (index == 0) | ((index + turn) % windows == 0)
        over = due | world.lost(loop.state) | ~_all_finite(loop)
        return optax.tree.where(over, at_rest(network, world.reset(key)), loop)

    return jax.vmap(restart)(learner.loops, jax.random.split(key, recipe.batch), jnp.arange(recipe.batch))


def _conditions(world: World, recipe: Recipe, index: Array) -> dict[str, Any]:
    final = world.under(recipe.conditions).parameters()
    share = jnp.minimum(1.0, index / (recipe.ramp * recipe.updates))
    ramped = {name: first + share * (final[name] - first) for name, first in recipe.ramp_from.items()}
    return {**recipe.conditions, **ramped}


def _learning_rate(recipe: Recipe, index: Array) -> Array:
    warmup = int(recipe.warmup * recipe.updates)
    peak = recipe.learning_rate
    return jnp.asarray(
        optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, recipe.updates)(index)
    )


def _optimiser(recipe: Recipe) -> optax.GradientTransformation:
    scale = scale_by_soap if recipe.optimiser == "soap" else optax.scale_by_adam
    return optax.chain(optax.clip_by_global_norm(recipe.clip), scale(recipe.beta1, recipe.beta2))


def _all_finite(tree: Any) -> Array:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))
