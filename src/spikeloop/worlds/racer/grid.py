"""For each small square near a circuit, the few segments that may be the nearest to a point in it.

The squares are hashed into buckets. Squares that share one only add candidates, so the search stays exact.
"""

import math
from typing import NamedTuple

import numpy as np

from spikeloop._util.types import PyTree
from spikeloop.worlds.racer.road import Segment

SHADED = 2.0
"""This far past the road's edge, the brightness is within 1e-7 of the verge's."""
SIDE_IN_SEGMENTS, LARGEST_SIDE = 1.5, 0.6
MOST_SQUARES, MOST_PAIRS = 500_000, 3_000_000
ROW_HASH = 0x9E3779B1


class Grid(NamedTuple):
    side: float
    starts: np.ndarray
    """Where each bucket begins in `segments`, and where the last one ends."""
    segments: np.ndarray


def bucket_of(column: PyTree, row: PyTree, buckets: PyTree) -> PyTree:
    return (column.astype(np.uint32) + row.astype(np.uint32) * np.uint32(ROW_HASH)) % buckets.astype(
        np.uint32
    )


def grid_of(line: Segment, widest: float) -> Grid:
    """Squares are quartered again and again, and each passes on the segments that it cannot rule out."""
    reach, count = widest + SHADED, len(line.x)
    # Squares shrink with the segments, so that a finer line puts no more of them into each.
    side = max(
        min(SIDE_IN_SEGMENTS * float(np.median(line.length)), LARGEST_SIDE),
        math.sqrt(2 * reach * float(line.length.sum()) / MOST_SQUARES),
        6 * reach * count / MOST_PAIRS,
    )
    extent = max(np.abs(line.x).max(), np.abs(line.y).max()) + reach
    levels = math.ceil(math.log2(extent / side))
    column, row, segment = np.full(count, -1), np.full(count, -1), np.arange(count)
    for level in range(levels, -1, -1):
        # The first quarters are the four round the origin.
        grown = 1 if level == levels else 2
        column = (grown * column + np.array([[0], [1], [0], [1]])).ravel()
        row = (grown * row + np.array([[0], [0], [1], [1]])).ravel()
        segment = np.tile(segment, 4)
        possible = _may_be_nearest(line, segment, column, row, side * 2**level, reach)
        column, row, segment = column[possible], row[possible], segment[possible]

    buckets = np.array(2 * len(segment) + 1)
    bucket = bucket_of(column, row, buckets)
    starts = np.concatenate([[0], np.bincount(bucket, minlength=buckets).cumsum()])
    return Grid(side, starts, segment[np.argsort(bucket, kind="stable")])


def _may_be_nearest(
    line: Segment, segment: np.ndarray, column: np.ndarray, row: np.ndarray, side: float, reach: float
) -> PyTree:
    """For pairs of a segment and a square, of which those of one square stand together."""
    # A little more than half the diagonal, for the rounding of float32.
    radius = 0.72 * side
    x, y = (column + 0.5) * side, (row + 0.5) * side
    this, previous = (Segment(*(field[index] for field in line)) for index in (segment, segment - 1))
    distance = np.sqrt(this.project(x, y)[2])
    firsts = np.flatnonzero(np.r_[True, (np.diff(column) != 0) | (np.diff(row) != 0)])
    least = np.repeat(np.minimum.reduceat(distance, firsts), np.diff(np.r_[firsts, len(segment)]))
    # A segment is nearest only to points beside it, and to those in the wedge outside its first corner.
    ahead, past_previous = this.offset(x, y)[0], previous.offset(x, y)[0] - previous.length
    beside = (ahead - radius <= this.length) & (np.maximum(ahead, past_previous) + radius >= 0)
    return beside & (distance - radius <= np.minimum(least + radius, reach))
