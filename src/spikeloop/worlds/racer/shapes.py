"""Random tracks: the wobbly loops of the trials, and loops of straights and corners to train on."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop.worlds.racer.circuits import HALF_WIDTH
from spikeloop.worlds.racer.road import Track, make_track

POINTS = 128
DEEPEST_DENT = 0.65
WOBBLY_DRAWS = 11
CORNERS = 16
HAIRPINS = 2
CORNER_RADII = 0.6, 8.0
HALF_WIDTHS = 0.55, 1.25
VERGES, TIPS = (0.15, 1.0), (2.4, 5.0)
"""Of a hairpin: the verge between its legs at the root, and how far apart their middles are at the tip.

A thin verge teaches the car not to take the road beside its own for the way on."""
STAGGER = 8.0
CROSSED = 0.2
"""The share of these loops that are twisted into an eight."""


def random_track(key: Array, bend: ArrayLike, cornered: ArrayLike = 0.0) -> Track:
    """Driven either way round. `bend` is 0 for an ellipse. The share `cornered` has straights instead."""
    draws = jax.random.uniform(key, (WOBBLY_DRAWS + 4 + 3 * CORNERS,))
    points, half_width = _wobbly_loop(draws[: WOBBLY_DRAWS - 1], bend), jnp.asarray(HALF_WIDTH)
    direction, kind, width, rest = *draws[WOBBLY_DRAWS - 1 : WOBBLY_DRAWS + 2], draws[WOBBLY_DRAWS + 2 :]
    # The trials have none, and need not compile them.
    if isinstance(cornered, Array) or cornered:
        narrowest, widest = HALF_WIDTHS
        other = narrowest + (widest - narrowest) * jnp.sqrt(width)
        points = jnp.where(kind < cornered, _cornered_loop(rest, other), points)
        half_width = jnp.where(kind < cornered, other, half_width)
    return make_track(points * jnp.array([[1.0, jnp.where(direction < 0.5, 1.0, -1.0)]]), half_width)


def _wobbly_loop(draws: Array, bend: ArrayLike) -> Array:
    strength, phase, (size, stretch) = draws[:4], 2 * math.pi * draws[4:8], draws[8:]
    angle, harmonics = np.linspace(0, 2 * math.pi, POINTS, endpoint=False), np.arange(2.0, 6.0)
    # cos(kφ + phase), expanded so that only eight cosines and sines are taken for each track.
    amplitude, waves = strength * bend / harmonics**1.5, np.outer(harmonics, angle)
    wobble = (amplitude * jnp.cos(phase)) @ np.cos(waves) - (amplitude * jnp.sin(phase)) @ np.sin(waves)
    wobble *= DEEPEST_DENT / jnp.maximum(DEEPEST_DENT, -wobble.min())
    radius, stretch = (6 + 4 * size) * (1 + wobble), 0.7 + 0.6 * stretch
    return jnp.stack([radius * stretch * np.cos(angle), radius / stretch * np.sin(angle)], axis=1)


def _cornered_loop(draws: Array, half_width: Array) -> Array:
    """A polygon round the origin, with rounded corners. Each sector has a hairpin and some free corners."""
    (size, roughness), (first, second, sharpness) = draws[:2], draws[2:].reshape(3, HAIRPINS, -1)
    size, sector = 12 + 14 * size, 2 * math.pi / HAIRPINS

    # The hairpin points along x: two corners at its root, and two at its tip.
    root, reach = 0.75 * size, 7 + 10 * first[:, 0]
    mouth, tip = half_width + _between(VERGES, second[:, 0]) / 2, _between(TIPS, second[:, 1]) / 2
    slant = tip * (first[:, 1] - 0.5)
    # One leg is the longer, so that it passes the other's corner in a straight line.
    stagger = STAGGER * (2 * first[:, 2] - 1)
    inward, outward = (jnp.maximum(each / 4, 0) + jnp.minimum(each / 2, 0) for each in (-stagger, stagger))
    x = root + jnp.stack([inward, reach + slant, reach - slant, outward], axis=1)
    hairpin = jax.lax.complex(x, jnp.stack([-mouth, -tip, tip, mouth], axis=1))

    # Two corners at nearly one angle make a chicane.
    gaps = 0.04 + jnp.concatenate([first[:, 4:], second[:, 2:3]], axis=1) ** 2
    angle = 0.55 + (sector - 1.1) * (gaps.cumsum(axis=1) / gaps.sum(axis=1, keepdims=True))[:, :-1]
    radius = size * (1 - (0.1 + 0.4 * roughness) * second[:, 4:])
    free = radius.astype(complex) * jnp.exp(1j * angle.astype(complex))

    corners = (
        jnp.concatenate([hairpin, free], axis=1) * np.exp(1j * sector * np.arange(HAIRPINS))[:, None]
    ).ravel()
    twisted = corners.imag * (corners.real / (size * (0.4 + 0.4 * second[0, 3]))).clip(-1, 1)
    y = jnp.where(first[0, 3] < CROSSED, twisted, corners.imag)
    # A wide corner at the root would part the legs.
    sharpness *= np.array([[0.4, 1, 1, 0.4, 1, 1, 1, 1]])
    return _rounded(jnp.stack([corners.real, y], axis=1), _between(CORNER_RADII, sharpness.ravel()))


def _between(ends: tuple[float, float], draws: Array) -> Array:
    """Evenly in the logarithm."""
    return ends[0] * (ends[1] / ends[0]) ** draws


def _rounded(corners: Array, radii: Array) -> Array:
    """An arc for each corner, of its radius or of the largest that leaves a piece of each side straight."""
    onward = jnp.roll(corners, -1, axis=0) - corners
    side = jnp.sqrt((onward**2).sum(axis=1, keepdims=True))
    onward /= side
    inward = jnp.roll(onward, 1, axis=0)
    cos_turn = (inward * onward).sum(axis=1, keepdims=True).clip(-0.999, 0.999)
    wanted = radii[:, None] * jnp.sqrt((1 - cos_turn) / (1 + cos_turn))
    cut = jnp.minimum(jnp.maximum(wanted, 0.4), 0.48 * jnp.minimum(side, jnp.roll(side, 1, axis=0)))
    # A rational Bézier curve whose middle weighs cos(turn / 2) is a circle's arc.
    t = np.linspace(0, 1, POINTS // CORNERS)[:, None, None]
    weight = (1 - t) ** 2 + t**2 + 2 * t * (1 - t) * jnp.sqrt((1 + cos_turn[None]) / 2)
    arcs = corners[None] + cut[None] * (t**2 * onward[None] - (1 - t) ** 2 * inward[None]) / weight
    return arcs.swapaxes(0, 1).reshape(POINTS, 2)
