"""The straight pieces of a closed centre line."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

REACH = 3.0
"""How far along the line from its last place the car is looked for, in metres."""


class Segment(NamedTuple):
    x: Array
    y: Array
    forward_x: Array
    forward_y: Array
    length: Array
    mileage: Array
    """Distance along the line at which the piece starts."""

    def offset(self, x: Any, y: Any) -> tuple[Array, Array]:
        """How far a point is ahead of the piece's start, and to its left."""
        dx, dy = x - self.x, y - self.y
        return dx * self.forward_x + dy * self.forward_y, dy * self.forward_x - dx * self.forward_y

    def project(self, x: Any, y: Any) -> tuple[Array, Array, Array]:
        """For a point: how far along the piece it is nearest, its offset leftward, its squared distance."""
        ahead, left = self.offset(x, y)
        along = ahead.clip(0, self.length)
        return along, left, (ahead - along) ** 2 + left**2

    def nearest_within_reach(self, line_length: Array, mileage: Array, x: Array, y: Array) -> Array:
        """Which of these pieces is nearest to one point, of those within reach of `mileage`."""
        apart = jnp.abs(wrap(self.mileage + self.length / 2 - mileage, line_length)) - self.length / 2
        return jnp.argmin(jnp.where(apart <= REACH, self.project(x, y)[2], jnp.inf))


def wrap(value: Array, period: ArrayLike) -> Array:
    return value - period * (value / period).round()


def segments_through(corners: Any) -> tuple[Segment, Array, Array, Array]:
    """The loop's pieces, and of each its heading, the turn at its start and its curvature.

    In NumPy or in JAX, as the `[n, 2]` corners are. A turn to the left is positive.
    """
    xp = corners.__array_namespace__()
    dx, dy = (xp.roll(corners, -1, axis=0) - corners).T
    length, heading = xp.sqrt(dx**2 + dy**2), xp.arctan2(dy, dx)
    turn = wrap(heading - xp.roll(heading, 1), 2 * math.pi)
    pieces = Segment(corners[:, 0], corners[:, 1], dx / length, dy / length, length, length.cumsum() - length)
    return pieces, heading, turn, (turn + xp.roll(turn, -1)) / (2 * length)
