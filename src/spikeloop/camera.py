"""The pixels of an event camera."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from spikeloop.surrogate import ATan, spike

CONTRAST = 0.15
"""The change in log brightness that makes one event."""

PIXEL_SURROGATE = ATan(alpha=8.0)


class Pixels(NamedTuple):
    """The log brightness that each pixel remembers, and the events that it has just sent."""

    level: Array
    on: Array
    off: Array


def open_pixels(brightness: Array) -> Pixels:
    """Pixels that have settled on `brightness`."""
    silent = jnp.zeros_like(brightness)
    return Pixels(jnp.log(brightness), silent, silent)


def expose(pixels: Pixels, brightness: Array) -> Pixels:
    """One step: at most one event from each pixel, whose level then follows by one contrast step."""
    change = jnp.log(brightness) - pixels.level
    on = spike(change - CONTRAST, PIXEL_SURROGATE)
    off = spike(-change - CONTRAST, PIXEL_SURROGATE)
    return Pixels(pixels.level + CONTRAST * (on - off), on, off)
