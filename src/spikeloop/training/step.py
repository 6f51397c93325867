"""One gradient update: a short window over worlds that keep running.

The worlds and their neurons outlive the window, and only the gradient is cut at its ends. So the network
meets the states of a long run, while no gradient is long enough to explode.
"""

import math
import threading
from abc import ABC, abstractmethod
from functools import partial
from itertools import accumulate
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.stages import Compiled
from jax.typing import ArrayLike

from spikeloop._util.compiling import in_threads, jit, jit_once
from spikeloop._util.streams import DAMAGE_KEY, KEY_SHAPE, numbered_key, with_key_data
from spikeloop._util.types import PyTree
from spikeloop.core.exploration import explores, random_policy
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop, at_rest
from spikeloop.core.world import World
from spikeloop.training.devices import REPLICATED, SHARDED, DeviceMesh, require_memory
from spikeloop.training.layer_plans import hidden_sizes
from spikeloop.training.parameters import Parameters, as_network, initial_parameters, symmetric
from spikeloop.training.schedule import Draws, Hyperparameters, Schedule
from spikeloop.training.soap import REFRESH_EVERY, scale_by_soap

STATES_HELD = 4
"""A run holds the first state, the present one, the next, and one on its way into a checkpoint."""


class TrainState(NamedTuple):
    """All that one update hands to the next."""

    parameters: Parameters
    optimiser: optax.OptState
    loops: Loop
    estimates: PyTree
    """What the way of taking the gradient has learned of the world."""


LAYOUT = REPLICATED, REPLICATED, SHARDED, REPLICATED
"""Of a state's parts, over the devices."""


