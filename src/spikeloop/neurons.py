"""One step of each neuron, as pure functions. Time constants are in steps."""

from typing import Literal, get_args

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import require_known
from spikeloop._util.remat import kept
from spikeloop.surrogate import NEURON_SURROGATE, Surrogate, spike

Reset = Literal["subtract", "zero"]


def li_step(membrane: Array, current: Array, tau: ArrayLike) -> Array:
    """Leak, then add the input. Returns the new membrane."""
    decay = jnp.exp(-1 / jnp.asarray(tau, membrane.dtype))
    return decay * membrane + current


def lif_step(
    membrane: Array,
    current: Array,
    tau: ArrayLike,
    threshold: ArrayLike = 1.0,
    reset: Reset = "subtract",
    surrogate: Surrogate = NEURON_SURROGATE,
) -> tuple[Array, Array]:
    """Leak, add the input, fire and reset, all in one step. Returns the new membrane and the spikes."""
    require_known([reset], get_args(Reset), "reset")
    level = jnp.asarray(threshold, membrane.dtype)
    charged = kept(li_step(membrane, current, tau))
    spikes = spike(charged - level, surrogate)
    return (charged * (1 - spikes) if reset == "zero" else charged - spikes * level), spikes
