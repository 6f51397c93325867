"""The loss of one window, and the way in which its gradient is taken."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.remat import POLICY
from spikeloop._util.types import PyTree
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Loop, control_step
from spikeloop.core.world import World, total_cost
from spikeloop.surrogate import SURROGATES
from spikeloop.training.parameters import Parameters, as_network


class LossWeights(NamedTuple):
    """What each part of the loss weighs. They are a program's input, so a change compiles nothing."""

    terms: Mapping[str, ArrayLike]
    """Of the cost terms that the recipe names and does not leave out."""
    cost_scale: ArrayLike
    rate_weight: ArrayLike
    rate_band: tuple[ArrayLike, ArrayLike]
    sparsity: ArrayLike

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        terms = {name: weight for name, weight in recipe.weights.items() if weight}
        return cls(terms, recipe.cost_scale, recipe.rate_weight, recipe.rate_band, recipe.sparsity)


class Window(NamedTuple):
    """What a window of steps gave."""

    gradient: Parameters
    loops: Loop
    """At its end."""
    metrics: dict[str, PyTree]


class GradientMethod(Protocol):
    """Runs a batch of loops for a window, and gives the gradient of the loss.

    If `loops` is one device's share of the batch, `pooled` takes the mean of something over the devices.
    """

    def __call__(
        self,
        world: World,
        recipe: Recipe,
        parameters: Parameters,
        loops: Loop,
        disturbances: PyTree,
        weights: LossWeights,
        pooled: Callable[[PyTree], PyTree],
    ) -> Window: ...


def backpropagate(
    world: World,
    recipe: Recipe,
    parameters: Parameters,
    loops: Loop,
    disturbances: PyTree,
    weights: LossWeights,
    pooled: Callable[[PyTree], PyTree],
) -> Window:
    """The exact gradient, back through spikes, physics and sensors."""
    surrogate = SURROGATES[recipe.surrogate]

    def means_of_window(parameters: Parameters) -> tuple[PyTree, PyTree]:
        network = as_network(world, recipe, parameters)

        def step(carry: tuple[Loop, list[Array]], disturbance: PyTree) -> tuple[PyTree, PyTree]:
            loop, counts = carry
            after, activity = control_step(
                world, network, loop, disturbance, detach=recipe.detach, surrogate=surrogate
            )
            if recipe.when_lost == "hold":
                after = after._replace(
                    state=optax.tree.where(world.lost(loop.state), loop.state, after.state)
                )
            fired = [each if recipe.spiking else (each > 0).astype(each.dtype) for each in activity.outputs]
            return (after, jax.tree.map(jnp.add, counts, fired)), (after.state, activity.action)

        # Memory, not arithmetic, limits the way back. So spikes are counted and never stored.
        lean_step = jax.checkpoint(jax.vmap(step), prevent_cse=False, policy=POLICY)
        none = [jnp.zeros_like(each["membrane"]) for each in loops.neurons[:-1]]
        (after, counts), (states, actions) = jax.lax.scan(
            lean_step, (loops, none), disturbances, recipe.window
        )
        costs = jax.tree.map(jnp.mean, dict(jax.vmap(jax.vmap(world.cost))(states, actions)))
        gauges = dict(jax.vmap(jax.vmap(world.gauges))(jax.lax.stop_gradient(states)))
        rates = [each.mean(axis=0) / recipe.window for each in counts]
        # A term that is left out stays off the way back, so not even a NaN in it counts.
        paid = {name: cost for name, cost in costs.items() if recipe.weights.get(name, 1)}
        return (paid, rates), (after, costs, jax.tree.map(jnp.mean, gauges))

    means, way_back, (after, costs, gauges) = jax.vjp(means_of_window, parameters, has_aux=True)
    (paid, rates), costs, gauges = pooled((means, costs, gauges))
    (loss, rate_penalty), slopes = jax.value_and_grad(window_loss, argnums=(0, 1), has_aux=True)(
        paid, rates, weights, recipe.spiking
    )
    metrics = {
        "loss": loss,
        "cost": costs,
        "rate_penalty": rate_penalty,
        "firing_rates": [each.mean() for each in rates],
        "gauges": gauges,
    }
    return Window(pooled(way_back(slopes)[0]), after, metrics)


def window_loss(
    costs: Mapping[str, Array], rates: list[Array], weights: LossWeights, spiking: bool
) -> tuple[Array, Array]:
    """The loss, from the mean of each cost term and each neuron's firing rate, and the rate penalty in it."""
    every_rate, (low, high) = jnp.concatenate(rates), weights.rate_band
    outside_band = jnp.mean(jax.nn.relu(every_rate - high) ** 2 + jax.nn.relu(low - every_rate) ** 2)
    rate_penalty = outside_band if spiking else jnp.zeros(())
    cost = total_cost(costs, weights.terms) / weights.cost_scale
    return cost + weights.rate_weight * rate_penalty + weights.sparsity * every_rate.mean(), rate_penalty
