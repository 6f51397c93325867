"""The part of a Gymnasium environment that needs JAX. It keeps no episode, and takes and gives only NumPy."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit, training_context
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import GENERATOR, KEY_SHAPE, with_key_data, with_keys
from spikeloop.checks.contract import check_contract
from spikeloop.controller.signals import Action, Reading, scaled_readings
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import imperfections_for, needs_typical_sizes
from spikeloop.core.recipe import Recipe
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.world import total_cost
from spikeloop.evaluation.cost_trial import longest_trial
from spikeloop.interop.simulators.pickling import PicklableWorld
from spikeloop.training.screening import Screening
from spikeloop.worlds import find_world, is_built_in

Leaves = list[np.ndarray]
"""A state without its structure, whose classes may exist only in the process that read the world."""


class Description(NamedTuple):
    name: str
    readings: tuple[Reading, ...]
    actions: tuple[Action, ...]
    steps: int
    """The length of an episode, unless the user gives one."""


class Outcome(NamedTuple):
    readings: np.ndarray
    cost: float
    lost: bool
    terms: dict[str, float]


class Dynamics:
    """A world with its imperfections, compiled. `bits` are the two words of a random key."""

    def __init__(self, source: str | PicklableWorld, imperfections: Mapping[str, Any]) -> None:
        world = source.world if isinstance(source, PicklableWorld) else find_world(source)
        if isinstance(world, SimulatedWorld) and not world.replayable:
            raise SpikeloopError(f"{world.name} is a {world.simulator} environment already. Use it as it is.")
        flaws = imperfections_for({}, imperfections)
        self._terms = sorted(check_contract(world, flaws.spread))
        recipe = world.recipes().get("default", Recipe())
        # A relative flaw is a share of the sizes that training would use.
        if needs_typical_sizes(flaws) and not is_built_in(world):
            with training_context():
                recipe = Screening(world, recipe).recipe
        self._world, self._weights = world, recipe.weights
        self._imperfect_world = with_imperfections(world, flaws, scaled_readings(world.readings, recipe))
        self._reset, self._step = jit(self._first_state), jit(self._next_state)
        self.identity = cache(lambda: WorldIdentity.of(world))

    def describe(self) -> Description:
        world = self._world
        return Description(world.name, world.readings, world.actions, longest_trial(world))

    def reset(self, bits: np.ndarray) -> tuple[Leaves, np.ndarray]:
        state, readings = self._reset(bits)
        return [np.asarray(leaf) for leaf in state], np.array(readings, np.float32)

    def step(self, state: Leaves, action: np.ndarray, bits: np.ndarray) -> tuple[Leaves, Outcome]:
        after, readings, scalars = self._step(state, action, bits)
        cost, lost, *terms = np.asarray(scalars).tolist()
        named = dict(zip(self._terms, terms, strict=True))
        outcome = Outcome(np.array(readings, np.float32), cost, bool(lost), named)
        return [np.asarray(leaf) for leaf in after], outcome

    def _first_state(self, bits: Array) -> tuple[list[Array], Array]:
        world = self._imperfect_world
        state = world.reset(jax.random.wrap_key_data(bits, impl=GENERATOR))
        return jax.tree.leaves(with_key_data(state)), world.flatten(world.observe(state))

    def _next_state(
        self, leaves: list[Array], action: Array, bits: Array
    ) -> tuple[list[Array], Array, Array]:
        world, action = self._imperfect_world, jnp.asarray(action, float)
        shapes = jax.eval_shape(lambda key: with_key_data(world.reset(key)), KEY_SHAPE)
        state = with_keys(jax.tree.unflatten(jax.tree.structure(shapes), leaves))
        state = world.step(state, action, world.disturb(jax.random.wrap_key_data(bits, impl=GENERATOR)))
        terms = world.cost(state, action)
        scalars = [
            total_cost(terms, self._weights),
            world.lost(state),
            *(terms[each] for each in self._terms),
        ]
        return (
            jax.tree.leaves(with_key_data(state)),
            world.flatten(world.observe(state)),
            jnp.array(scalars, float),
        )
