"""Spiking layers for Flax linen models. Input is `[time, batch, ...]`.

Membranes live in the `state` collection. Apply with `{"params": p, "state": {}}` and
`mutable=["state"]` to start at rest, and pass the returned collection back in to carry on.
"""

from collections.abc import Callable, Sequence

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.neurons import Reset, li_step, lif_step
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate

__all__ = ["LI", "LIF"]

PerNeuron = ArrayLike | Sequence[float]


class LIF(linen.Module):
    """Leaky integrate-and-fire neurons, which output their spikes. `tau` is in steps."""

    tau: PerNeuron
    threshold: PerNeuron = 1.0
    reset: Reset = "subtract"
    surrogate: Surrogate = NEURON_SURROGATE

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = _as_sequence(currents)
        tau = _constant("tau", self.tau, currents)
        threshold = _constant("threshold", self.threshold, currents)
        return _run(self, lambda v, x: lif_step(v, x, tau, threshold, self.reset, self.surrogate), currents)


class LI(linen.Module):
    """Leaky integrators, which output their membranes. `tau` is in steps."""

    tau: PerNeuron

    @linen.compact
    def __call__(self, currents: ArrayLike) -> Array:
        currents = _as_sequence(currents)
        tau = _constant("tau", self.tau, currents)

        def step(membrane: Array, current: Array) -> tuple[Array, Array]:
            membrane = li_step(membrane, current, tau)
            return membrane, membrane

        return _run(self, step, currents)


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


def _run(layer: linen.Module, step: Callable[[Array, Array], tuple[Array, Array]], currents: Array) -> Array:
    rest = jnp.zeros(currents.shape[1:], currents.dtype)
    if not layer.is_mutable_collection("state"):
        raise SpikeloopError('Spiking layers keep their membranes in "state": apply with mutable=["state"].')
    membrane = layer.variable("state", "membrane", lambda: rest)
    if membrane.value.shape != rest.shape:
        raise SpikeloopError(
            f"The membranes have the shape {membrane.value.shape}, but one step of input has {rest.shape}. "
            'Pass "state": {} to start at rest.'
        )
    after, outputs = jax.lax.scan(step, membrane.value.astype(currents.dtype), currents)
    # `init` gives membranes at rest: its example input must leave no trace.
    if not layer.is_initializing():
        membrane.value = after
    return outputs
