"""One gradient update: a short window over worlds that keep running.

The worlds and their membranes outlive the window and only the gradient is cut at its ends. So the
network meets the states of a long run, while no gradient is long enough to explode.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from spikeloop._util.compiling import in_threads, jit, jit_once
from spikeloop._util.streams import DAMAGE_KEY, Stream, numbered_key, stream_key, with_key_data
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop
from spikeloop.core.symmetry import symmetric
from spikeloop.core.world import World
from spikeloop.training.devices import SHARED_OUT, WHOLE, DeviceMesh
from spikeloop.training.loss import window_gradient
from spikeloop.training.memory import require_room
from spikeloop.training.schedule import Draws, Schedule, as_draws, as_hyperparameters
from spikeloop.training.soap import scale_by_soap
from spikeloop.training.weights import weight_shapes

LEARNERS_HELD = 4
"""The first, the present one, the next, and one on its way into a checkpoint."""


class TrainState(NamedTuple):
    """All that one update hands to the next."""

    weights: list[Any]
    optimiser_state: Any
    loops: Loop


LAYOUT = WHOLE, WHOLE, SHARED_OUT
"""Of a learner's parts, over the devices."""


class TrainStep:
    """An update is three programs. They compile side by side, and another window needs only one anew."""

    def __init__(self, world: World, recipe: Recipe, team: DeviceMesh | None = None, rivals: int = 1) -> None:
        """`rivals` is how many runs of this size share the memory."""
        self._world, self._recipe, self._team, self._rivals = world, recipe, team or DeviceMesh(), rivals
        weights = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in weight_shapes(world, recipe)]
        self._begin = jit_once(_optimiser(recipe, recipe).init)
        loop = jax.eval_shape(
            lambda: with_key_data(fresh_loop(world, recipe, stream_key(Stream.TRAINING, 0)))
        )
        loops = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((recipe.batch, *leaf.shape), leaf.dtype), loop)
        learner = TrainState(weights, jax.eval_shape(self._begin, weights), loops)
        self._shapes = TrainState(*map(self._team.shapes, learner, LAYOUT))
        self._programs: dict[str | int, Any] = {}
        self._compiling = threading.Lock()

    def compile(self, *windows: int) -> None:
        """Make ready for these windows, or refuse one that would not fit in memory."""
        team, (weights, state, loops) = self._team, self._shapes
        inputs = team.shapes(Schedule(self._recipe, 0).at(0), WHOLE)
        loss = team.shapes(np.float32(0), WHOLE)

        def build(name: str | int) -> Any:
            function: Callable[..., Any]
            if name == "descend":
                return (
                    jit(partial(_descend, self._world, self._recipe))
                    .lower(weights, state, weights, loss, inputs[1])
                    .compile()
                )
            if isinstance(name, int):
                function = partial(_gradient, self._world, self._recipe.changed(window=name), team)
                function = team.together(
                    function, (SHARED_OUT, WHOLE, WHOLE, WHOLE), (WHOLE, SHARED_OUT, WHOLE)
                )
                return jit(function).lower(loops, *inputs, weights).compile()
            function = partial(_restart, self._world, self._recipe, team)
            return (
                jit(team.together(function, (SHARED_OUT, WHOLE, WHOLE), SHARED_OUT))
                .lower(loops, *inputs)
                .compile()
            )

        with self._compiling:
            missing = [name for name in _program_names(windows) if name not in self._programs]
            self._programs.update(zip(missing, in_threads(build, missing), strict=True))
        require_room(self.bytes_needed(*windows), self._rivals * team.size // jax.process_count() or 1)

    def bytes_needed(self, *windows: int) -> int:
        """On each device, by XLA's own plans for the programs."""
        plans = {name: self._programs[name].memory_analysis() for name in _program_names(windows)}
        learner = plans["restart"].output_size_in_bytes + plans["descend"].output_size_in_bytes
        return sum(plan.temp_size_in_bytes for plan in plans.values()) + LEARNERS_HELD * learner

    def first_learner(self, weights: list[np.ndarray]) -> TrainState:
        """In NumPy. Its worlds are NaN, so an update begins by starting them."""

        def unstarted(leaf: Any) -> np.ndarray:
            return np.full(leaf.shape, np.nan if leaf.dtype.kind == "f" else 0, leaf.dtype)

        return TrainState(
            weights, jax.device_get(self._begin(weights)), jax.tree.map(unstarted, self._shapes.loops)
        )

    def place(self, learner: TrainState) -> TrainState:
        """From NumPy onto the devices."""
        return TrainState(*map(self._team.place, learner, LAYOUT))

    def update(
        self, schedule: Schedule, learner: TrainState, index: int
    ) -> tuple[TrainState, dict[str, Any]]:
        """Update number `index`, from 0, and its metrics. It draws from the seed and the index alone."""
        inputs = self._inputs(schedule, index)
        gradient, loops, metrics = self._gradient(schedule, learner, inputs)
        weights, state, health = self._programs["descend"](
            learner.weights, learner.optimiser_state, gradient, metrics["loss"], inputs[1]
        )
        return TrainState(weights, state, loops), metrics | health

    def gradient(self, schedule: Schedule, learner: TrainState, index: int) -> tuple[list[Array], Loop, Any]:
        """The first half of `update`: the gradient, the loops at the window's end, and the metrics."""
        return self._gradient(schedule, learner, self._inputs(schedule, index))

    def _inputs(self, schedule: Schedule, index: int) -> Any:
        # A program takes NumPy arrays faster than they can be placed for it.
        return schedule.at(index) if jax.process_count() == 1 else self._team.place(schedule.at(index), WHOLE)

    def _gradient(
        self, schedule: Schedule, learner: TrainState, inputs: Any
    ) -> tuple[list[Array], Loop, Any]:
        loops = self._programs["restart"](learner.loops, *inputs)
        return self._programs[schedule.recipe.window](loops, *inputs, learner.weights)


def _program_names(windows: tuple[int, ...]) -> list[str | int]:
    """The gradient's goes by its window."""
    return [*windows, "restart", "descend"]


def _restart(
    world: World, recipe: Recipe, team: DeviceMesh, loops: Loop, draws: Array, hyperparameters: Array
) -> Loop:
    world = _ramp(world, recipe, as_hyperparameters(recipe, hyperparameters).ramped)
    return restarted(world, recipe, loops, _numbers(recipe, team), as_draws(draws))


def _gradient(
    world: World,
    recipe: Recipe,
    team: DeviceMesh,
    loops: Loop,
    draws: Array,
    hyperparameters: Array,
    weights: list[Array],
) -> tuple[list[Array], Loop, dict[str, Any]]:
    given = as_hyperparameters(recipe, hyperparameters)
    world = _ramp(world, recipe, given.ramped)

    def disturb(step: Array, number: Array) -> Any:
        return world.disturb(numbered_key(as_draws(draws).step_key, step, number))

    draw_all = jax.vmap(jax.vmap(disturb, (None, 0)), (0, None))
    disturbances = draw_all(jnp.arange(recipe.window), _numbers(recipe, team))
    return window_gradient(world, recipe, weights, loops, disturbances, given.loss_weights, team.mean)


def _descend(
    world: World,
    recipe: Recipe,
    weights: list[Array],
    state: Any,
    gradient: list[Array],
    loss: Array,
    hyperparameters: Array,
) -> tuple[list[Array], Any, dict[str, Array]]:
    gradient = symmetric(world, recipe, gradient)
    given, norm = as_hyperparameters(recipe, hyperparameters), optax.tree.norm(gradient)
    direction, next_state = _optimiser(recipe, given).update(gradient, state)
    moved = optax.tree.add_scale(weights, -given.learning_rate, symmetric(world, recipe, direction))
    sound = jnp.isfinite(loss) & jnp.isfinite(norm) & all_finite(moved)
    weights, state = optax.tree.where(sound, (moved, next_state), (weights, state))
    return weights, state, {"gradient_norm": norm, "learning_rate": given.learning_rate, "skipped": ~sound}


def _numbers(recipe: Recipe, team: DeviceMesh) -> Array:
    """The places in the batch of this device's worlds."""
    share = recipe.batch // team.size
    return (team.rank() * share + jnp.arange(share)).astype(jnp.uint32)


def _ramp(world: World, recipe: Recipe, share: Array) -> World:
    final = world.under(recipe.conditions).parameters()
    ramped = {name: first + share * (final[name] - first) for name, first in recipe.ramp_from.items()}
    return world.under({**recipe.conditions, **ramped})


def _optimiser(recipe: Recipe, given: Any) -> optax.GradientTransformation:
    scale = scale_by_soap if recipe.optimiser == "soap" else optax.scale_by_adam
    return optax.chain(optax.clip_by_global_norm(given.clip), scale(given.beta1, given.beta2))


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
