"""The spike, and the smooth derivatives that stand in for its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError

__all__ = ["ATan", "FastSigmoid", "Gaussian", "Rectangle", "Sigmoid", "Surrogate", "Triangle", "spike"]

Surrogate = Callable[[Array], Array]
"""Any function from the distance above threshold to the derivative that a spike has there."""


@dataclass(frozen=True)
class _Bump(ABC):
    """A derivative of unit area that narrows as `alpha` grows.

    Attributes:
        alpha: The steepness.
    """

    alpha: float = 2.0

    def __post_init__(self) -> None:
        if not 0 < self.alpha < math.inf:
            raise SpikeloopError(f"A surrogate's alpha must be positive and finite, not {self.alpha}.")

    def __call__(self, x: Array) -> Array:
        return self.alpha * self._shape(self.alpha * x)

    @abstractmethod
    def _shape(self, z: Array) -> Array: ...


class ATan(_Bump):
    """(α/2) / (1 + (π α x / 2)²)"""

    def _shape(self, z: Array) -> Array:
        return 0.5 / (1 + (math.pi / 2 * z) ** 2)


class Sigmoid(_Bump):
    """α σ(α x) σ(−α x)"""

    def _shape(self, z: Array) -> Array:
        return jax.nn.sigmoid(z) * jax.nn.sigmoid(-z)


class FastSigmoid(_Bump):
    """(α/2) / (1 + α |x|)², the shape that SuperSpike uses."""

    def _shape(self, z: Array) -> Array:
        return 0.5 / (1 + jnp.abs(z)) ** 2


class Gaussian(_Bump):
    """The normal density with standard deviation 1/α."""

    def _shape(self, z: Array) -> Array:
        return jnp.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)


class Triangle(_Bump):
    """α max(0, 1 − α |x|)"""

    def _shape(self, z: Array) -> Array:
        return jnp.maximum(0, 1 - jnp.abs(z))


class Rectangle(_Bump):
    """α/2 where α |x| < 1, else 0."""

    def _shape(self, z: Array) -> Array:
        return 0.5 * (jnp.abs(z) < 1).astype(z.dtype)


NEURON_SURROGATE = ATan(alpha=2.0)
SURROGATES: dict[str, _Bump] = {
    "atan": NEURON_SURROGATE,
    "sigmoid": Sigmoid(alpha=4.0),
    "fast-sigmoid": FastSigmoid(alpha=2.0),
    "gaussian": Gaussian(alpha=2.5),
    "triangle": Triangle(alpha=1.0),
    "rectangle": Rectangle(alpha=2.0),
}
"""The choices of a recipe's `surrogate`. Each has a slope of about 1 at the threshold."""


def spike(x: ArrayLike, surrogate: Surrogate = NEURON_SURROGATE) -> Array:
    """1 where `x` ≥ 0 and 0 elsewhere, with `surrogate(x)` as its derivative.

    Args:
        x: The distance above a threshold.
        surrogate: One of `spikeloop.surrogate`, or any function of `x`.
    """
    return _spike(jnp.asarray(x, jnp.result_type(x, float)), surrogate)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _spike(x: Array, surrogate: Surrogate) -> Array:
    return (x >= 0).astype(x.dtype)


@_spike.defjvp
def _spike_jvp(surrogate: Surrogate, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (change,) = primals, tangents
    return _spike(x, surrogate), jnp.asarray(surrogate(x), x.dtype) * change
