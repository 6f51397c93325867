"""The closed loop in JAX: read the world, step the network, act."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.controller.guard import Ranges
from spikeloop.controller.layer import Layer
from spikeloop.controller.network import Network
from spikeloop.controller.neurons import NEURON_MODELS, neuron_model
from spikeloop.controller.neurons.base import State, Values
from spikeloop.core.exploration import policy_output
from spikeloop.core.world import World
from spikeloop.neurons import jax_backend
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate

for _kind in NEURON_MODELS:
    jax.tree_util.register_dataclass(neuron_model(_kind))
jax.tree_util.register_dataclass(Layer)
jax.tree_util.register_dataclass(Ranges)
jax.tree_util.register_dataclass(
    Network, ["hidden", "readout", "ranges"], ["readings", "actions", "feedback"]
)


class Loop(NamedTuple):
    """All that one closed loop carries from step to step."""

    state: PyTree
    """The world's."""
    neurons: tuple[State, ...]
    """The state of each layer, the readout last."""
    working: tuple[Values, ...] | None = None
    """For each hidden layer, 0 for a silenced neuron, else 1. None if all work."""
    exploration: Array | None = None
    """A random linear policy that training adds to the readout."""


class Activity(NamedTuple):
    """What the network did in one step."""

    readings: Array
    outputs: tuple[Array, ...]
    """Of each hidden layer: its spikes, unless it is non-spiking."""
    action: Array

    def spike_count(self, network: Network) -> Array:
        pairs = zip(network.hidden, self.outputs, strict=True)
        return sum((output.sum() for layer, output in pairs if layer.neurons.spiking), jnp.zeros(()))


def at_rest(network: Network, state: PyTree) -> Loop:
    """A loop that starts in `state`, with its neurons at rest."""
    return Loop(state, tuple(layer.rest(jax_backend(float)) for layer in network.layers))


def network_step(
    network: Network,
    neurons: tuple[State, ...],
    readings: Array,
    working: tuple[Array, ...] | None = None,
    surrogates: Sequence[Surrogate] = (),
) -> tuple[tuple[State, ...], Activity]:
    """One step, from input to output. Only a gradient needs `surrogates`, which has one for each layer."""
    inputs = network.limited(readings, jnp) / network.typical_sizes
    if network.feedback:
        inputs = jnp.concatenate([inputs, deflection(network, neurons[-1]["membrane"])])
    backends = [jax_backend(float, each) for each in surrogates or [NEURON_SURROGATE] * len(neurons)]
    after, (*outputs, membranes) = network.stepper(backends)(neurons, inputs, working)
    return tuple(after), Activity(readings, tuple(outputs), act(network, membranes))


def act(network: Network, membranes: Array) -> Array:
    """The actions for these readout membranes."""
    return squash(network.action_map, network.output(membranes))


def drive(network: Network, membranes: Array) -> Array:
    """For each action, the number whose tanh is its deflection."""
    _, _, gain, offset = network.action_map
    return (gain * network.output(membranes) + offset) / 2


def deflection(network: Network, membranes: Array) -> Array:
    """The actions, each from −1 at its low limit to 1 at its high one."""
    return jnp.tanh(drive(network, membranes))


def squash(action_map: np.ndarray, output: Array) -> Array:
    low, high, gain, offset = (row.reshape(*[1] * (output.ndim - 1), -1) for row in action_map)
    return low + (high - low) * jax.nn.sigmoid(gain * output + offset)


def control_step(
    world: World,
    network: Network,
    loop: Loop,
    disturbance: PyTree,
    *,
    noise: Array | None = None,
    detach: Collection[str] = (),
    surrogates: Sequence[Surrogate] = (),
) -> tuple[Loop, Activity]:
    """One step of one world. `noise` is added to each action's drive.

    No gradient passes through the readings named in `detach`.
    """
    readings = read(world, loop.state, detach)
    neurons, activity = network_step(network, loop.neurons, readings, loop.working, surrogates)
    added = [] if loop.exploration is None else [policy_output(loop.exploration, readings)]
    added += [] if noise is None else [noise * 2 / network.action_map[2]]
    if added:
        output = sum(added, network.output(neurons[-1]["membrane"]))
        activity = activity._replace(action=squash(network.action_map, output))
    state = world.step(loop.state, activity.action, disturbance)
    return loop._replace(state=state, neurons=neurons), activity


def read(world: World, state: PyTree, detach: Collection[str] = ()) -> Array:
    """The vector of readings."""
    return world.flatten(
        {
            name: jax.lax.stop_gradient(value) if name in detach else value
            for name, value in world.observe(state).items()
        }
    )
