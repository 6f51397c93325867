"""What changes during a drive."""

from typing import NamedTuple

from jax import Array

from spikeloop import Pixels
from spikeloop.worlds.racer.track import Track

TOP_SPEED = 6.0
SPEED_LAG = 0.5
RUN_OFF = 1.0
"""How far past the road's edge the car is lost."""


class Place(NamedTuple):
    """Where the car is on its track."""

    mileage: Array
    distance: Array
    """From the centre line."""
    left: Array
    """The offset from the centre line, with its sign."""
    direction: Array
    """Of the nearest segment."""
    curvature: Array
    past_middle: Array
    """How far past the middle of the nearest segment."""


class RacerState(NamedTuple):
    x: Array
    y: Array
    heading: Array
    speed: Array
    pixels: Pixels
    place: Place
    covered: Array
    """Distance along the line since the start."""
    track: Track

    def lost(self) -> Array:
        return self.place.distance > self.track.half_width + RUN_OFF
