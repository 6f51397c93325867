"""The closed loop in JAX: read the world, step the network, act."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.remat import kept
from spikeloop.controller.network import Layer, Network, RectifierLayer, SpikingLayer
from spikeloop.core.world import World
from spikeloop.neurons import li_step, lif_step

jax.tree_util.register_dataclass(Layer, ["weight", "bias", "tau", "initial"], [])
jax.tree_util.register_dataclass(RectifierLayer, ["weight", "bias", "tau", "initial"], [])
jax.tree_util.register_dataclass(SpikingLayer, ["weight", "bias", "tau", "initial", "threshold"], ["reset"])
jax.tree_util.register_dataclass(Network, ["hidden", "readout"], ["readings", "actions"])


class Loop(NamedTuple):
    """All that one closed loop carries from step to step."""

    state: Any
    membranes: tuple[Array, ...]
    working: Any = None
    """For each hidden layer, 0 for a silenced neuron, else 1. None if all work."""


class Activity(NamedTuple):
    """What the network did in one step."""

    readings: Array
    outputs: tuple[Array, ...]
    """Of each hidden layer: its spikes, unless it is non-spiking."""
    action: Array

    def spike_count(self, network: Network) -> Array:
        return network.spiking * sum((layer.sum() for layer in self.outputs), jnp.zeros(()))


def at_rest(network: Network, state: Any) -> Loop:
    """A loop that starts in `state` with its initial membranes."""
    membranes = (
        jnp.full_like(each.bias, 0 if each.initial is None else each.initial) for each in network.layers
    )
    return Loop(state, tuple(membranes))


def network_step(
    network: Network, membranes: tuple[Array, ...], readings: Array, working: tuple[Array, ...] | None = None
) -> tuple[tuple[Array, ...], Activity]:
    """One step, input to output."""
    signal = readings / network.typical_sizes
    after, outputs = [], []
    for index, layer in enumerate(network.hidden):
        current = signal @ layer.weight + layer.bias
        if isinstance(layer, SpikingLayer):
            membrane, signal = _spiking_step(layer, membranes[index], current)
        else:
            membrane = kept(li_step(membranes[index], current, layer.tau))
            signal = jax.nn.relu(membrane)
        if working is not None:
            signal = signal * working[index]
        after.append(membrane)
        outputs.append(signal)
    readout = network.readout
    output = kept(li_step(membranes[-1], signal @ readout.weight + readout.bias, readout.tau))
    return (*after, output), Activity(readings, tuple(outputs), act(network, output))


def _spiking_step(layer: SpikingLayer, membrane: Array, current: Array) -> tuple[Array, Array]:
    if layer.reset == "zero" or layer.reset == "subtract":
        return lif_step(membrane, current, layer.tau, layer.threshold, layer.reset)
    # A network with a late reset is never trained, so its spikes need no surrogate gradient.
    level = jnp.asarray(layer.threshold, membrane.dtype)
    crossed = membrane >= level
    charged = li_step(membrane, current, layer.tau) - jnp.where(crossed, level, 0)
    return charged, (crossed if layer.reset == "fire-late" else charged >= level).astype(charged.dtype)


def act(network: Network, output: Array) -> Array:
    """The actions for these readout membranes."""
    return squash(network.action_map, output)


def squash(action_map: np.ndarray, output: Array) -> Array:
    low, high, gain, offset = action_map
    return low + (high - low) * jax.nn.sigmoid(gain * output + offset)


def control_step(
    world: World,
    network: Network,
    loop: Loop,
    disturbance: Any,
    *,
    detach: Collection[str] = (),
) -> tuple[Loop, Activity]:
    """One step of one world. No gradient passes through the readings named in `detach`."""
    observed = {
        name: jax.lax.stop_gradient(value) if name in detach else value
        for name, value in world.observe(loop.state).items()
    }
    membranes, activity = network_step(network, loop.membranes, world.flatten(observed), loop.working)
    return Loop(world.step(loop.state, activity.action, disturbance), membranes, loop.working), activity
