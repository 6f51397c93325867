"""One step of each neuron, as pure JAX functions. Time constants are in steps."""

from functools import partial

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from spikeloop._util.remat import kept
from spikeloop.controller.neurons.base import Backend
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF, Reset
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate, spike

__all__ = ["li_step", "lif_step"]


def jax_backend(dtype: DTypeLike, surrogate: Surrogate = NEURON_SURROGATE) -> Backend:
    return Backend(
        jnp, partial(jnp.asarray, dtype=dtype), partial(spike, surrogate=surrogate), kept, surrogate
    )


def li_step(membrane: Array, current: Array, tau: ArrayLike) -> Array:
    """Leak, then add the input.

    Args:
        membrane: The membranes before the step.
        current: The input, which is added as it is.
        tau: The time constant in steps, for all neurons or for each.

    Returns:
        The new membranes.
    """
    return LI(tau).stepper(jax_backend(membrane.dtype))({"membrane": membrane}, current)[1]


def lif_step(
    membrane: Array,
    current: Array,
    tau: ArrayLike,
    threshold: ArrayLike = 1.0,
    reset: Reset = "subtract",
    surrogate: Surrogate = NEURON_SURROGATE,
) -> tuple[Array, Array]:
    """Leak, add the input, fire and reset, all in one step.

    Args:
        membrane: The membranes before the step.
        current: The input, which is added as it is.
        tau: The time constant in steps, for all neurons or for each.
        threshold: A membrane at or above this fires.
        reset: Whether a spike takes the threshold off the membrane, or sets it to zero.
        surrogate: The derivative that a spike has in the gradient.

    Returns:
        The new membranes, and the spikes.
    """
    step = LIF(tau, threshold, reset).stepper(jax_backend(membrane.dtype, surrogate))
    after, spikes = step({"membrane": membrane}, current)
    return after["membrane"], spikes
