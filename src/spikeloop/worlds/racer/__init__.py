"""A car that laps a closed track, seeing only through an event camera."""

from spikeloop.worlds.racer.road import Track, make_track
from spikeloop.worlds.racer.shapes import random_track
from spikeloop.worlds.racer.state import RacerState
from spikeloop.worlds.racer.view import brightness
from spikeloop.worlds.racer.world import Racer

__all__ = ["Racer", "RacerState", "Track", "brightness", "make_track", "random_track"]
