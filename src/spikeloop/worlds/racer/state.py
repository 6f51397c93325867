"""What changes during a drive."""

from typing import NamedTuple

from jax import Array

from spikeloop import Pixels
from spikeloop._util.types import PyTree
from spikeloop.worlds.racer.road import Place

TOP_SPEED = 6.0
SPEED_LAG = 0.5
RUN_OFF = 1.0
"""How far past the road's edge the car is lost."""


class RacerState(NamedTuple):
    x: Array
    y: Array
    heading: Array
    speed: Array
    pixels: Pixels
    place: Place
    covered: Array
    """Distance along the line since the start."""
    track: PyTree
    """A `Track`, or which of the world's circuits this is. Either has a `length`."""

    def lost(self) -> Array:
        return self.place.distance > self.place.half_width + RUN_OFF

    def off_road(self) -> Array:
        return self.place.distance > self.place.half_width