class TrainStep(ABC):
    """What an update does however its gradient is taken: restart worlds, run a window, and descend.

    Those are three programs. They compile side by side, and another window needs only one anew.
    """

    refresh_every: ClassVar[int] = REFRESH_EVERY
    """The steps of SOAP between changes of its basis."""

    def __init__(self, world: World, recipe: Recipe, mesh: DeviceMesh, concurrent_runs: int = 1) -> None:
        """`concurrent_runs` of this size share the memory."""
        self._world, self._recipe, self._mesh = world, recipe, mesh
        self._concurrent_runs = concurrent_runs
        self._input_shapes = mesh.shapes(Schedule(recipe, 0).at(0), REPLICATED)
        self._untrained = initial_parameters(world, recipe, 0)
        self._first_optimiser = jit_once(self._optimiser(Hyperparameters.at(recipe, 0)).init)
        loop = jax.eval_shape(lambda key: with_key_data(self._fresh_loop(world, key, 0.0)), KEY_SHAPE)
        loops = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((recipe.batch, *leaf.shape), leaf.dtype), loop)
        start = jax.eval_shape(world.reset, KEY_SHAPE)
        self._first_estimates = jit_once(lambda: self._estimates_for(optax.tree.zeros_like(start)))
        optimiser = jax.eval_shape(self._first_optimiser, self._untrained)
        shapes = self._untrained, optimiser, loops, jax.eval_shape(self._first_estimates)
        self._shapes = TrainState(*map(mesh.shapes, shapes, LAYOUT))
        self._programs: dict[str | int, Compiled] = {}
        self._compiling = threading.Lock()

    def compile(self, *windows: int) -> None:
        """Make ready for these windows, or refuse one that would not fit in memory."""
        names: list[str | int] = [*windows, "restart", "descend"]
        with self._compiling:
            missing = [name for name in names if name not in self._programs]
            self._programs.update(zip(missing, in_threads(self._compile, missing), strict=True))
        plans: PyTree = {name: self._programs[name].memory_analysis() for name in names}
        state = plans["restart"].output_size_in_bytes + plans["descend"].output_size_in_bytes
        needed = sum(plan.temp_size_in_bytes for plan in plans.values()) + STATES_HELD * state
        require_memory(needed, self._concurrent_runs * self._mesh.local_size)

    def first_state(self, parameters: Parameters) -> TrainState:
        """In NumPy. Its worlds are NaN, so an update begins by starting them."""

        def unstarted(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
            return np.full(leaf.shape, np.nan if leaf.dtype.kind == "f" else 0, leaf.dtype)

        optimiser, estimates = jax.device_get((self._first_optimiser(parameters), self._first_estimates()))
        return TrainState(parameters, optimiser, jax.tree.map(unstarted, self._shapes.loops), estimates)

    def place(self, state: TrainState) -> TrainState:
        """From NumPy onto the devices."""
        return TrainState(*map(self._mesh.place, state, LAYOUT))

    @abstractmethod
    def update(
        self, schedule: Schedule, state: TrainState, index: int
    ) -> tuple[TrainState, dict[str, PyTree]]:
        """Update number `index`, from 0, and its metrics. It draws from the seed and the index alone."""

    def finish(self, state: TrainState) -> None:  # noqa: B027
        """The run is over, and these worlds will not be stepped again."""

    @abstractmethod
    def _estimates_for(self, state: PyTree) -> PyTree:
        """What the gradient learns as it goes, at the start. Only the shapes of the world's state matter."""

    @abstractmethod
    def _compile_window(self, steps: int) -> Compiled: ...

    @abstractmethod
    def _compile_descent(self) -> Compiled: ...

    def _compile(self, name: str | int) -> Compiled:
        """The window's program goes by its steps."""
        if isinstance(name, int):
            return self._compile_window(name)
        if name == "descend":
            return self._compile_descent()
        program = self._mesh.on_each(self._restart, (SHARDED, REPLICATED, REPLICATED), SHARDED)
        return jit(program).lower(self._shapes.loops, *self._input_shapes).compile()

    def _restart(self, loops: Loop, draws_vector: Array, hyperparameters: Array) -> Loop:
        """Start afresh the worlds that are lost, not finite or old. They take their turns to grow old."""
        recipe, draws, numbers = self._recipe, Draws.from_vector(draws_vector), self._batch_numbers()
        given = Hyperparameters.from_vector(recipe, hyperparameters)
        exploring = explores(numbers, recipe.batch, draws.update // draws.windows)
        world, exploration = self._ramped_world(given), given.exploration * exploring
        spoiled = jax.vmap(lambda loop: world.lost(loop.state) | ~all_finite(loop))(loops)
        over, count = spoiled | self._are_old(draws, numbers), len(numbers)
        at_once = self._starts_at_once(count)

        def restart_some(carry: tuple[Loop, Array]) -> tuple[Loop, Array]:
            chosen = jnp.argsort(~carry[1])[:at_once]
            keys = jax.vmap(lambda number: numbered_key(draws.start_key, 0, number))(numbers[chosen])
            fresh = jax.vmap(partial(self._fresh_loop, world))(keys, exploration[chosen])
            chosen = jnp.where(carry[1][chosen], chosen, count)
            return jax.tree.map(lambda old, new: old.at[chosen].set(new, mode="drop"), carry, (fresh, False))

        return jax.lax.while_loop(lambda carry: carry[1].any(), restart_some, (loops, over))[0]

    def _are_old(self, draws: Draws, numbers: Array) -> Array:
        return (draws.update + numbers) % draws.windows == 0

    def _starts_at_once(self, count: int) -> int:
        """A start can cost as much as several steps, so only a few are drawn at a time."""
        return min(count, 2 * math.ceil(count * self._recipe.window / self._recipe.episode))

    def _disturbances(self, world: World, steps: int, draws: Array) -> PyTree:
        """As `[step, world]`."""

        def disturb(step: Array, number: Array) -> PyTree:
            return world.disturb(numbered_key(Draws.from_vector(draws).step_key, step, number))

        return jax.vmap(jax.vmap(disturb, (None, 0)), (0, None))(jnp.arange(steps), self._batch_numbers())

    def _descend(
        self,
        parameters: Parameters,
        state: optax.OptState,
        gradient: Parameters,
        loss: Array,
        hyperparameters: Array,
    ) -> tuple[Parameters, optax.OptState, dict[str, PyTree]]:
        """An update that is not finite changes neither the parameters nor the optimiser."""
        given = Hyperparameters.from_vector(self._recipe, hyperparameters)
        mirrored = partial(symmetric, self._world, self._recipe)
        gradient = mirrored(gradient)
        norm = optax.tree.norm(gradient)
        # Optax's Adam raises its betas to a whole number's power, which strict promotion forbids.
        with jax.numpy_dtype_promotion("standard"):
            direction, next_state = self._optimiser(given).update(gradient, state)
        moved = optax.tree.add_scale(parameters, -jnp.asarray(given.learning_rate), mirrored(direction))
        sound = jnp.isfinite(loss) & jnp.isfinite(norm) & all_finite(moved)
        parameters, state = optax.tree.where(sound, (moved, next_state), (parameters, state))
        health = {"gradient_norm": norm, "learning_rate": given.learning_rate, "skipped": ~sound}
        return parameters, state, health

    def _fresh_loop(self, world: World, key: Array, exploration: ArrayLike) -> Loop:
        recipe = self._recipe
        loop = at_rest(as_network(world, recipe, self._untrained), world.reset(key))
        if recipe.exploration:
            loop = loop._replace(exploration=random_policy(world, recipe, key) * exploration)
        if not recipe.damage:
            return loop
        sizes = hidden_sizes(world, recipe)
        draws = jax.random.uniform(jax.random.fold_in(key, DAMAGE_KEY), (1 + sum(sizes),))
        working = (draws[1:] >= recipe.damage * draws[0]).astype(float)
        return loop._replace(working=tuple(jnp.split(working, list(accumulate(sizes[:-1])))))

    def _batch_numbers(self) -> Array:
        """The places in the batch of this device's worlds."""
        share = self._recipe.batch // self._mesh.size
        return (self._mesh.rank() * share + jnp.arange(share, dtype=jnp.int32)).astype(jnp.uint32)

    def _ramped_world(self, given: Hyperparameters) -> World:
        conditions = self._recipe.conditions
        final = self._world.under(conditions).parameters()
        ramped = {
            name: first + given.ramped * (final[name] - first)
            for name, first in self._recipe.ramp_from.items()
        }
        return self._world.under({**conditions, **ramped})

    def _optimiser(self, given: Hyperparameters) -> optax.GradientTransformation:
        soap = partial(scale_by_soap, refresh_every=self.refresh_every)
        scale = soap if self._recipe.optimiser == "soap" else optax.scale_by_adam
        return optax.chain(optax.clip_by_global_norm(given.clip), scale(given.beta1, given.beta2))


def all_finite(tree: PyTree) -> Array:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(with_key_data(tree))]))
