"""Rotations as quaternions (x, y, z, w)."""

import jax.numpy as jnp
from jax import Array


def normalised(quaternion: Array) -> Array:
    return quaternion / jnp.linalg.norm(quaternion)


def from_rotation_vector(vector: Array) -> Array:
    angle = jnp.sqrt(jnp.sum(vector**2) + 1e-20)
    return jnp.append(vector * jnp.sin(angle / 2) / angle, jnp.cos(angle / 2))


def turned(attitude: Array, small_turn: Array) -> Array:
    """The attitude after a small turn about the body's axes."""
    (x, y, z, w), (p, q, r) = attitude, small_turn / 2
    change = [w * p + y * r - z * q, w * q + z * p - x * r, w * r + x * q - y * p, -x * p - y * q - z * r]
    return normalised(attitude + jnp.array(change))


def as_matrix(attitude: Array) -> Array:
    """Its columns are the body's axes in the world's frame."""
    x, y, z, w = attitude
    return jnp.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )
