"""A world whose steps can be replayed with a model's slopes. Its own `step` is never differentiated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from spikeloop._util.types import PyTree
from spikeloop.core.imperfect_world import own_world
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.world import World, WorldWrapper
from spikeloop.training.critic import LARGEST_FEATURE
from spikeloop.training.learned.regression import Regression

FARTHEST_FROM_REAL = 4.0
"""In standard deviations. A replay that strayed further would only find the model's errors."""


class Slopeless(NamedTuple):
    """The readings and cost terms that JAX has no slope of, by name. The others keep their exact ones."""

    readings: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    every_cost: bool = False


class ModelledState(NamedTuple):
    inner: PyTree
    """The world's own state."""
    readings: dict[str, Array]
    """This and the next hold what is slopeless, so that the model learns it as a part of the state."""
    costs: dict[str, Array]


class Replayed(NamedTuple):
    """The disturbance of a replayed step."""

    state: ModelledState
    """What the real step led to."""
    residual: Array
    """What the model's prediction of that lacked."""


@dataclass(frozen=True)
class ModelledWorld(WorldWrapper[ModelledState]):
    """Without a `model` it takes the world's real steps, and with one it replays them."""

    slopeless: Slopeless
    model: Regression | None = None

    def reset(self, key: Array) -> ModelledState:
        return self._measured(self.world.reset(key), jnp.array([each.resting for each in self.actions]))

    def disturb(self, key: Array) -> PyTree:
        return self.world.disturb(key)

    def step(self, state: ModelledState, action: Array, disturbance: PyTree) -> ModelledState:
        """A replay of the real action gives the real state. Another action moves it as the model expects."""
        if self.model is None:
            return self._measured(self.world.step(state.inner, action, disturbance), action)
        change = self.model(self.model_inputs(state, action)) + disturbance.residual
        expected, real = self.carried(state) + change, float_values(disturbance.state)
        reach = FARTHEST_FROM_REAL * jnp.maximum(
            self.model.inputs.deviation[: len(real)], self.model.outputs.deviation
        )
        beyond = expected - expected.clip(real - reach, real + reach)
        return with_float_values(disturbance.state, expected - jax.lax.stop_gradient(beyond))

    def observe(self, state: ModelledState) -> dict[str, Array]:
        every = len(state.readings) == len(self.readings)
        return state.readings if every else {**self.world.observe(state.inner), **state.readings}

    def cost(self, state: ModelledState, action: Array) -> dict[str, Array]:
        every = self.slopeless.every_cost
        return state.costs if every else {**self.world.cost(state.inner, action), **state.costs}

    def lost(self, state: ModelledState) -> Array:
        return self.world.lost(state.inner)

    def gauges(self, state: ModelledState) -> Mapping[str, Array]:
        return self.world.gauges(state.inner)

    def lasting(self, state: ModelledState) -> ModelledState:
        """The state with zeros for what the next step does not depend on."""
        inner = self.world.lasting(state.inner) if isinstance(self.world, SimulatedWorld) else state.inner
        return ModelledState(inner, state.readings, jax.tree.map(jnp.zeros_like, state.costs))

    def carried(self, state: ModelledState) -> Array:
        """The values that the model predicts the change from."""
        return float_values(self.lasting(state))

    def hints(self, state: ModelledState) -> Array:
        """Further inputs that suit a network better than the state does, such as the sine of an angle."""
        if isinstance(self.world, SimulatedWorld):
            return self.world.hints(state.inner)
        return float_values(self.flatten(self.observe(state)))

    def model_inputs(self, state: ModelledState, action: Array) -> Array:
        applied = self.world.as_applied(action) if isinstance(self.world, SimulatedWorld) else action
        return jnp.concatenate([self.carried(state), self.hints(state), applied])

    def _measured(self, inner: PyTree, action: Array) -> ModelledState:
        readings, costs = self.world.observe(inner), self.world.cost(inner, action)
        return ModelledState(
            inner,
            {name: jnp.asarray(readings[name], float) for name in self.slopeless.readings},
            {name: jnp.asarray(costs[name], float) for name in self.slopeless.costs},
        )


def modelled_in(world: World) -> ModelledWorld:
    """`world` is one, with any imperfections around it."""
    return cast(ModelledWorld, own_world(world))


def float_leaves(tree: PyTree) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if _is_float(leaf)]


def float_values(tree: PyTree) -> Array:
    """The floating-point leaves as one vector. A placeholder, such as inf or NaN, counts as 0."""
    values = jnp.concatenate([jnp.zeros(0), *(jnp.ravel(leaf).astype(float) for leaf in float_leaves(tree))])
    return jnp.where(jnp.abs(values) < LARGEST_FEATURE, values, 0)


def with_float_values(tree: PyTree, values: Array) -> PyTree:
    """Undoes `float_values`. The placeholders and the other leaves stay as they are."""
    leaves = [jnp.asarray(leaf).astype(float) for leaf in float_leaves(tree)]
    own, unravel = ravel_pytree(leaves)
    new = iter(unravel(jnp.where(jnp.abs(own) < LARGEST_FEATURE, values, own)))
    return jax.tree.map(
        lambda leaf: next(new).astype(jnp.result_type(leaf)) if _is_float(leaf) else leaf, tree
    )


def _is_float(leaf: Array) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), jnp.floating)
