"""The loss of one window, and its gradient through spikes, physics and sensors."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop.recipe import Recipe
from spikeloop.rollout import Loop, control_step
from spikeloop.training.weights import as_network, scaled_centres
from spikeloop.world import World, total_cost


def window_gradient(
    world: World, recipe: Recipe, weights: list[Array], loops: Loop, disturbances: Any
) -> tuple[list[Array], Loop, dict[str, Any]]:
    """The gradient by the weights, the loops at the window's end, and the metrics.

    Summing weight gradients step by step is slow. So every step of every world gets its own copy of the
    biases, whose gradient is that of the layer's input current, and one large product does the rest.
    """
    network = as_network(world, recipe, weights)

    def step(loop: Loop, given: tuple[list[Array], Any]) -> tuple[Loop, Any]:
        biases, disturbance = given
        after, activity = control_step(
            world, network.with_biases(biases), loop, disturbance, detach=recipe.detach
        )
        if recipe.when_lost == "hold":
            after = after._replace(state=optax.tree.where(world.lost(loop.state), loop.state, after.state))
        return after, (after.state, activity)

    # Redoing the cheap arithmetic on the way back is faster than storing it.
    lean_step = jax.checkpoint(
        jax.vmap(step), prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable
    )

    def loss(biases: list[Array]) -> tuple[Array, Any]:
        after, (states, activity) = jax.lax.scan(lean_step, loops, (biases, disturbances))
        terms = dict(jax.vmap(jax.vmap(world.cost))(states, activity.action))
        metrics = _metrics(recipe, terms, activity.outputs)
        gauges = dict(jax.vmap(jax.vmap(world.gauges))(jax.lax.stop_gradient(states)))
        return metrics["loss"], (after, activity, metrics | {"gauges": jax.tree.map(jnp.mean, gauges)})

    copies = [
        jnp.broadcast_to(each.bias, (recipe.window, recipe.batch, each.bias.size)) for each in network.layers
    ]
    by_current, (after, activity, metrics) = jax.grad(loss, has_aux=True)(copies)
    inputs = activity.readings / network.typical_sizes - scaled_centres(world, recipe), *activity.outputs
    gradient = [
        jnp.vstack([jnp.einsum("tbi,tbo->io", signal, change), change.sum(axis=(0, 1))])
        for signal, change in zip(inputs, by_current, strict=True)
    ]
    return gradient, after, metrics


def _metrics(recipe: Recipe, terms: Mapping[str, Array], outputs: tuple[Array, ...]) -> dict[str, Any]:
    costs, spiking = jax.tree.map(jnp.mean, terms), recipe.neuron == "lif"
    rates = [(layer if spiking else layer > 0).mean(axis=(0, 1)) for layer in outputs]
    every_rate, (low, high) = jnp.concatenate(rates), recipe.rate_band
    outside_band = jnp.mean(jax.nn.relu(every_rate - high) ** 2 + jax.nn.relu(low - every_rate) ** 2)
    rate_penalty = outside_band if spiking else jnp.zeros(())
    loss = total_cost(costs, recipe.weights) / recipe.cost_scale + recipe.rate_weight * rate_penalty
    if recipe.sparsity:
        loss += recipe.sparsity * jnp.concatenate(outputs, axis=-1).mean()
    return {
        "loss": loss,
        "cost": costs,
        "rate_penalty": rate_penalty,
        "firing_rates": [each.mean() for each in rates],
    }
