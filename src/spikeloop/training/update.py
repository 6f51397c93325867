"""One gradient update: a short window over worlds that keep running.

The worlds and their membranes outlive the window and only the gradient is cut at its ends. So the
network meets the states of a long run, while no gradient is long enough to explode.
"""

import math
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop.compiling import jit
from spikeloop.recipe import Recipe
from spikeloop.rollout import Loop, at_rest
from spikeloop.streams import DAMAGE_KEY, Stream, stream_key
from spikeloop.training.gradient import window_gradient
from spikeloop.training.soap import scale_by_soap
from spikeloop.training.weights import as_network, first_weights
from spikeloop.world import World


class Learner(NamedTuple):
    """All that one update hands to the next."""

    weights: list[Array]
    optimiser_state: Any
    loops: Loop


class Course(NamedTuple):
    """What may differ between runs that share an `Updater`."""

    seed: int
    window: int
    updates: int = 1
    learning_rate: float = 0.0


class Updater:
    """An update is three programs, so that another window compiles only the gradient's again."""

    def __init__(self, world: World, recipe: Recipe) -> None:
        self._recipe = recipe
        self.first_learner = jit(partial(_first_learner, world, recipe))
        self._restart = jit(partial(_restart, world, recipe))
        self._gradient = jit(partial(_gradient, world, recipe), static_argnums=0)
        self._descend = jit(partial(_descend, recipe))

    def update(self, course: Course, learner: Learner, index: int) -> tuple[Learner, dict[str, Any]]:
        """Update number `index`, from 0, and its metrics. It draws from the seed and the index alone."""
        gradient, loops, metrics = self.gradient(course, learner, index)
        rate = _learning_rate(course, self._recipe.warmup, index)
        weights, state, health = self._descend(
            learner.weights, learner.optimiser_state, gradient, metrics["loss"], rate
        )
        return Learner(weights, state, loops), metrics | health

    def gradient(self, course: Course, learner: Learner, index: int) -> tuple[list[Array], Loop, Any]:
        """The first half of `update`: the gradient, the loops at the window's end, and the metrics."""
        ramped = min(1.0, index / (self._recipe.ramp * course.updates))
        windows = math.ceil(self._recipe.episode / course.window)
        loops, key = self._restart(learner.weights, learner.loops, course.seed, index, windows, ramped)
        return self._gradient(course.window, learner.weights, loops, key, ramped)


def _first_learner(world: World, recipe: Recipe, seed: Array) -> Learner:
    key = stream_key(Stream.WEIGHTS, seed)
    weights = first_weights(world, recipe, key)
    # The first update starts every world, so only their shapes matter here.
    loop = jax.eval_shape(lambda: _fresh_loop(world, recipe, weights, key))
    loops = jax.tree.map(lambda leaf: jnp.zeros((recipe.batch, *leaf.shape), leaf.dtype), loop)
    return Learner(weights, _optimiser(recipe).init(weights), loops)


def _fresh_loop(world: World, recipe: Recipe, weights: list[Array], key: Array) -> Loop:
    loop = at_rest(as_network(world, recipe, weights), world.reset(key))
    if not recipe.damage:
        return loop
    draws = jax.random.uniform(jax.random.fold_in(key, DAMAGE_KEY), (1 + sum(recipe.hidden),))
    working = (draws[1:] >= recipe.damage * draws[0]).astype(float)
    return loop._replace(working=tuple(jnp.split(working, list(accumulate(recipe.hidden[:-1])))))


def _restart(
    world: World,
    recipe: Recipe,
    weights: list[Array],
    loops: Loop,
    seed: Array,
    index: Array,
    windows: Array,
    ramped: Array,
) -> tuple[Loop, Array]:
    """Start afresh the worlds that are lost, and in turn those whose episode of `windows` is over."""
    world = _ramp(world, recipe, ramped)
    start_key, window_key = jax.random.split(jax.random.fold_in(stream_key(Stream.TRAINING, seed), index))

    def restart(loop: Loop, key: Array, turn: Array) -> Loop:
        due = (index == 0) | ((index + turn) % windows == 0)
        over = due | world.lost(loop.state) | ~_all_finite(loop)
        return optax.tree.where(over, _fresh_loop(world, recipe, weights, key), loop)

    keys = jax.random.split(start_key, recipe.batch)
    return jax.vmap(restart)(loops, keys, jnp.arange(recipe.batch)), window_key


def _gradient(
    world: World, recipe: Recipe, window: int, weights: list[Array], loops: Loop, key: Array, ramped: Array
) -> tuple[list[Array], Loop, dict[str, Any]]:
    world = _ramp(world, recipe, ramped)
    disturbances = jax.vmap(jax.vmap(world.disturb))(jax.random.split(key, (window, recipe.batch)))
    return window_gradient(world, recipe.changed(window=window), weights, loops, disturbances)


def _descend(
    recipe: Recipe, weights: list[Array], state: Any, gradient: list[Array], loss: Array, rate: Array
) -> tuple[list[Array], Any, dict[str, Array]]:
    norm = optax.tree.norm(gradient)
    direction, next_state = _optimiser(recipe).update(gradient, state)
    moved = optax.tree.add_scale(weights, -rate, direction)
    sound = jnp.isfinite(loss) & jnp.isfinite(norm) & _all_finite(moved)
    weights, state = optax.tree.where(sound, (moved, next_state), (weights, state))
    return weights, state, {"gradient_norm": norm, "learning_rate": rate, "skipped": ~sound}


def _ramp(world: World, recipe: Recipe, share: Array) -> World:
    final = world.under(recipe.conditions).parameters()
    ramped = {name: first + share * (final[name] - first) for name, first in recipe.ramp_from.items()}
    return world.under({**recipe.conditions, **ramped})


def _learning_rate(course: Course, warmup_share: float, index: int) -> float:
    """In Python, since Optax's schedules would compile the number of updates in."""
    warmup = int(warmup_share * course.updates)
    if index < warmup:
        return course.learning_rate * (index + 1) / (warmup + 1)
    return course.learning_rate * (1 + math.cos(math.pi * (index - warmup) / (course.updates - warmup))) / 2


def _optimiser(recipe: Recipe) -> optax.GradientTransformation:
    scale = scale_by_soap if recipe.optimiser == "soap" else optax.scale_by_adam
    return optax.chain(optax.clip_by_global_norm(recipe.clip), scale(recipe.beta1, recipe.beta2))


def _all_finite(tree: Any) -> Array:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]))
