"""An event camera, for any scene whose brightness is differentiable."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop.surrogate import ATan, Surrogate, spike

PIXEL_SURROGATE = ATan(alpha=8.0)
DARKEST = 1e-6
"""Anything darker counts as this, since black has no logarithm."""


class Pixels(NamedTuple):
    """The state of an event camera. Each array has the shape of the camera's image.

    Attributes:
        level: The log brightness that each pixel remembers.
        on: 1 where a pixel has just reported that it got brighter, else 0.
        off: 1 where a pixel has just reported that it got darker, else 0.
    """

    level: Array
    on: Array
    off: Array


class Defects(NamedTuple):
    """How each pixel of a real sensor falls short."""

    on_threshold: Array
    off_threshold: Array
    """As shares of the contrast."""
    leak: Array
    """The share of its ON threshold by which the level sinks in a step."""
    hot: Array
    dead: Array


class FlawedPixels(NamedTuple):
    """What an imperfect world puts in place of `Pixels`, for the length of one step."""

    level: Array
    on: Array
    off: Array
    defects: Defects
    shot: Array
    """1 or -1 where noise makes an ON or an OFF event, else 0."""


@dataclass(frozen=True)
class EventCamera:
    """Turns changes of brightness into events. It holds no state: keep the `Pixels` in the world's.

    Attributes:
        brightness: From whatever describes the scene to an array of any shape, with a value for each pixel.
        contrast: The change in log brightness that makes one event.
        surrogate: The gradient that an event is given in training.
    """

    brightness: Callable[..., Array]
    contrast: float = 0.15
    surrogate: Surrogate = PIXEL_SURROGATE

    def __post_init__(self) -> None:
        # A traced contrast is a world's parameter, and is held to that world's limits.
        if isinstance(self.contrast, int | float) and not 0 < self.contrast < math.inf:
            raise SpikeloopError(f"A camera's contrast must be positive, not {self.contrast}.")

    def open(self, *scene: PyTree) -> Pixels:
        """Pixels that have settled on the scene.

        Args:
            *scene: The arguments of `brightness`.
        """
        level = self._log_brightness(*scene)
        return Pixels(level, jnp.zeros_like(level), jnp.zeros_like(level))

    def expose(self, pixels: Pixels | FlawedPixels, *scene: PyTree) -> PyTree:
        """One step: at most one event from each pixel, whose level then follows by one contrast step.

        Args:
            pixels: What `open` or the last `expose` gave.
            *scene: The arguments of `brightness`.
        """
        seen = self._log_brightness(*scene)
        if not isinstance(pixels, FlawedPixels):
            return self._fire(seen, pixels.level, self.contrast, self.contrast)
        defects, shot = pixels.defects, pixels.shot
        up, down = self.contrast * defects.on_threshold, self.contrast * defects.off_threshold
        level, on, off = self._fire(seen, pixels.level - up * defects.leak, up, down)
        quiet = 1 - on - off
        on, off = on + jnp.where(shot > 0, quiet, 0), off + jnp.where(shot < 0, quiet, 0)
        stuck = defects.hot | defects.dead
        return pixels._replace(
            level=level, on=jnp.where(stuck, defects.hot.astype(on.dtype), on), off=jnp.where(stuck, 0, off)
        )

    def _fire(self, seen: Array, level: Array, up: Array | float, down: Array | float) -> Pixels:
        change = seen - level
        on, off = spike(change - up, self.surrogate), spike(-change - down, self.surrogate)
        return Pixels(level + (up * on - down * off), on, off)

    def _log_brightness(self, *scene: PyTree) -> Array:
        return jnp.log(jnp.maximum(self.brightness(*scene), DARKEST))
