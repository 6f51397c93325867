"""A closed centre line, and random ones."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

HALF_WIDTH = 0.8
POINTS = 128
DEEPEST_DENT = 0.65


class Segment(NamedTuple):
    """A straight piece of the centre line."""

    x: Array
    y: Array
    forward_x: Array
    forward_y: Array
    length: Array
    mileage: Array
    """Distance along the line at which the piece starts."""

    def project(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """For a point: how far along the piece it is nearest, its offset leftward, its squared distance."""
        dx, dy = x - self.x, y - self.y
        ahead = dx * self.forward_x + dy * self.forward_y
        left = dy * self.forward_x - dx * self.forward_y
        along = jnp.clip(ahead, 0, self.length)
        return along, left, (ahead - along) ** 2 + left**2


class Track(NamedTuple):
    table: Array
    """A row for each segment, with the fields of `Segment` as columns, so that one look-up gets them all."""
    heading: Array
    curvature: Array
    """Of each segment, positive where the road turns left."""
    length: Array
    half_width: Array

    def segments(self, index: Array | slice = slice(None)) -> Segment:
        return Segment(*jnp.moveaxis(self.table[index], -1, 0))

    def gap(self, start: Array, end: Array) -> Array:
        """The shorter way round from one mileage to another, negative if that is backwards."""
        return wrap(end - start, self.length)


def wrap(value: Array, period: ArrayLike) -> Array:
    return value - period * jnp.round(value / period)


def make_track(points: ArrayLike, half_width: float = HALF_WIDTH) -> Track:
    """The track through `[n, 2]` distinct points, closed from the last back to the first."""
    corners = jnp.asarray(points, float)
    dx, dy = (jnp.roll(corners, -1, axis=0) - corners).T
    length, heading = jnp.hypot(dx, dy), jnp.arctan2(dy, dx)
    turn = wrap(heading - jnp.roll(heading, 1), 2 * math.pi)
    segments = Segment(
        corners[:, 0], corners[:, 1], dx / length, dy / length, length, length.cumsum() - length
    )
    return Track(
        table=jnp.stack(segments, axis=1),
        heading=heading,
        curvature=(turn + jnp.roll(turn, -1)) / (2 * length),
        length=length.sum(),
        half_width=jnp.asarray(half_width, float),
    )


def random_track(key: Array, bend: ArrayLike) -> Track:
    """A wobbly loop, driven either way round. `bend` is 0 for an ellipse."""
    draws = jax.random.uniform(key, (11,))
    strength, phase, (size, stretch, direction) = draws[:4], 2 * math.pi * draws[4:8], draws[8:]
    angle, harmonics = np.linspace(0, 2 * math.pi, POINTS, endpoint=False), np.arange(2.0, 6.0)
    # cos(kφ + phase), expanded so that only eight cosines and sines are taken for each track.
    amplitude, waves = strength * bend / harmonics**1.5, np.outer(harmonics, angle)
    wobble = (amplitude * jnp.cos(phase)) @ np.cos(waves) - (amplitude * jnp.sin(phase)) @ np.sin(waves)
    wobble *= DEEPEST_DENT / jnp.maximum(DEEPEST_DENT, -wobble.min())
    radius, stretch = (6 + 4 * size) * (1 + wobble), 0.7 + 0.6 * stretch
    side = jnp.where(direction < 0.5, 1.0, -1.0)
    return make_track(
        jnp.stack([radius * stretch * np.cos(angle), side * radius / stretch * np.sin(angle)], 1)
    )
