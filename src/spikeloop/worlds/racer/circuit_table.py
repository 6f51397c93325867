"""Circuits from files, as constants of a program. No step costs more for their being long."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from spikeloop._util.types import PyTree
from spikeloop.worlds.racer.circuits import Circuit
from spikeloop.worlds.racer.grid import bucket_of, grid_of
from spikeloop.worlds.racer.road import REACH, Segment, segments_through


class CircuitChoice(NamedTuple):
    """What a state holds of a circuit."""

    number: Array
    length: Array


class _Layout(NamedTuple):
    """Where one circuit's parts are in a `CircuitTable`."""

    first: PyTree
    count: PyTree
    first_bucket: PyTree
    buckets: PyTree


class CircuitTable:
    def __init__(self, circuits: Sequence[Circuit]) -> None:
        self.circuits = tuple(circuits)
        parts: dict[str, list[PyTree]] = {}
        first = first_bucket = first_candidate = self.neighbours = 0
        for circuit in circuits:
            line, heading, turn, curvature = segments_through(circuit.points)
            grid, widths = grid_of(line, circuit.half_widths.max()), circuit.half_widths
            layout = _Layout(first, len(heading), first_bucket, len(grid.starts) - 1)
            rows = {
                "segments": np.column_stack(line),
                "bearings": np.column_stack([heading, curvature]),
                "widths": np.column_stack([widths, np.roll(widths, -1, axis=0), turn, np.roll(turn, -1)]),
                "sizes": [[circuit.length, grid.side]],
                "layouts": [layout],
                "starts": first_candidate + grid.starts,
                "candidates": first + grid.segments,
            }
            for name, each in rows.items():
                parts.setdefault(name, []).append(each)
            self.neighbours = max(self.neighbours, _most_within_reach(line))
            first, first_bucket = first + layout.count, first_bucket + len(grid.starts)
            first_candidate += len(grid.segments)
        whole = {name: np.concatenate(each) for name, each in parts.items()}
        # JAX remembers the precision in which it first saw an array, so each precision has its own.
        self._tables = {
            size: {
                name: each.astype(f"f{size}" if each.dtype.kind == "f" else "i4")
                for name, each in whole.items()
            }
            for size in (4, 8)
        }
        numbers = np.concatenate([whole["segments"], whole["widths"]], axis=None)
        self._digest = hashlib.sha256(numbers.round(6).tobytes()).hexdigest()[:12]

    def __repr__(self) -> str:
        return f"{len(self.circuits)} from files, digest {self._digest}"

    def rows(self, table: str, index: Array) -> Array:
        """With the columns first."""
        values = jnp.asarray(self._tables[jnp.result_type(float).itemsize][table])
        found = values.at[index].get(mode="clip", wrap_negative_indices=False)
        return found if values.ndim == 1 else jnp.moveaxis(found, -1, 0)

    def draw(self, number: Array, where: Array) -> tuple[CircuitChoice, Array]:
        """That circuit, and the mileage of its point at the share `where`."""
        layout = _Layout(*self.rows("layouts", number))
        index = layout.first + (where * layout.count.astype(float)).astype(jnp.int32) % layout.count
        return CircuitChoice(number, self.rows("sizes", number)[0]), Segment(
            *self.rows("segments", index)
        ).mileage


@dataclass(frozen=True)
class CircuitRoad:
    """One circuit of a `CircuitTable`, as a `Road`."""

    table: CircuitTable
    choice: CircuitChoice

    @property
    def length(self) -> Array:
        return self.choice.length

    @property
    def _layout(self) -> _Layout:
        return _Layout(*self.table.rows("layouts", self.choice.number))

    def segments(self, index: Array) -> Segment:
        return Segment(*self.table.rows("segments", index))

    def bearing(self, index: Array) -> tuple[Array, Array]:
        heading, curvature = self.table.rows("bearings", index)
        return heading, curvature

    def half_width_at(self, index: Array, ahead: Array, left: Array) -> Array:
        right_start, left_start, right_end, left_end, turn_start, turn_end = self.table.rows("widths", index)
        share = ahead / self.segments(index).length
        # A point that is nearest to a corner is on the outside of its turn, however sharp that is.
        turn = jnp.where(share < 0, turn_start, jnp.where(share > 1, turn_end, 0))
        on_left = jnp.where(jnp.abs(turn) > 1, turn < 0, left > 0)
        start, end = jnp.where(on_left, left_start, right_start), jnp.where(on_left, left_end, right_end)
        return start + (end - start) * share.clip(0, 1)

    def segment_at(self, mileage: Array | float) -> Array:
        def halve(_: int, span: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (span[0] + span[1]) // 2
            behind = self.segments(middle).mileage <= mileage
            return jnp.where(behind, middle, span[0]), jnp.where(behind, span[1], middle)

        first, count, *_ = self._layout
        halvings = max(len(each.points) for each in self.table.circuits).bit_length()
        return lax.fori_loop(0, halvings, halve, (first, first + count))[0]

    def nearest_segment_around(self, last: Array, mileage: Array, x: Array, y: Array) -> Array:
        (first, count, *_), most = self._layout, self.table.neighbours
        near = first + (last - first + jnp.arange(-most, most + 1, dtype=jnp.int32)) % count
        return near[self.segments(near).nearest_within_reach(self.length, mileage, x, y)]

    def nearest_segments(self, x: Array, y: Array) -> Array:
        layout, side = self._layout, self.table.rows("sizes", self.choice.number)[1]
        column, row = (jnp.floor(each / side).astype(jnp.int32) for each in (x, y))
        bucket = layout.first_bucket + bucket_of(column, row, layout.buckets).astype(jnp.int32)
        start, end = self.table.rows("starts", bucket), self.table.rows("starts", bucket + 1)

        def try_next(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            tried, best, least = search
            index = self.table.rows("candidates", start + tried)
            squared = self.segments(index).project(x, y)[2]
            nearer = (start + tried < end) & (squared < least)
            return tried + 1, jnp.where(nearer, index, best), jnp.where(nearer, squared, least)

        longest = (end - start).max()
        none = jnp.int32(0), jnp.full(x.shape, layout.first), jnp.full(x.shape, jnp.inf, x.dtype)
        return lax.while_loop(lambda search: search[0] < longest, try_next, none)[1]


def _most_within_reach(line: Segment) -> int:
    """How many segments on either side of the car's last one may hold its next place."""
    starts = np.concatenate([line.mileage, line.mileage + line.length.sum()])
    own = np.arange(len(line.x))
    return int((np.searchsorted(starts, starts[own + 1] + REACH, "right") - own).max())
