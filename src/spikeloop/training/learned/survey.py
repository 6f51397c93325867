"""A short look at a world that has no gradient: the sizes of its values, and which of them have slopes."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import KEY_SHAPE, Stream, stream_key
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import action_map
from spikeloop.core.imperfect_world import release
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import squash
from spikeloop.core.simulated_world import Ending, is_live
from spikeloop.core.world import World, total_cost
from spikeloop.training.learned.modelled_world import (
    ModelledWorld,
    Slopeless,
    float_values,
    with_float_values,
)
from spikeloop.training.scales import cost_swing, rounded

EPISODES, STEPS, HOLD = 16, 64, 4
"""Each random action lasts for `HOLD` steps."""
MOST_VALUES = 2048


class ShortSurvey:
    def __init__(self, world: World) -> None:
        self._world = world
        values = jax.eval_shape(lambda key: float_values(world.reset(key)), KEY_SHAPE).size
        if not 0 < values <= MOST_VALUES:
            raise SpikeloopError(
                f"A learned gradient needs a state of 1 to {MOST_VALUES:,} real numbers, and that of "
                f"{world.name} has {values:,}."
            )
        shape = EPISODES, STEPS // HOLD, len(world.actions)
        outputs = np.random.default_rng(Stream.SURVEY).normal(size=shape).repeat(HOLD, axis=1)
        run = jit_once(partial(_random_episodes, world))
        last, rows, valid = jax.device_get(run(outputs.astype(np.float32)))
        release(world, last)
        self.states, self.actions, self.readings, self.costs = jax.tree.map(lambda leaf: leaf[valid], rows)
        """Each has a row for every step that was sound."""

    @cached_property
    def sizes(self) -> dict[str, float]:
        """Of each reading, that of its largest value. One that was always 0 has a size of 0."""

        def size(values: np.ndarray) -> float:
            finite = np.nan_to_num(np.abs(values.astype(float)), posinf=0).reshape(len(values), -1)
            return rounded(np.quantile(finite, 0.9, axis=0).max() or finite.max()) if len(values) else 0.0

        return {each.name: size(self.readings[each.name]) for each in self._world.readings}

    def with_scales(self, recipe: Recipe) -> Recipe:
        """`recipe` with the measured sizes, where neither it nor the world gives one."""
        undeclared = [each.name for each in self._world.readings if each.typical is None]
        scales = {name: self.sizes[name] for name in undeclared if self.sizes[name]} | recipe.scales
        if "scales" not in recipe.measure:
            return recipe.changed(scales=scales)
        costs = np.asarray(total_cost(self.costs, recipe.weights), float).ravel()
        return recipe.changed(
            scales=scales, cost_scale=recipe.cost_scale * cost_swing(costs[np.isfinite(costs)])
        )

    @cached_property
    def slopeless(self) -> Slopeless:
        world = self._world
        if is_live(world):
            return Slopeless()
        readings = self._without_slope(lambda state, action: world.observe(state), self.readings)
        costs = self._without_slope(world.cost, self.costs)
        return Slopeless(readings, costs, every_cost=len(costs) == len(self.costs))

    def _without_slope(
        self, function: Callable[[PyTree, Array], Mapping[str, Array]], seen: Mapping[str, np.ndarray]
    ) -> tuple[str, ...]:
        """The results that changed in the survey, though JAX finds no slope in any of its states."""

        def moves(state: PyTree, action: Array) -> dict[str, Array]:
            def results(values: Array, action: Array) -> dict[str, Array]:
                given = function(with_float_values(state, values), action)
                return {name: jnp.asarray(each, float).ravel() for name, each in given.items()}

            slopes = jax.jacrev(results, (0, 1))(float_values(state), action)
            return {name: (jnp.hstack(each) != 0).any(axis=1) for name, each in slopes.items()}

        try:
            moved = jax.device_get(jit_once(jax.vmap(moves))(self.states, self.actions))
        except (ValueError, TypeError, NotImplementedError):
            return tuple(seen)
        varies = {name: (each != each[:1]).any(axis=0).ravel() for name, each in seen.items()}
        return tuple(name for name in seen if (varies[name] & ~moved[name].any(axis=0)).any())


def _random_episodes(world: World, outputs: Array) -> tuple[PyTree, PyTree, Array]:
    """The last states, what each step gave, and whether it was sound. `outputs` are the readouts."""
    plain = ModelledWorld(world, Slopeless())

    def step(carry: PyTree, given: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
        (state, running), (action, key) = carry, given
        after = plain.step(state, action, world.disturb(key))
        ending = Ending.of(world, after.inner)
        row = after.inner, action, plain.observe(after), plain.cost(after, action)
        return (after, running & ~ending.over), (row, running & ~ending.faulted)

    def episode(key: Array, outputs: Array) -> tuple[PyTree, PyTree, Array]:
        keys, actions = jax.random.split(key, STEPS + 1), squash(action_map(world.actions), outputs)
        (last, _), (rows, valid) = jax.lax.scan(step, (plain.reset(keys[0]), True), (actions, keys[1:]))
        return last.inner, rows, valid

    return jax.vmap(episode)(jax.random.split(stream_key(Stream.SURVEY, 0), EPISODES), outputs)
