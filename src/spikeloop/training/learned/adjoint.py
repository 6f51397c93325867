"""What happens to each world's gradient on its way back through a replay."""

import jax
import jax.numpy as jnp
from jax import Array

from spikeloop._util.types import PyTree


@jax.custom_vjp
def limited(deviations: Array, limit: Array, fading: float, values: Array, probe: Array) -> Array:
    """`values` as they are. Their gradient fades and is clipped, and its size becomes that of `probe`.

    The size is what a change of the values by their `deviations` would cost.
    """
    return values


def _limit_gradient(kept: tuple[Array, Array, float], gradient: Array) -> tuple[PyTree, ...]:
    deviations, limit, fading = kept
    gradient = fading * _finite(gradient)
    size = jnp.linalg.norm(gradient * deviations)
    return None, None, None, gradient * jnp.where(size > limit, limit / size, 1), jnp.minimum(size, limit)


limited.defvjp(lambda *given: (given[3], given[:3]), _limit_gradient)


@jax.custom_vjp
def with_finite_slopes(tree: PyTree) -> PyTree:
    """`tree` as it is. Where its gradient is not finite, that becomes 0."""
    return tree


def _finite(gradient: Array) -> Array:
    floating = jnp.issubdtype(gradient.dtype, jnp.floating)
    return jnp.where(jnp.isfinite(gradient), gradient, 0) if floating else gradient


with_finite_slopes.defvjp(lambda tree: (tree, None), lambda _, gradient: (jax.tree.map(_finite, gradient),))
