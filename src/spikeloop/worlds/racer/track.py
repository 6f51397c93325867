"""A short track of one width, which a state can carry whole."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from spikeloop.worlds.racer.circuits import HALF_WIDTH
from spikeloop.worlds.racer.segment import Segment, segments_through

SEGMENTS_PER_PASS = 8


class Track(NamedTuple):
    table: Array
    """A row for each segment, with the fields of `Segment` as columns, so that one look-up gets them all."""
    heading: Array
    curvature: Array
    """Of each segment, positive where the road turns left."""
    length: Array
    half_width: Array

    def segments(self, index: Array | slice = slice(None)) -> Segment:
        return Segment(*jnp.moveaxis(self.table[index], -1, 0))

    def bearing(self, index: Array) -> tuple[Array, Array]:
        return self.heading[index], self.curvature[index]

    def half_width_at(self, index: Array, ahead: Array, left: Array) -> Array:
        return jnp.broadcast_to(self.half_width, ahead.shape)

    def segment_at(self, mileage: Array | float) -> Array:
        return jnp.sum(self.segments().mileage <= mileage) - 1

    def nearest_segment_around(self, last: Array, mileage: Array, x: Array, y: Array) -> Array:
        return self.segments().nearest_within_reach(self.length, mileage, x, y)

    def nearest_segments(self, x: Array, y: Array) -> Array:
        """`argmin` is about ten times slower on a CPU. Positive floats sort as their bits do, so the index
        goes into the lowest bits of the squared distance, and a plain minimum finds both.
        """
        table = lax.stop_gradient(self.table)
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


def make_track(points: ArrayLike, half_width: ArrayLike = HALF_WIDTH) -> Track:
    """The track through `[n, 2]` distinct points, closed from the last back to the first."""
    pieces, heading, _, curvature = segments_through(jnp.asarray(points, float))
    return Track(
        jnp.stack(pieces, axis=1), heading, curvature, pieces.length.sum(), jnp.asarray(half_width, float)
    )
