"""Layers that turn values of about unit size into spikes. Each value gets a few neurons, side by side."""

import math
from collections.abc import Sequence
from numbers import Integral

import flax.linen as linen
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons import encoders
from spikeloop.controller.neurons.base import Neurons
from spikeloop.nn.base import as_sequence, constant, run
from spikeloop.surrogate import NEURON_SURROGATE


class Encoder(linen.Module):
    @linen.nowrap
    def code(self) -> tuple[encoders.Code, Neurons]:
        """How a value drives its neurons, and their model."""
        raise NotImplementedError

    @linen.compact
    def __call__(self, values: ArrayLike) -> Array:
        values, (code, neurons) = as_sequence(values), self.code()
        gains, offsets = (jnp.array(each, values.dtype, ndmin=values.ndim + 1) for each in code)
        currents = (values[..., None] * gains + offsets).reshape(*values.shape[:-1], -1)
        return run(self, neurons, currents, NEURON_SURROGATE)


class Population(Encoder):
    """A population code. Each neuron fires at a rate that is a Gaussian of the value.

    Attributes:
        size: The neurons for each value.
        span: They are tuned evenly from −span to span.
    """

    size: int = encoders.POPULATION
    span: float = encoders.SPAN

    @linen.nowrap
    def code(self) -> tuple[encoders.Code, Neurons]:
        if not (isinstance(self.size, Integral) and self.size >= 2 and 0 < self.span < math.inf):
            raise SpikeloopError("A population needs at least 2 neurons, and a positive span.")
        return encoders.population_code(self.size, self.span), encoders.Tuned()


class Delta(Encoder):
    """Delta modulation. An ON or an OFF neuron fires when the value is a threshold away from a level.

    Attributes:
        threshold: One or several. Each has its own level, which a spike moves by that much.
        tau: The time constant with which a level sinks to 0, in steps, so that a steady value is still
            sent. With `math.inf`, only changes are.
    """

    threshold: float | Sequence[float] = encoders.THRESHOLDS
    tau: float = encoders.LEVEL_TAU

    @linen.nowrap
    def code(self) -> tuple[encoders.Code, Neurons]:
        thresholds = np.ravel(self.threshold)
        code = encoders.delta_code(constant("threshold", thresholds, thresholds.shape))
        return code, encoders.Delta(constant("tau", self.tau, ()))
