"""What the car's camera sees of the road."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid

from spikeloop.worlds.racer.search import nearest_points
from spikeloop.worlds.racer.track import Track

ROWS, COLUMNS = 12, 24
PIXELS = ROWS * COLUMNS
DASH_PERIOD = 1.5
LAYOUT = f"{ROWS} rows of {COLUMNS}, from the nearest row to the farthest, each from right to left."


def ground_points() -> tuple[np.ndarray, np.ndarray]:
    """How far ahead and to the left each pixel looks. Row 0 is the nearest and column 0 the rightmost."""
    ahead = np.repeat(np.geomspace(0.6, 7.0, ROWS), COLUMNS)
    return ahead, ahead * np.tile(np.linspace(-0.9, 0.9, COLUMNS), ROWS)


def brightness(track: Track, car_x: Array, car_y: Array, heading: Array) -> Array:
    """For each pixel: a dark road with a dashed middle, between bright verges."""
    cos, sin = jnp.cos(heading), jnp.sin(heading)
    ahead, left = ground_points()
    x, y = car_x + ahead * cos - left * sin, car_y + ahead * sin + left * cos
    mileage, squared = nearest_points(track, x, y)
    distance = jnp.sqrt(squared + 1e-6)
    period = track.length / jnp.maximum(1, jnp.round(track.length / DASH_PERIOD))
    verge = sigmoid((distance - track.half_width) / 0.12)
    painted = sigmoid(6 * jnp.sin(2 * math.pi * mileage / period))
    dash = sigmoid((0.08 - distance) / 0.03) * painted
    return 0.12 + 0.7 * verge + 0.6 * dash * (1 - verge)
