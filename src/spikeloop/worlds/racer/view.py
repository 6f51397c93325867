"""What the car's camera sees of the road."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import sigmoid

from spikeloop import kept
from spikeloop.worlds.cameras import RESOLUTION
from spikeloop.worlds.racer.road import Road, Track

DASH_PERIOD = 1.5
SINE_TERMS = {4: 6, 8: 10}
"""By the bytes of a float: enough of the series to be exact to rounding."""


def ground_points(resolution: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """How far ahead and to the left each pixel looks. Row 0 is the nearest and column 0 the rightmost."""
    columns, rows = resolution
    ahead = np.repeat(np.geomspace(0.6, 7.0, rows), columns)
    return ahead, ahead * np.tile(np.linspace(-0.9, 0.9, columns), rows)


def brightness(
    road: Road,
    car_x: Array,
    car_y: Array,
    heading: Array,
    resolution: tuple[int, int] = RESOLUTION,
    contrast: Array | float = 1.0,
    narrow: Array | float = 0.0,
) -> Array:
    """For each pixel: a dark road with a dashed middle, between bright verges."""
    cos, sin = jnp.cos(heading), jnp.sin(heading)
    ahead, left = ground_points(resolution)
    x, y = car_x + ahead * cos - left * sin, car_y + ahead * sin + left * cos
    index = kept(_search(road, narrow, *lax.stop_gradient((car_x, car_y, x, y))))
    mileage, squared, half_width = _nearest_points(road, index, x, y)
    distance = jnp.sqrt(squared + 1e-6)
    period = road.length / jnp.maximum(1, jnp.round(road.length / DASH_PERIOD))
    verge = sigmoid((distance - half_width) / 0.12)
    dash = sigmoid((0.08 - distance) / 0.03) * sigmoid(6 * _sine_of_turns(mileage / period))
    return 0.12 + contrast * (0.7 * verge + 0.6 * dash * (1 - verge))


def _search(road: Road, narrow: Array | float, car_x: Array, car_y: Array, x: Array, y: Array) -> Array:
    """The segment that each point sees. Only a traced `narrow` pays for both searches."""
    if not isinstance(road, Track) or not (isinstance(narrow, Array) or narrow):
        return road.nearest_segments(x, y)
    near = road.nearest_segments_in_view(car_x, car_y, x, y)
    return jnp.where(narrow > 0, near, road.nearest_segments(x, y)) if isinstance(narrow, Array) else near


def _nearest_points(road: Road, index: Array, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """The mileage of each segment's nearest point, its squared distance, and the road's half width there."""

    def look_up(half: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        index, x, y = half
        segments = road.segments(index)
        along, _, squared = segments.project(x, y)
        return segments.mileage + along, squared, road.half_width_at(index, *segments.offset(x, y))

    # A loop keeps XLA from fusing the look-up into the shading, which could then not be vectorised.
    halves = jax.tree.map(lambda each: jnp.pad(each, (0, x.size % 2)).reshape(2, -1), (index, x, y))
    return jax.tree.map(lambda each: each.ravel()[: x.size], lax.map(look_up, halves))


def _sine_of_turns(turns: Array) -> Array:
    """sin(2π·turns). XLA's own sine is not vectorised, and took over a third of a step."""
    nearest = jnp.round(turns - 0.25) + 0.25
    angle = 2 * math.pi * (0.25 - jnp.abs(turns - nearest))
    total = jnp.zeros_like(angle)
    for term in reversed(range(SINE_TERMS[angle.dtype.itemsize])):
        total = total * angle**2 + (-1) ** term / math.factorial(2 * term + 1)
    return total * angle
