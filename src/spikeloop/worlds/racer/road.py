"""The geometry of a road: its straight pieces, the car's place on it, and a track that a state can carry."""

import math
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from spikeloop._util.types import PyTree
from spikeloop.worlds.racer.circuits import HALF_WIDTH

Coordinates = Array | np.ndarray

SEGMENTS_PER_PASS = 8
REACH = 3.0
"""How far along the line from its last place the car is looked for, in metres."""
BEHIND, AHEAD = 4, 23
"""The segments on either side of the car's nearest point that a narrow view takes in."""


class Segment(NamedTuple):
    """A straight piece of a closed centre line."""

    x: Array
    y: Array
    forward_x: Array
    forward_y: Array
    length: Array
    mileage: Array
    """Distance along the line at which the piece starts."""

    def offset(self, x: Coordinates, y: Coordinates) -> tuple[Array, Array]:
        """How far a point is ahead of the piece's start, and to its left."""
        dx, dy = x - self.x, y - self.y
        return dx * self.forward_x + dy * self.forward_y, dy * self.forward_x - dx * self.forward_y

    def project(self, x: Coordinates, y: Coordinates) -> tuple[Array, Array, Array]:
        """For a point: how far along the piece it is nearest, its offset leftward, its squared distance."""
        ahead, left = self.offset(x, y)
        along = ahead.clip(0, self.length)
        return along, left, (ahead - along) ** 2 + left**2

    def nearest_within_reach(self, line_length: Array, mileage: Array, x: Array, y: Array) -> Array:
        """Which of these pieces is nearest to one point, of those within reach of `mileage`."""
        apart = jnp.abs(wrap(self.mileage + self.length / 2 - mileage, line_length)) - self.length / 2
        return jnp.argmin(jnp.where(apart <= REACH, self.project(x, y)[2], jnp.inf))


def wrap(value: Array, period: ArrayLike) -> Array:
    return value - period * (value / period).round()


def segments_through(corners: PyTree) -> tuple[Segment, Array, Array, Array]:
    """The loop's pieces, and of each its heading, the turn at its start and its curvature.

    In NumPy or in JAX, as the `[n, 2]` corners are. A turn to the left is positive.
    """
    xp = corners.__array_namespace__()
    dx, dy = (xp.roll(corners, -1, axis=0) - corners).T
    length, heading = xp.sqrt(dx**2 + dy**2), xp.arctan2(dy, dx)
    turn = wrap(heading - xp.roll(heading, 1), 2 * math.pi)
    pieces = Segment(corners[:, 0], corners[:, 1], dx / length, dy / length, length, length.cumsum() - length)
    return pieces, heading, turn, (turn + xp.roll(turn, -1)) / (2 * length)


class Road(Protocol):
    """What the car and its camera ask of a track, be it a random one or a circuit from a file."""

    @property
    def length(self) -> Array: ...

    def segments(self, index: Array) -> Segment: ...

    def bearing(self, index: Array) -> tuple[Array, Array]:
        """A segment's heading and curvature."""

    def half_width_at(self, index: Array, ahead: Array, left: Array) -> Array:
        """On the side of a point at that offset from the segment."""

    def segment_at(self, mileage: Array | float) -> Array: ...

    def nearest_segment_around(self, last: Array, mileage: Array, x: Array, y: Array) -> Array:
        """For one point, among the segments within reach of `mileage`, which is on the segment `last`."""

    def nearest_segments(self, x: Array, y: Array) -> Array:
        """For each of many points, of the whole line. Far beyond the verge, any segment will do."""


class Place(NamedTuple):
    """Where the car is on its track."""

    segment: Array
    mileage: Array
    distance: Array
    """From the centre line."""
    left: Array
    """The offset from the centre line, with its sign."""
    half_width: Array
    """Of the road, on that side."""
    direction: Array
    """Of the nearest segment."""
    curvature: Array
    past_middle: Array
    """How far past the middle of the nearest segment."""


def place_on(road: Road, index: Array, x: Array, y: Array) -> Place:
    segment = road.segments(index)
    along, left, squared = segment.project(x, y)
    return Place(
        index.astype(jnp.int32),
        segment.mileage + along,
        jnp.sqrt(squared + 1e-6),
        left,
        road.half_width_at(index, *segment.offset(x, y)),
        *road.bearing(index),
        past_middle=along - segment.length / 2,
    )


class Track(NamedTuple):
    """A short track of one width, which a state can carry whole."""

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

    def nearest_segments_in_view(self, car_x: Array, car_y: Array, x: Array, y: Array) -> Array:
        """As `nearest_segments`, but of the stretch round the car, as if the track had no other."""
        starts, count = self.segments(), len(self.table)
        first = jnp.argmin((starts.x - car_x) ** 2 + (starts.y - car_y) ** 2) - BEHIND
        stretch = self._replace(table=self.table[(first + jnp.arange(BEHIND + 1 + AHEAD)) % count])
        return (first + stretch.nearest_segments(x, y)) % count


def make_track(points: ArrayLike, half_width: ArrayLike = HALF_WIDTH) -> Track:
    """The track through `[n, 2]` distinct points, closed from the last back to the first."""
    pieces, heading, _, curvature = segments_through(jnp.asarray(points, float))
    return Track(
        jnp.stack(pieces, axis=1), heading, curvature, pieces.length.sum(), jnp.asarray(half_width, float)
    )
