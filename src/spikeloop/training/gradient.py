"""The loss of one window, and its exact gradient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop
from spikeloop.core.world import World
from spikeloop.training.adjoint import usual_size
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.estimates import Estimates, cost_after, fit_critic
from spikeloop.training.layer_plans import layer_plans
from spikeloop.training.loss import (
    CONCAVE_SPREAD,
    CostRange,
    LossWeights,
    chatter_penalty,
    firing_penalty,
    scaled_cost,
    span_means,
    spread_of,
)
from spikeloop.training.parameters import Parameters, as_network
from spikeloop.training.runaway import ended, runaway_cost, telling_costs
from spikeloop.training.unroll import Rollout, at_each, unroll


class Window(NamedTuple):
    """What a window of steps gave."""

    gradient: Parameters
    loops: Loop
    """At its end."""
    estimates: Estimates
    metrics: dict[str, PyTree]


class _Costs(NamedTuple):
    terms: dict[str, Array]
    """The world's own, as `[step, world]`."""
    by_span: Array
    """As the loss counts them."""
    range: CostRange | None


@dataclass(frozen=True)
class _Objective:
    """All of the loss but the penalty on firing."""

    world: World
    recipe: Recipe
    estimates: Estimates
    weights: LossWeights
    mesh: DeviceMesh

    def of(self, run: Rollout) -> tuple[Array, Array, _Costs]:
        """The loss within the window, what the critic expects after it, and the costs behind them."""
        cost_range, critic, _, guide = self.estimates
        terms = dict(at_each(self.world.cost)(run.states, run.actions))
        costs = jnp.broadcast_to(self._scaled(terms), run.actions.shape[:2])
        if guide:
            costs += self.weights.guide * at_each(guide.cost)(run.states)
        by_span = span_means(costs)
        if cost_range:
            cost_range = cost_range.widened(telling_costs(cost_range, costs, self.mesh), self.mesh)
            costs = by_span = cost_range.concave(by_span, self.weights.cost_power)
        spread = CONCAVE_SPREAD if cost_range else spread_of(costs, self.mesh)
        loss = costs.mean() + self.weights.smoothness * chatter_penalty(run.changes, spread)
        later = (
            cost_after(critic, self.world, self.recipe, run.loops.state, by_span) if critic else jnp.zeros(())
        )
        return loss, later, _Costs(terms, by_span, cost_range)

    def ran_away(self, state: PyTree, action: Array) -> Array:
        if not self.estimates.cost_range:
            return jnp.zeros((), bool)
        limit = runaway_cost(self.estimates.cost_range, self.weights.cost_scale)
        return ~(jnp.abs(self._scaled(self.world.cost(state, action))) <= limit)

    def _scaled(self, terms: Mapping[str, Array]) -> Array:
        return scaled_cost(terms, self.recipe, self.weights)


def backpropagate(
    world: World,
    recipe: Recipe,
    parameters: Parameters,
    loops: Loop,
    estimates: Estimates,
    disturbances: PyTree,
    weights: LossWeights,
    mesh: DeviceMesh,
) -> Window:
    """Back through spikes, physics and sensors. On its way, `horizon` fades it and `world_clip` limits it.

    `loops` may be one device's share of the batch. All else that it gives is the same on every device.
    """
    objective, (_, critic, size, guide) = _Objective(world, recipe, estimates, weights, mesh), estimates
    # A device takes the mean over its own worlds alone, which makes the gradient of each so much larger.
    usual = None if size is None else size * mesh.size

    def window_means(parameters: Parameters, probes: Array) -> tuple[PyTree, PyTree]:
        network = as_network(world, recipe, parameters)
        run = unroll(world, recipe, network, loops, disturbances, usual, probes, objective.ran_away)
        loss, later, costs = objective.of(run)
        return (loss, later, run.rates), (run, costs)

    probes = jnp.zeros(len(loops.neurons[-1]["membrane"]))
    means, way_back, (run, costs) = jax.vjp(window_means, parameters, probes, has_aux=True)
    gauges = dict(at_each(world.gauges)(run.states))
    (loss, _, rates), (terms, gauges) = mesh.mean((means, jax.tree.map(jnp.mean, (costs.terms, gauges))))
    # The penalty on firing is of the whole batch's rates, so it is taken after the devices have pooled them.
    # An encoder has no say in its rates.
    first = int(layer_plans(world, recipe)[0].layer.neurons.encodes)
    (firing, rate_penalty), slopes = jax.value_and_grad(
        lambda rates: firing_penalty(rates[first:], weights, recipe.spiking), has_aux=True
    )(rates)
    gradient, sizes = way_back((jnp.ones(()), jnp.ones(()), slopes))
    if usual is not None:
        size = usual_size(usual, sizes / recipe.window, mesh) / mesh.size
    if critic:
        critic = fit_critic(critic, world, recipe, loops.state, run.states, costs.by_span, mesh)
    metrics = {
        "loss": loss + firing,
        "cost": terms,
        "rate_penalty": rate_penalty,
        "firing_rates": [each.mean() for each in rates],
        "gauges": gauges,
    }
    loops = ended(run.loops, jax.vmap(objective.ran_away)(run.loops.state, run.actions[-1]))
    return Window(mesh.mean(gradient), loops, Estimates(costs.range, critic, size, guide), metrics)
