"""The small non-spiking networks that serve training, and the running moments that scale their inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.streams import Stream

Layers = list[Array]
"""Each matrix has the bias as its last row."""


def untrained_layers(sizes: Sequence[int]) -> Layers:
    """`sizes` goes from the inputs to the outputs, which start at 0."""
    random, gains = np.random.default_rng(Stream.WEIGHTS), [1, *[1.4] * (len(sizes) - 3), 0]
    return [
        jnp.asarray(np.pad(gain * random.normal(size=shape) / math.sqrt(shape[0]), ((0, 1), (0, 0))), float)
        for gain, shape in zip(gains, pairwise(sizes), strict=True)
    ]


def forward(layers: Layers, inputs: Array, bounded: bool = False) -> Array:
    """If `bounded`, each hidden layer is normalised, so that no input can lead to a huge output."""
    signal = inputs.reshape(-1, inputs.shape[-1])
    for layer in layers[:-1]:
        signal = signal @ layer[:-1] + layer[-1:]
        if bounded:
            signal *= jax.lax.rsqrt((signal**2).mean(axis=1, keepdims=True) + 0.01)
        signal = jax.nn.silu(signal)
    return (signal @ layers[-1][:-1] + layers[-1][-1:]).reshape(*inputs.shape[:-1], -1)


class Moments(NamedTuple):
    """The running mean and variance of each of some values."""

    mean: Array
    variance: Array

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(jnp.zeros(count), jnp.zeros(count))

    def following(self, samples: Array, valid: Array, rate: ArrayLike) -> Self:
        """Moved by the share `rate` towards those of the valid samples, whose values are on the last axis."""
        rows, valid = samples.reshape(valid.size, -1), valid.reshape(-1, 1)
        mean = self.mean + rate * masked_mean(rows - self.mean[None], valid, axis=0)
        square = masked_mean((rows - mean[None]) ** 2, valid, axis=0)
        return type(self)(mean, self.variance + rate * (square - self.variance))

    @property
    def varies(self) -> Array:
        """A constant's deviation is only its rounding, which must not be blown up."""
        return jnp.sqrt(self.variance) > 1e-6 * jnp.abs(self.mean) + 1e-15

    @property
    def deviation(self) -> Array:
        """0 for a constant."""
        return jnp.where(self.varies, jnp.sqrt(self.variance), 0)

    def standardised(self, values: Array) -> Array:
        factor = jnp.where(self.varies, jax.lax.rsqrt(self.variance), 0)
        return (values - jnp.broadcast_to(self.mean, values.shape)) * jnp.broadcast_to(factor, values.shape)


def masked_mean(values: Array, valid: Array, axis: int | None = None) -> Array:
    """What is not valid may be NaN. With nothing valid the mean is 0."""
    valid = jnp.broadcast_to(valid, values.shape)
    return jnp.where(valid, values, 0).sum(axis) / jnp.maximum(valid.sum(axis, dtype=values.dtype), 1)
