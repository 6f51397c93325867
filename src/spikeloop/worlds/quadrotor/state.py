"""What changes during a flight."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class QuadrotorState(NamedTuple):
    position: Array
    """From the target, in the world's frame, whose z is up."""
    velocity: Array
    attitude: Array
    """The unit quaternion (x, y, z, w) that turns the body's frame into the world's."""
    rates: Array
    """In the body's frame."""
    rotors: Array
    """Their speeds."""

    def distance(self) -> Array:
        """To the target. The tiny floor keeps the gradient finite exactly on it."""
        return jnp.sqrt(jnp.sum(self.position**2) + 1e-20)
