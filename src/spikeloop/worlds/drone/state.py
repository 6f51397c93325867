"""What changes during a flight."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

HALF_HEIGHT = 1.5
MAX_THRUST = 12.0


class DroneState(NamedTuple):
    position: Array
    velocity: Array
    angle: Array
    spin: Array
    target: Array
    box: Array
    """Half the width and half the height."""

    def distance(self) -> Array:
        """To the target. The tiny floor keeps the gradient finite exactly on it."""
        return jnp.sqrt(jnp.sum((self.target - self.position) ** 2) + 1e-20)


class Upset(NamedTuple):
    """What chance adds to one step."""

    push: Array
    twist: Array
    target_jumps: Array
    new_target: Array
    """As a share of the box."""
