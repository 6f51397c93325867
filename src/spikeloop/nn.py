"""Spiking layers for Flax linen models. Input is `[time, batch, ...]`.

Membranes live in the `state` collection. Apply with `{"params": p, "state": {}}` and
`mutable=["state"]` to start at rest, and pass the returned collection back in to carry on.
"""

from collections.abc import Sequence

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons import cuba, li, lif
from spikeloop.controller.neurons.base import Neurons
from spikeloop.neurons import jax_backend
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate

__all__ = ["LI", "LIF", "CubaLIF"]

PerNeuron = ArrayLike | Sequence[float]


class LIF(linen.Module):
    """Leaky integrate-and-fire neurons, which output their spikes.

    Attributes:
        tau: The time constant in steps, for all neurons or for each.
        threshold: A membrane at or above this fires.
        reset: Whether a spike takes the threshold off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.
    """

    tau: PerNeuron
    threshold: PerNeuron = 1.0
    reset: lif.Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = _as_sequence(currents)
        tau = _constant("tau", self.tau, currents)
        threshold = _constant("threshold", self.threshold, currents)
        return _run(self, lif.LIF(tau, threshold, self.reset), currents, self.surrogate)


class CubaLIF(linen.Module):
    """Current-based LIF neurons, whose input first passes through a synapse. They output their spikes.

    Attributes:
        tau: The membrane's time constant in steps, for all neurons or for each.
        synapse_tau: The same for the synaptic current. A steady input passes unchanged.
        threshold: A membrane at or above this fires.
        reset: Whether a spike takes the threshold off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.
    """

    tau: PerNeuron
    synapse_tau: PerNeuron
    threshold: PerNeuron = 1.0
    reset: lif.Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = _as_sequence(currents)
        tau = _constant("tau", self.tau, currents)
        synapse_tau = _constant("synapse_tau", self.synapse_tau, currents)
        threshold = _constant("threshold", self.threshold, currents)
        return _run(self, cuba.CubaLIF(tau, threshold, self.reset, synapse_tau), currents, self.surrogate)


class LI(linen.Module):
    """Leaky integrators, which output their membranes.

    Attributes:
        tau: The time constant in steps, for all neurons or for each.
    """

    tau: PerNeuron

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = _as_sequence(currents)
        return _run(self, li.LI(_constant("tau", self.tau, currents)), currents)


def _as_sequence(currents: ArrayLike) -> Array:
    sequence = jnp.asarray(currents, jnp.result_type(currents, float))
    if sequence.ndim < 2:
        raise SpikeloopError(f"Spiking layers take [time, batch, ...], not the shape {sequence.shape}.")
    return sequence


def _constant(name: str, value: PerNeuron, currents: Array) -> Array:
    """A shared or per-neuron constant, spread over one step of `currents`."""
    # A traced value, such as a learned tau, has nothing to check yet.
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    if not traced and not np.all(np.asarray(value) > 0):
        raise SpikeloopError(f"{name} must be positive, not {value}.")
    constant = jnp.asarray(value, currents.dtype)
    try:
        return jnp.broadcast_to(constant, currents.shape[1:])
    except ValueError:
        raise SpikeloopError(
            f"{name} has the shape {constant.shape}, which does not fit input of shape {currents.shape}. "
            "Give one value, or one for each neuron."
        ) from None


def _run(
    layer: linen.Module, neurons: Neurons, currents: Array, surrogate: Surrogate = NEURON_SURROGATE
) -> Array:
    if not layer.is_mutable_collection("state"):
        raise SpikeloopError('Spiking layers keep their membranes in "state": apply with mutable=["state"].')
    backend, shape = jax_backend(currents.dtype, surrogate), currents.shape[1:]
    rest = neurons.rest(backend, jnp.zeros(shape, currents.dtype))
    variables = {name: layer.variable("state", name, rest.__getitem__, name) for name in rest}
    if (held := variables["membrane"].value.shape) != shape:
        raise SpikeloopError(
            f"The membranes have the shape {held}, but one step of input has {shape}. "
            'Pass "state": {} to start at rest.'
        )
    state = {name: variable.value.astype(currents.dtype) for name, variable in variables.items()}
    after, outputs = jax.lax.scan(neurons.stepper(backend), state, currents)
    # `init` gives membranes at rest: its example input must leave no trace.
    if not layer.is_initializing():
        for name, variable in variables.items():
            variable.value = after[name]
    return outputs
