"""The loss of a replay: the λ-return of each step, and the penalties."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.core.imperfect_world import own_state
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import read
from spikeloop.core.world import World
from spikeloop.training.critic import TRACE, lambda_returns
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.layer_plans import layer_plans
from spikeloop.training.learned.experience import Steps
from spikeloop.training.learned.modelled_world import float_values, modelled_in
from spikeloop.training.learned.regression import Regression
from spikeloop.training.loss import CostRange, LossWeights, firing_penalty
from spikeloop.training.perceptron import Moments, masked_mean

SLOWEST_SCALING = 0.0005
"""The least weight of one replay in the running moments."""
LOST_DEVIATIONS = 2.0
"""A lost world pays its last cost for ever, and at least so many standard deviations above the mean."""
SATURATED, SATURATION_WEIGHT = 1.5, 0.03
"""Beyond this drive an action is at 90% of its limit. Far beyond, neither noise nor slope would reach it."""


class LearnedEstimates(NamedTuple):
    model: Regression
    critic: Regression
    readings: Moments
    """In typical sizes."""
    costs: Moments
    cost_range: CostRange
    gradient_size: Array
    """The usual one of a world at a step, or 0 until it is known."""
    replays: Array

    @classmethod
    def first(cls, world: World, state: PyTree) -> Self:
        """Only the shapes of `state` matter."""
        values, hints = len(float_values(own_state(state))), len(modelled_in(world).hints(own_state(state)))
        model = Regression.untrained(values + hints + len(world.actions), values, bounded=False)
        critic = Regression.untrained(len(float_values(state)) + hints + 1, 1, bounded=True)
        readings = Moments.unknown(len(read(world, state)))
        return cls(model, critic, readings, Moments.unknown(1), CostRange(), jnp.zeros(()), jnp.zeros(()))

    @property
    def scaling_rate(self) -> Array:
        return jnp.maximum(1 / (self.replays + 1), SLOWEST_SCALING)


class Replay(NamedTuple):
    """Each array is `[step, world, ...]`."""

    features: Array
    """The critic's, after the step."""
    readings: Array
    costs: Array
    drives: Array
    outputs: list[Array]


class Valuation(NamedTuple):
    returns: Array
    """What the critic is to learn."""
    estimates: LearnedEstimates
    metrics: dict[str, PyTree]


@dataclass(frozen=True)
class Objective:
    world: World
    recipe: Recipe
    weights: LossWeights

    @property
    def discount(self) -> float:
        return 1 - 1 / self.recipe.horizon

    def of(self, replay: Replay, steps: Steps, estimates: LearnedEstimates) -> tuple[Array, Valuation]:
        """The gradient fades by discount × trace a step, which gives each action that of its own λ-return."""
        costs, estimates = self._costs(replay, steps.valid, estimates)
        values = self._values(replay, steps, costs, estimates)
        goes_on = jnp.concatenate([steps.valid[1:], jnp.zeros_like(steps.valid[:1])]).astype(float)
        returns = lambda_returns(costs, values, jnp.full(len(costs), self.discount), TRACE * goes_on)

        loss = masked_mean(costs + self.discount * (1 - self.recipe.trace * goes_on) * values, steps.valid)
        spread = jnp.hypot(estimates.critic.outputs.deviation, estimates.costs.deviation)[0]
        loss /= jnp.where(spread > 0, spread, 1)
        penalty, metrics = self._penalty(replay, steps.valid)
        # A penalty's unit is what a usual change of the state costs.
        loss += estimates.gradient_size * steps.valid.sum(dtype=float) * penalty
        return loss, Valuation(returns, estimates, metrics | {"loss": masked_mean(costs, steps.valid)})

    def _costs(
        self, replay: Replay, valid: Array, estimates: LearnedEstimates
    ) -> tuple[Array, LearnedEstimates]:
        """As the loss counts them, and the estimates that have seen them."""
        known, cost_range = valid & jnp.isfinite(replay.costs), estimates.cost_range
        costs = jnp.where(known, replay.costs, jax.lax.stop_gradient(masked_mean(replay.costs, known)))
        if self.recipe.concave:
            cost_range = cost_range.widened(costs, DeviceMesh())
            costs = cost_range.concave(costs, self.weights.cost_power)
        usual = estimates.costs.following(jax.lax.stop_gradient(costs), valid, estimates.scaling_rate)
        # The critic starts at the mean cost for ever, so that a flat cost gives no slope to chase.
        first = Moments(self.recipe.horizon * usual.mean, jnp.zeros(1))
        scale = optax.tree.where(estimates.replays == 0, first, estimates.critic.outputs)
        critic = replace(estimates.critic, outputs=scale)
        return costs, estimates._replace(critic=critic, costs=usual, cost_range=cost_range)

    def _values(self, replay: Replay, steps: Steps, costs: Array, estimates: LearnedEstimates) -> Array:
        """Of the state after each step."""
        high = (estimates.costs.mean + LOST_DEVIATIONS * estimates.costs.deviation)[0]
        if_lost = self.recipe.horizon * jax.lax.stop_gradient(jnp.maximum(costs, high))
        values = jnp.where(steps.terminated, 0, estimates.critic(replay.features)[..., 0])
        return jnp.where(steps.lost, if_lost, values)

    def _penalty(self, replay: Replay, valid: Array) -> tuple[Array, dict[str, PyTree]]:
        chatter = masked_mean((jnp.diff(jnp.tanh(replay.drives), axis=0) ** 2).sum(axis=-1), valid[1:])
        saturation = masked_mean((jax.nn.relu(jnp.abs(replay.drives) - SATURATED) ** 2).sum(axis=-1), valid)
        rows = valid.reshape(-1, 1)
        rates = [masked_mean(each.reshape(len(rows), -1), rows, axis=0) for each in replay.outputs]
        # An encoder has no say in its rates.
        first = int(layer_plans(self.world, self.recipe)[0].layer.neurons.encodes)
        firing, rate_penalty = firing_penalty(rates[first:], self.weights, self.recipe.spiking)
        metrics = {"rate_penalty": rate_penalty, "firing_rates": [each.mean() for each in rates]}
        return firing + self.weights.smoothness * chatter + SATURATION_WEIGHT * saturation, metrics
