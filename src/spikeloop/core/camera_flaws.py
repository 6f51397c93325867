"""Gives the event cameras in any world's state the flaws of real sensors."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from spikeloop._util.types import PyTree
from spikeloop.core.camera import Defects, FlawedPixels, Pixels
from spikeloop.core.imperfections import Imperfections

LOWEST_THRESHOLD = 0.1
"""As a share of the contrast."""
DRAWS_PER_PIXEL = 4


def cameras_in(state: PyTree) -> list[Pixels]:
    return [each for each in jax.tree.leaves(state, _is_camera) if _is_camera(each)]


def defects_of(flaws: Imperfections, dt: float, draws: Array) -> Defects:
    """For one episode, from `DRAWS_PER_PIXEL` arrays of uniform draws."""
    on, off = jnp.maximum(
        LOWEST_THRESHOLD, 1 + flaws.threshold_spread * ndtri(draws[:2].clip(1e-6, 1 - 1e-6))
    )
    count = draws[3].size
    # Rounded up, so that even a small camera has one.
    hot, dead = (math.ceil(round(share * count, 6)) for share in (flaws.hot_pixels, flaws.dead_pixels))
    chosen = jax.lax.top_k(draws[3].ravel(), min(count, hot + dead))[1]
    hot_ones, dead_ones = (
        jnp.zeros(count, bool).at[each].set(True).reshape(on.shape) for each in (chosen[:hot], chosen[hot:])
    )
    # Rates differ, or all the pixels of a still scene would fire at once.
    return Defects(on, off, 2 * draws[2] * flaws.leak_rate * dt, hot_ones, dead_ones)


def shot_of(flaws: Imperfections, dt: float, draws: Array) -> Array:
    """For one step, from a uniform draw for each pixel."""
    each_way = flaws.shot_rate * dt / 2
    return (draws < each_way).astype(jnp.int8) - (draws >= 1 - each_way).astype(jnp.int8)


def with_flaws(state: PyTree, defects: Sequence[Defects], shots: Sequence[Array]) -> PyTree:
    given = zip(defects, shots, strict=True)
    return _map_cameras(lambda pixels: FlawedPixels._make((*pixels, *next(given))), state)


def without_flaws(state: PyTree) -> PyTree:
    return _map_cameras(lambda pixels: Pixels(*pixels[:3]), state)


def _is_camera(node: PyTree) -> bool:
    return isinstance(node, Pixels | FlawedPixels)


def _map_cameras(function: Callable[[Pixels], PyTree], state: PyTree) -> PyTree:
    return jax.tree.map(lambda node: function(node) if _is_camera(node) else node, state, is_leaf=_is_camera)
