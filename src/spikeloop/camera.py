"""An event camera, for any scene whose brightness is differentiable."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from spikeloop.errors import SpikeloopError
from spikeloop.surrogate import ATan, Surrogate, spike

PIXEL_SURROGATE = ATan(alpha=8.0)
DARKEST = 1e-6
"""Anything darker counts as this, since black has no logarithm."""


class Pixels(NamedTuple):
    """The log brightness that each pixel remembers, and the events that it has just sent, as 0 or 1."""

    level: Array
    on: Array
    off: Array


@dataclass(frozen=True)
class EventCamera:
    """It holds no state: keep the `Pixels` in the world's."""

    brightness: Callable[..., Array]
    """From whatever describes the scene to an array of any shape, with a value for each pixel."""
    contrast: float = 0.15
    """The change in log brightness that makes one event."""
    surrogate: Surrogate = PIXEL_SURROGATE

    def __post_init__(self) -> None:
        # A traced contrast is a world's parameter, and is held to that world's limits.
        if isinstance(self.contrast, int | float) and not 0 < self.contrast < math.inf:
            raise SpikeloopError(f"A camera's contrast must be positive, not {self.contrast}.")

    def open(self, *scene: Any) -> Pixels:
        """Pixels that have settled on the scene."""
        level = self._log_brightness(*scene)
        return Pixels(level, jnp.zeros_like(level), jnp.zeros_like(level))

    def expose(self, pixels: Pixels, *scene: Any) -> Pixels:
        """One step: at most one event from each pixel, whose level then follows by one contrast step."""
        change = self._log_brightness(*scene) - pixels.level
        on = spike(change - self.contrast, self.surrogate)
        off = spike(-change - self.contrast, self.surrogate)
        return Pixels(pixels.level + self.contrast * (on - off), on, off)

    def _log_brightness(self, *scene: Any) -> Array:
        return jnp.log(jnp.maximum(self.brightness(*scene), DARKEST))
