"""Runs one window, and takes the gradient of its loss."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from spikeloop._util.remat import POLICY
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop, control_step, deflection, read
from spikeloop.core.world import World, total_cost
from spikeloop.surrogate import SURROGATES
from spikeloop.training.adjoint import limited, usual_size
from spikeloop.training.critic import Critic, features_of
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.guide import Guide
from spikeloop.training.loss import (
    CONCAVE_SPREAD,
    CostRange,
    LossWeights,
    chatter_penalty,
    firing_penalty,
    span_ends,
    span_means,
    spread_of,
)
from spikeloop.training.parameters import Parameters, as_network
from spikeloop.training.runaway import ended, runaway_cost, telling_costs

NEAR_GOAL = 0.3
"""Below this concave cost, the critic counts for less and less."""
LOST_COST = 1.0
"""What the critic adds for a lost world, whose own cost may well be less than that of carrying on."""


class Estimates(NamedTuple):
    """What the loss has learned of the world. A part that the recipe does not use is None."""

    cost_range: CostRange | None = None
    critic: Critic | None = None
    gradient_size: Array | None = None
    """The usual one of a world at a step, or 0 until it is known."""
    guide: Guide | None = None

    @classmethod
    def first(cls, world: World, recipe: Recipe, state: PyTree, guide: Guide | None = None) -> Self:
        """Only the shapes of `state` matter."""
        critic = Critic.untrained(len(_features(world, recipe, state))) if recipe.horizon else None
        size = jnp.zeros(()) if recipe.world_clip or recipe.horizon else None
        return cls(CostRange() if recipe.concave else None, critic, size, guide)


class Window(NamedTuple):
    """What a window of steps gave."""

    gradient: Parameters
    loops: Loop
    """At its end."""
    estimates: Estimates
    metrics: dict[str, PyTree]


class GradientMethod(Protocol):
    """Runs a batch of loops for a window, and gives the gradient of the loss.

    `loops` may be one device's share of the batch. All else that it gives is the same on every device.
    """

    def __call__(
        self,
        world: World,
        recipe: Recipe,
        parameters: Parameters,
        loops: Loop,
        estimates: Estimates,
        disturbances: PyTree,
        weights: LossWeights,
        mesh: DeviceMesh,
    ) -> Window: ...


class _Rollout(NamedTuple):
    loops: Loop
    """At the end of the window."""
    rates: list[Array]
    """For each hidden layer, each neuron's spikes per step."""
    states: PyTree
    """This and the next two are `[step, world, ...]`."""
    actions: Array
    changes: Array
    """Of the actions, each of which goes from −1 to 1."""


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
    """Back through spikes, physics and sensors. On its way, `horizon` fades it and `world_clip` limits it."""
    critic, size, guide = estimates.critic, estimates.gradient_size, estimates.guide
    # A device takes the mean over its own worlds alone, which makes the gradient of each so much larger.
    usual = None if size is None else size * mesh.size

    def scaled_cost(terms: Mapping[str, Array]) -> Array:
        # A term that is left out stays off the way back, so not even a NaN in it counts.
        paid = {name: cost for name, cost in terms.items() if recipe.weights.get(name, 1)}
        return total_cost(paid, weights.terms) / weights.cost_scale

    def ran_away(state: PyTree, action: Array) -> Array:
        if not estimates.cost_range:
            return jnp.zeros((), bool)
        limit = runaway_cost(estimates.cost_range, weights.cost_scale)
        return ~(jnp.abs(scaled_cost(world.cost(state, action))) <= limit)

    def window_means(parameters: Parameters, probes: Array) -> tuple[PyTree, PyTree]:
        network = as_network(world, recipe, parameters)
        run = _roll_out(world, recipe, network, loops, disturbances, usual, probes, ran_away)
        terms = dict(_at_each(world.cost)(run.states, run.actions))
        costs = jnp.broadcast_to(scaled_cost(terms), run.actions.shape[:2])
        if guide:
            costs += weights.guide * _at_each(guide.cost)(run.states)
        cost_range, by_span = estimates.cost_range, span_means(costs)
        if cost_range:
            cost_range = cost_range.widened(telling_costs(cost_range, costs, mesh), mesh)
            costs = by_span = cost_range.concave(by_span, weights.cost_power)
        unit = CONCAVE_SPREAD if cost_range else spread_of(costs, mesh)
        loss = costs.mean() + weights.smoothness * chatter_penalty(run.changes, unit)
        later = jnp.zeros(())
        if critic:
            last = jax.vmap(partial(_features, world, recipe))(run.loops.state)
            trust = jnp.ones(len(last))
            if cost_range:
                # Near the goal the window tells all, and the critic's slope is only its error.
                trust = jnp.minimum(1, by_span[len(by_span) // 2 :].mean(axis=0) / NEAR_GOAL) ** 4
            values = jax.lax.stop_gradient(trust) * critic.value(last)
            later = values.mean() * recipe.horizon / recipe.window
        return (loss, later, run.rates), (run, terms, by_span, cost_range)

    probes = jnp.zeros(len(loops.neurons[-1]["membrane"]))
    means, way_back, (run, terms, by_span, cost_range) = jax.vjp(
        window_means, parameters, probes, has_aux=True
    )
    gauges = dict(_at_each(world.gauges)(run.states))
    (loss, _, rates), (terms, gauges) = mesh.mean((means, jax.tree.map(jnp.mean, (terms, gauges))))
    # The penalty on firing is of the whole batch's rates, so it is taken after the devices have pooled them.
    (firing, rate_penalty), slopes = jax.value_and_grad(firing_penalty, has_aux=True)(
        rates, weights, recipe.spiking
    )
    gradient, sizes = way_back((jnp.ones(()), jnp.ones(()), slopes))
    if usual is not None:
        size = usual_size(usual, sizes / recipe.window, mesh) / mesh.size
    if critic:
        critic = _fit(critic, world, recipe, loops.state, run.states, by_span, mesh)
    metrics = {
        "loss": loss + firing,
        "cost": terms,
        "rate_penalty": rate_penalty,
        "firing_rates": [each.mean() for each in rates],
        "gauges": gauges,
    }
    loops = ended(run.loops, jax.vmap(ran_away)(run.loops.state, run.actions[-1]))
    return Window(mesh.mean(gradient), loops, Estimates(cost_range, critic, size, guide), metrics)


def _roll_out(
    world: World,
    recipe: Recipe,
    network: Network,
    loops: Loop,
    disturbances: PyTree,
    usual: Array | None,
    probes: Array,
    ran_away: Callable[[PyTree, Array], Array],
) -> _Rollout:
    surrogate = SURROGATES[recipe.surrogate]

    def step(carry: tuple[Loop, list[Array]], disturbance: PyTree, probe: Array) -> tuple[PyTree, PyTree]:
        loop, counts = carry
        if usual is not None:
            loop = limited(recipe, len(world.actions), loop, usual, probe)
        after, activity = control_step(
            world, network, loop, disturbance, detach=recipe.detach, surrogate=surrogate
        )
        if recipe.when_lost == "hold" or recipe.concave:
            lost = recipe.when_lost == "hold" and world.lost(loop.state)
            held = lost | ran_away(loop.state, activity.action)
            after = after._replace(state=optax.tree.where(held, loop.state, after.state))
        fired = [each if recipe.spiking else (each > 0).astype(each.dtype) for each in activity.outputs]
        kept = after.state, activity.action, after.neurons[-1]["membrane"]
        return (after, jax.tree.map(jnp.add, counts, fired)), kept

    # Memory, not arithmetic, limits the way back. So spikes are counted and never stored.
    lean_step = jax.checkpoint(jax.vmap(step), prevent_cse=False, policy=POLICY)
    none = [jnp.zeros_like(each["membrane"]) for each in loops.neurons[:-1]]
    (after, counts), (states, actions, readouts) = jax.lax.scan(
        lambda carry, upset: lean_step(carry, upset, probes), (loops, none), disturbances, recipe.window
    )
    readouts = jnp.concatenate([loops.neurons[-1]["membrane"][None], readouts])
    changes = jnp.diff(_at_each(partial(deflection, network))(readouts), axis=0)
    return _Rollout(after, [each.mean(axis=0) / recipe.window for each in counts], states, actions, changes)


def _fit(
    critic: Critic,
    world: World,
    recipe: Recipe,
    start: PyTree,
    states: PyTree,
    costs: Array,
    mesh: DeviceMesh,
) -> Critic:
    ends = span_ends(recipe.window)
    visited = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest[ends - 1]]), start, states)
    lost = _at_each(lambda state: jnp.asarray(world.lost(state), float))(visited)[1:]
    discounts = jnp.asarray((1 - 1 / recipe.horizon) ** np.diff(ends, prepend=0))
    features = _at_each(partial(_features, world, recipe))(visited)
    return critic.fitted(features, costs + LOST_COST * lost, discounts, mesh)


def _features(world: World, recipe: Recipe, state: PyTree) -> Array:
    return features_of(state, read(world, state, recipe.detach))


def _at_each(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Over the steps and the worlds."""
    return jax.vmap(jax.vmap(function))
