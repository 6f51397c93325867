"""What the car and its camera ask of a track, be it a random one or a circuit from a file."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from spikeloop.worlds.racer.segment import Segment


class Road(Protocol):
    @property
    def length(self) -> Array: ...

    def segments(self, index: Array) -> Segment: ...

    def bearing(self, index: Array) -> tuple[Array, Array]:
        """A segment's heading and curvature."""

    def half_width_at(self, index: Array, ahead: Array, left: Array) -> Array:
        """On the side of a point at that offset from the segment."""

    def segment_at(self, mileage: Array | float) -> Array: ...

    def nearest_segment_around(self, last: Array, mileage: Array, x: Array, y: Array) -> Array:
        """For one point, among the segments within reach of `mileage`, which is on the segment `last`."""

    def nearest_segments(self, x: Array, y: Array) -> Array:
        """For each of many points, of the whole line. Far beyond the verge, any segment will do."""


class Place(NamedTuple):
    """Where the car is on its track."""

    segment: Array
    mileage: Array
    distance: Array
    """From the centre line."""
    left: Array
    """The offset from the centre line, with its sign."""
    half_width: Array
    """Of the road, on that side."""
    direction: Array
    """Of the nearest segment."""
    curvature: Array
    past_middle: Array
    """How far past the middle of the nearest segment."""


def place_on(road: Road, index: Array, x: Array, y: Array) -> Place:
    segment = road.segments(index)
    along, left, squared = segment.project(x, y)
    return Place(
        index.astype(jnp.int32),
        segment.mileage + along,
        jnp.sqrt(squared + 1e-6),
        left,
        road.half_width_at(index, *segment.offset(x, y)),
        *road.bearing(index),
        past_middle=along - segment.length / 2,
    )
