"""The loss of one window, and its gradient through spikes, physics and sensors."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop._util.remat import POLICY
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop, control_step
from spikeloop.core.world import World
from spikeloop.training.weights import as_network


class LossWeights(NamedTuple):
    """What each part of the loss weighs. They are a program's input, so a change compiles nothing."""

    terms: dict[str, Any]
    """Of the cost terms that the recipe names and does not leave out."""
    cost_scale: Any
    rate_weight: Any
    rate_band: tuple[Any, Any]
    sparsity: Any

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        terms = {name: weight for name, weight in recipe.weights.items() if weight}
        return cls(terms, recipe.cost_scale, recipe.rate_weight, recipe.rate_band, recipe.sparsity)


def window_gradient(
    world: World,
    recipe: Recipe,
    weights: list[Array],
    loops: Loop,
    disturbances: Any,
    loss_weights: LossWeights | None = None,
    pooled: Callable[[Any], Any] = lambda means: means,
) -> tuple[list[Array], Loop, dict[str, Any]]:
    """The gradient by the weights, the loops at the window's end, and the metrics.

    If `loops` is one device's share of the batch, `pooled` takes the mean of something over the devices.
    """
    spiking = recipe.neuron == "lif"

    def means_of_window(weights: list[Array]) -> tuple[Any, Any]:
        network = as_network(world, recipe, weights)

        def step(carry: tuple[Loop, list[Array]], disturbance: Any) -> tuple[Any, Any]:
            loop, counts = carry
            after, activity = control_step(world, network, loop, disturbance, detach=recipe.detach)
            if recipe.when_lost == "hold":
                after = after._replace(
                    state=optax.tree.where(world.lost(loop.state), loop.state, after.state)
                )
            fired = [each if spiking else each > 0 for each in activity.outputs]
            return (after, jax.tree.map(jnp.add, counts, fired)), (after.state, activity.action)

        # Memory, not arithmetic, limits the way back. So spikes are counted and never stored.
        lean_step = jax.checkpoint(jax.vmap(step), prevent_cse=False, policy=POLICY)
        none = [jnp.zeros_like(each) for each in loops.membranes[:-1]]
        (after, counts), (states, actions) = jax.lax.scan(
            lean_step, (loops, none), disturbances, recipe.window
        )
        costs = jax.tree.map(jnp.mean, dict(jax.vmap(jax.vmap(world.cost))(states, actions)))
        gauges = dict(jax.vmap(jax.vmap(world.gauges))(jax.lax.stop_gradient(states)))
        rates = [each.mean(axis=0) / recipe.window for each in counts]
        # A term that is left out stays off the way back, so not even a NaN in it counts.
        paid = {name: cost for name, cost in costs.items() if recipe.weights.get(name, 1)}
        return (paid, rates), (after, costs, jax.tree.map(jnp.mean, gauges))

    means, way_back, (after, costs, gauges) = jax.vjp(means_of_window, weights, has_aux=True)
    (paid, rates), costs, gauges = pooled((means, costs, gauges))
    (loss, rate_penalty), slopes = jax.value_and_grad(_loss, argnums=(0, 1), has_aux=True)(
        paid, rates, loss_weights or LossWeights.of(recipe), spiking
    )
    metrics = {
        "loss": loss,
        "cost": costs,
        "rate_penalty": rate_penalty,
        "firing_rates": [each.mean() for each in rates],
        "gauges": gauges,
    }
    return pooled(way_back(slopes)[0]), after, metrics


def _loss(
    costs: Mapping[str, Array], rates: list[Array], loss_weights: LossWeights, spiking: bool
) -> tuple[Array, Array]:
    every_rate, (low, high) = jnp.concatenate(rates), loss_weights.rate_band
    outside_band = jnp.mean(jax.nn.relu(every_rate - high) ** 2 + jax.nn.relu(low - every_rate) ** 2)
    rate_penalty = outside_band if spiking else jnp.zeros(())
    cost = (
        sum(loss_weights.terms.get(name, 1) * each for name, each in costs.items()) / loss_weights.cost_scale
    )
    return (
        cost + loss_weights.rate_weight * rate_penalty + loss_weights.sparsity * every_rate.mean(),
        rate_penalty,
    )
