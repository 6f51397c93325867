"""Steps a batch of loops through one window, and keeps only what the loss and the way back need."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop._util.remat import POLICY
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import Activity, Loop, control_step, deflection
from spikeloop.core.world import World
from spikeloop.training.adjoint import limited
from spikeloop.training.layer_plans import layer_plans


class Rollout(NamedTuple):
    loops: Loop
    """At the end of the window."""
    rates: list[Array]
    """For each hidden layer, each neuron's spikes per step."""
    states: PyTree
    """This and the next two are `[step, world, ...]`."""
    actions: Array
    changes: Array
    """Of the actions, each of which goes from −1 to 1."""


def unroll(
    world: World,
    recipe: Recipe,
    network: Network,
    loops: Loop,
    disturbances: PyTree,
    usual: Array | None,
    probes: Array,
    ran_away: Callable[[PyTree, Array], Array],
) -> Rollout:
    """`usual` and `probes` are for `limited`. A world that `ran_away` is held."""
    surrogates = [plan.surrogate for plan in layer_plans(world, recipe) if plan.surrogate]

    def step(carry: tuple[Loop, list[Array]], disturbance: PyTree, probe: Array) -> tuple[PyTree, PyTree]:
        loop, counts = carry
        if usual is not None:
            loop = limited(recipe, len(world.actions), loop, usual, probe)
        after, activity = control_step(
            world, network, loop, disturbance, detach=recipe.detach, surrogates=surrogates
        )
        if recipe.when_lost == "hold" or recipe.concave:
            lost = recipe.when_lost == "hold" and world.lost(loop.state)
            held = lost | ran_away(loop.state, activity.action)
            after = after._replace(state=optax.tree.where(held, loop.state, after.state))
        kept = after.state, activity.action, after.neurons[-1]["membrane"]
        return (after, jax.tree.map(jnp.add, counts, fired(network, activity))), kept

    # Memory, not arithmetic, limits the way back. So spikes are counted and never stored.
    lean_step = jax.checkpoint(jax.vmap(step), prevent_cse=False, policy=POLICY)
    none = [jnp.zeros_like(each["membrane"]) for each in loops.neurons[:-1]]
    (after, counts), (states, actions, readouts) = jax.lax.scan(
        lambda carry, upset: lean_step(carry, upset, probes), (loops, none), disturbances, recipe.window
    )
    readouts = jnp.concatenate([loops.neurons[-1]["membrane"][None], readouts])
    changes = jnp.diff(at_each(partial(deflection, network))(readouts), axis=0)
    return Rollout(after, [each.mean(axis=0) / recipe.window for each in counts], states, actions, changes)


def fired(network: Network, activity: Activity) -> list[Array]:
    """For each hidden layer, its spikes, or 1 for a rectifier that is active."""
    return [
        each if layer.neurons.spiking else (each != 0).astype(each.dtype)
        for layer, each in zip(network.hidden, activity.outputs, strict=True)
    ]


def at_each(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Over the steps and the worlds."""
    return jax.vmap(jax.vmap(function))
