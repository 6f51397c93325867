"""A learned value: what the steps after a window will cost. It serves training only, and is not saved.

Its slope at the end of a window tells the gradient of goals that lie further off, or give no slope at all.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.perceptron import Layers, forward, untrained_layers
from spikeloop.training.soap import scale_by_soap

HIDDEN = (64, 64)
OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), scale_by_soap(0.9, 0.99), optax.scale(-0.003))
FITS = 2
"""The optimiser's steps for each window."""
TRACE = 0.9
"""The λ of TD(λ), for each span or step."""
MEMORY = 50
"""The windows over which the mean and variance of the features are taken."""
LARGEST_LEAF = 256
"""A larger array in a state is a map or a picture, which the readings stand for."""
LARGEST_FEATURE = 1e15
"""A larger value is a placeholder, as inf and NaN are, and its variance would overflow."""


def features_of(state: PyTree, readings: Array) -> Array:
    """The critic sees the whole state, even what no sensor measures. A placeholder counts as 0."""
    leaves = [leaf for leaf in map(jnp.asarray, jax.tree.leaves(state)) if leaf.size <= LARGEST_LEAF]
    numbers = [leaf for leaf in leaves if not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)]
    features = jnp.concatenate([readings, *(jnp.ravel(leaf).real.astype(float) for leaf in numbers)])
    return jnp.where(jnp.abs(features) < LARGEST_FEATURE, features, 0)


class Critic(NamedTuple):
    layers: Layers
    optimiser: optax.OptState
    mean: Array
    variance: Array
    windows: Array
    """How many it has seen."""

    @classmethod
    def untrained(cls, features: int) -> Self:
        """Its last layer is zero, so it has no slope until it has learned one."""
        layers = untrained_layers((features, *HIDDEN, 1))
        return cls(layers, OPTIMISER.init(layers), jnp.zeros(features), jnp.ones(features), jnp.zeros(()))

    def value(self, features: Array) -> Array:
        """The discounted mean of the cost of a step, from these states on."""
        return _forward(self.layers, self._standardised(features))

    def fitted(self, features: Array, costs: Array, discounts: Array, mesh: DeviceMesh) -> Self:
        """`costs` is `[span, world]`. `features` is of each span's start, and of the window's end."""
        weight = jnp.maximum(1 / MEMORY, 1 / (self.windows + 1))
        mean = self.mean + weight * (mesh.mean(features.mean(axis=(0, 1))) - self.mean)
        square = mesh.mean(((features - mean[None, None]) ** 2).mean(axis=(0, 1)))
        critic = self._replace(
            mean=mean, variance=self.variance + weight * (square - self.variance), windows=self.windows + 1
        )
        inputs = critic._standardised(features)
        shares, values = (1 - discounts)[:, None] * costs, _forward(critic.layers, inputs)[1:]
        targets = lambda_returns(shares, values, discounts, jnp.full_like(discounts, TRACE))

        def error(layers: Layers) -> Array:
            return jnp.mean((_forward(layers, inputs[:-1]) - targets) ** 2)

        def fit(_: int, critic: Self) -> Self:
            change, optimiser = OPTIMISER.update(mesh.mean(jax.grad(error)(critic.layers)), critic.optimiser)
            return critic._replace(layers=optax.apply_updates(critic.layers, change), optimiser=optimiser)

        return jax.lax.fori_loop(0, FITS, fit, critic)

    def _standardised(self, features: Array) -> Array:
        # A constant's deviation is only its rounding, which must not be blown up.
        deviation = jnp.sqrt(self.variance) + 1e-5 * jnp.abs(self.mean) + 1e-12
        mean, deviation = (jnp.broadcast_to(each, features.shape) for each in (self.mean, deviation))
        return jnp.arcsinh(3 * (features - mean) / deviation) / 2


def _forward(layers: Layers, inputs: Array) -> Array:
    return forward(layers, inputs)[..., 0]


def lambda_returns(costs: Array, values_after: Array, discounts: Array, traces: Array) -> Array:
    """Each has a row for every step."""

    def earlier(later: Array, step: tuple[Array, Array, Array, Array]) -> tuple[Array, Array]:
        cost, value, discount, trace = step
        here = cost + discount * ((1 - trace) * value + trace * later)
        return here, here

    return jax.lax.scan(earlier, values_after[-1], (costs, values_after, discounts, traces), reverse=True)[1]
