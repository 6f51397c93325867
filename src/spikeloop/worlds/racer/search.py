"""Finding the segment of the centre line that is nearest to a point."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from spikeloop.worlds.racer.track import Segment, Track

REACH = 3.0
"""How far along the line from its last place the car is looked for, in metres."""

SEGMENTS_PER_PASS = 16


def nearest_points(track: Track, x: Array, y: Array) -> tuple[Array, Array]:
    """The mileage of the line's nearest point, and its squared distance, for an even number of points."""

    def look_up(half: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        index, x, y = half
        segments = track.segments(index)
        along, _, squared = segments.project(x, y)
        return segments.mileage + along, squared

    # A loop keeps XLA from fusing the look-up into the shading, which could then not be vectorised.
    halves = jax.tree.map(lambda each: each.reshape(2, -1), (_nearest_segments(track, x, y), x, y))
    return jax.tree.map(jnp.ravel, lax.map(look_up, halves))


def _nearest_segments(track: Track, x: Array, y: Array) -> Array:
    """For each of many points, the index of the nearest segment of the whole line.

    `argmin` is about ten times slower on a CPU. Positive floats sort as their bits do, so the index goes
    into the lowest bits of the squared distance, and a plain minimum over the pixels' lanes finds both.
    """
    table, x, y = lax.stop_gradient((track.table, x, y))
    count = len(table)
    index_bits = (1 << (count - 1).bit_length()) - 1
    integer = jnp.dtype(f"int{8 * x.dtype.itemsize}")
    indices = jnp.arange(count + -count % SEGMENTS_PER_PASS, dtype=integer).clip(max=count - 1)
    rows = jnp.pad(table, ((0, len(indices) - count), (0, 0)), mode="edge")

    def keep_nearer(best: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
        for row, index in zip(*group, strict=True):
            _, _, squared = Segment(*row).project(x, y)
            best = jnp.minimum(best, lax.bitcast_convert_type(squared, integer) & ~index_bits | index)
        return best, None

    groups = jax.tree.map(lambda a: a.reshape(-1, SEGMENTS_PER_PASS, *a.shape[1:]), (rows, indices))
    best, _ = lax.scan(keep_nearer, jnp.full(x.shape, jnp.iinfo(integer).max), groups)
    return best & index_bits


def nearest_segment_around(track: Track, mileage: Array, x: Array, y: Array) -> Array:
    """The index of the segment nearest to one point, among those within reach of `mileage`."""
    segments = track.segments()
    _, _, squared = segments.project(x, y)
    apart = jnp.abs(track.gap(mileage, segments.mileage + segments.length / 2)) - segments.length / 2
    return jnp.argmin(jnp.where(apart <= REACH, squared, jnp.inf))
