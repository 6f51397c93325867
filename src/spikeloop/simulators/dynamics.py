"""The part of a Gymnasium environment that needs JAX. It keeps no episode, and takes and gives only NumPy."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.checks.contract import KEY, check_contract
from spikeloop.compiling import jit, training_arithmetic
from spikeloop.evaluation.cost_trial import STEPS
from spikeloop.imperfections import imperfections_for
from spikeloop.machine import machine_of
from spikeloop.recipe import Recipe
from spikeloop.signals import Action, Reading
from spikeloop.signature import signature_of
from spikeloop.simulators.pickling import PicklableWorld
from spikeloop.streams import GENERATOR
from spikeloop.survey import survey
from spikeloop.training.scales import with_scales
from spikeloop.training.weights import scaled_readings
from spikeloop.world import total_cost
from spikeloop.worlds import find_world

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
        flaws = imperfections_for({}, imperfections)
        self._terms = sorted(check_contract(world, flaws.spread))
        recipe = world.recipes().get("default", Recipe())
        # Relative noise is a share of the sizes that training would use.
        if flaws.relative_noise and "scales" in recipe.measure:
            with training_arithmetic():
                recipe = with_scales(world, recipe, survey(world))
        self._world, self._weights = world, recipe.weights
        self._machine = machine_of(world, flaws, scaled_readings(world, recipe))
        self._reset, self._step = jit(self._first_state), jit(self._next_state)
        self.signature = cache(self._signature)

    def describe(self) -> Description:
        world = self._world
        steps = max((trial.steps(world.dt) for trial in world.trials()), default=STEPS)
        return Description(world.name, world.readings, world.actions, steps)

    def reset(self, bits: np.ndarray) -> tuple[Leaves, np.ndarray]:
        state, readings = self._reset(bits)
        return [np.asarray(leaf) for leaf in state], np.array(readings, np.float32)

    def step(self, state: Leaves, action: np.ndarray, bits: np.ndarray) -> tuple[Leaves, Outcome]:
        after, readings, scalars = self._step(state, action, bits)
        cost, lost, *terms = np.asarray(scalars).tolist()
        named = dict(zip(self._terms, terms, strict=True))
        outcome = Outcome(np.array(readings, np.float32), cost, bool(lost), named)
        return [np.asarray(leaf) for leaf in after], outcome

    def _signature(self) -> list[float]:
        with training_arithmetic():
            return signature_of(self._world)

    def _first_state(self, bits: Array) -> tuple[list[Array], Array]:
        world = self._machine
        state = world.reset(jax.random.wrap_key_data(bits, impl=GENERATOR))
        return _leaves_of(state), world.flatten(world.observe(state))

    def _next_state(
        self, leaves: list[Array], action: Array, bits: Array
    ) -> tuple[list[Array], Array, Array]:
        world, action = self._machine, jnp.asarray(action, float)
        state = _state_of(leaves, jax.eval_shape(lambda key: world.reset(key), KEY))
        state = world.step(state, action, world.disturb(jax.random.wrap_key_data(bits, impl=GENERATOR)))
        terms = world.cost(state, action)
        scalars = [
            total_cost(terms, self._weights),
            world.lost(state),
            *(terms[each] for each in self._terms),
        ]
        return _leaves_of(state), world.flatten(world.observe(state)), jnp.array(scalars, float)


def _leaves_of(state: Any) -> list[Array]:
    """NumPy cannot hold a random key, so one goes as its words."""
    leaves = map(jnp.asarray, jax.tree.leaves(state))
    return [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves]


def _state_of(leaves: list[Array], like: Any) -> Any:
    shapes, structure = jax.tree.flatten(like)
    typed = [
        jax.random.wrap_key_data(leaf, dtype=shape.dtype) if _is_key(shape) else leaf
        for leaf, shape in zip(leaves, shapes, strict=True)
    ]
    return jax.tree.unflatten(structure, typed)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
