"""Refuses a line of points that no road could be, and names the place."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError

OPEN_GAP = 3
"""A gap is a step of this many times the usual length."""
ZIGZAG = 12
"""So many sharp turns in a row are no chicane."""
JUMPS = 3
"""A stretch of rows in the wrong place makes so many. A road may have a straight or two with sharp ends."""
OVERLAPS = (45, 12), (6, 4)
"""Two stretches within so many degrees of parallel must part within so many half-widths."""
CONES_APART = 8
"""In half-widths: the farthest that one edge of a road is sought from the other."""
MOST_SAMPLES = 50_000


@dataclass(frozen=True, eq=False)
class CentreLine:
    """As the file has it, in the file's units. Step i leads from point i, and the last closes the loop."""

    path: Path
    lines: np.ndarray
    points: np.ndarray
    """As x + iy."""
    half_width: float

    @cached_property
    def steps(self) -> np.ndarray:
        return np.roll(self.points, -1) - self.points

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.abs(self.steps)

    @cached_property
    def turns(self) -> np.ndarray:
        """At each point, in degrees to the left."""
        return np.angle(self.steps * np.roll(self.steps, 1).conj(), deg=True)

    @cached_property
    def kink(self) -> float:
        """A sharper turn than this is out of keeping with the line's bends."""
        return 2 * float(np.quantile(np.abs(self.turns), 0.85, method="lower"))

    def coordinates(self, index: int) -> str:
        return f"({self.points[index].real:z.8g}, {self.points[index].imag:z.8g})"

    def place(self, index: int) -> str:
        return f"line {self.lines[index]} {self.coordinates(index)}"


class Neighbours(NamedTuple):
    """For each of a line's even samples: its point, and the nearest point of another stretch."""

    here: np.ndarray
    there: np.ndarray
    angles: np.ndarray
    """Between the two, from 0 to 180 degrees, or NaN where no other stretch is within reach."""


def require_loop(path: Path, lines: np.ndarray, points: np.ndarray, half_width: float, closed: bool) -> None:
    """The points must follow one another round a loop. `closed` says that the file repeats its first."""
    line = _thinned(path, lines, points, half_width)
    _refuse_zigzag(line)
    _refuse_outlier(line)
    whole = CentreLine(path, lines, points @ [1, 1j], line.half_width)
    if not closed and _is_open(whole, line):
        raise SpikeloopError(_why_open(whole))
    _refuse_reversal(line)
    _refuse_jumps(line)


def require_one_lap(path: Path, lines: np.ndarray, points: np.ndarray, half_width: float) -> None:
    """The road may cross itself, but not run along itself."""
    line = _thinned(path, lines, points, half_width)
    here, there, angles = _neighbours(line, line.half_width)
    off_parallel = np.minimum(angles, 180 - angles)
    # There are two samples to a half-width.
    long = [_count_ahead(off_parallel < angle, 2 * length) == 2 * length for angle, length in OVERLAPS]
    shared = np.isfinite(angles)
    if (wrong := shared if shared.mean() > 0.5 else np.any(long, axis=0)).any():
        raise SpikeloopError(
            f"{path} runs along itself: the road at {line.place(here[wrong.argmax()])} is also that at "
            f"{line.place(there[wrong.argmax()])}. Give one lap in the order of driving, with no spur."
        )
    here, there, angles = _neighbours(line, min(CONES_APART * line.half_width, line.lengths.sum() / 20))
    if (beside := angles < 45).mean() > 0.75:
        raise SpikeloopError(
            f"{path} goes round twice: {line.place(there[beside.argmax()])} is beside "
            f"{line.place(here[beside.argmax()])}. Give one lap of the centre line, not the edges or cones."
        )


def spaced(points: np.ndarray, least: float) -> np.ndarray:
    """The indices left when each point of a loop must be farther than `least` from the one before."""
    kept, places = [0], points.tolist()
    for index, place in enumerate(places):
        if math.dist(place, places[kept[-1]]) > least:
            kept.append(index)
    while len(kept) > 1 and math.dist(places[kept[-1]], places[0]) <= least:
        kept.pop()
    return np.array(kept)


def _thinned(path: Path, lines: np.ndarray, points: np.ndarray, half_width: float) -> CentreLine:
    """Without detail that is small beside the road's width, so that noise makes no turns."""
    extent = math.hypot(*np.ptp(points, axis=0))
    half_width = min(max(half_width, extent / 5000), extent / 30)
    kept = spaced(points, half_width / 2)
    return CentreLine(path, lines[kept], points[kept] @ [1, 1j], half_width)


def _refuse_zigzag(line: CentreLine) -> None:
    if len(line.points) < ZIGZAG:
        return
    sharpness = np.abs(line.turns)
    weaves = (sharpness > 60) & (line.turns * np.roll(line.turns, 1) < 0)
    wrong = (_count_ahead(weaves, ZIGZAG) == ZIGZAG) | (
        _count_ahead(sharpness > 110, ZIGZAG) > 2 / 3 * ZIGZAG
    )
    if wrong.any():
        raise SpikeloopError(
            f"{line.path} zigzags from {line.place(int(wrong.argmax()))} on, as cones in pairs or rows out "
            "of order do. Give the centre line, in the order of driving."
        )


def _refuse_outlier(line: CentreLine) -> None:
    """The line leaves its course for one point, and then carries on as it was."""
    before, after = np.roll(line.steps, 2), np.roll(line.steps, -1)
    usual = np.maximum(np.abs(before), np.abs(after))
    away = np.minimum(line.lengths, np.roll(line.lengths, 1))
    skipped = np.abs(line.steps + np.roll(line.steps, 1))
    carries_on = (after * before.conj()).real > 0
    wrong = carries_on & (skipped < 3 * usual) & (away > np.maximum(1.25 * skipped, line.half_width))
    if (wrong := wrong & (away > 2 * usual)).any():
        at = int(wrong.argmax())
        raise SpikeloopError(
            f"{line.path} has a stray point on {line.place(at)}, {away[at]:.3g} m from its neighbours. "
            "Correct it or remove it."
        )


def _is_open(line: CentreLine, thinned: CentreLine) -> bool:
    """A long last step may be a straight, if the road has others and leads into it and out of it."""
    gap, others = line.lengths[-1], line.lengths[:-1]
    if gap > min(OPEN_GAP * others.max(), 0.9 * others.sum()):
        return True
    # A road that is drawn by its corners may have two more at the ends of its last side.
    long = thinned.lengths > OPEN_GAP * np.median(thinned.lengths)
    corners = long & np.roll(long, 1) & (np.abs(thinned.turns) > 30)
    if corners[1:-1].any() or (corners[[0, -1]].all() and gap < others[[0, -1]].min()):
        return False
    # Noise sharpens the turns of the whole line, and a tight bend those of the thinned one.
    end_turns = [each.turns[[0, -1]] for each in (line, thinned)]
    ends = np.abs(end_turns).min(axis=0)
    if long[-1]:
        return bool(ends.max() > max(30, thinned.kink))
    return bool(gap > line.half_width and ends.min() > max(60, thinned.kink))


def _why_open(line: CentreLine) -> str:
    gap, others = line.lengths[-1], line.lengths[:-1]
    distances = np.abs(line.points - line.points[-1])
    if (passed := (distances < line.half_width) & (line.lengths.cumsum() < others.sum() / 2)).any():
        return (
            f"{line.path} runs on past its start: its last point, on {line.place(-1)}, is back at "
            f"{line.place(int(passed.argmax()))}. Give exactly one lap."
        )
    return (
        f"{line.path} is not closed: its last point, on line {line.lines[-1]}, is {gap:.3g} m from its "
        f"first, where neighbours are typically {np.median(others):.3g} m apart. The racer needs one loop of "
        f"the centre line. If a straight does lead from {line.coordinates(-1)} to {line.coordinates(0)}, "
        "repeat the first point at the end."
    )


def _refuse_reversal(line: CentreLine) -> None:
    """A sharp corner may stand, if the roads that meet in it draw apart."""
    sharpness = np.abs(line.turns)
    apart = np.minimum(line.lengths, np.roll(line.lengths, 1)) * np.sin(np.radians(sharpness))
    folded = (sharpness > 140) & (apart < 2 * line.half_width)
    # Two folds in a row are a step backwards.
    if (wrong := folded & ((sharpness > 170) | np.roll(folded, -1))).any():
        raise SpikeloopError(
            f"{line.path} turns back on itself at {line.place(int(wrong.argmax()))}. Give one lap in the "
            "order of driving, with no spur."
        )


def _refuse_jumps(line: CentreLine) -> None:
    beside = np.maximum(np.roll(line.lengths, 1), np.roll(line.lengths, -1))
    kinked = np.abs(line.turns) > max(45, line.kink)
    jumps = np.flatnonzero((line.lengths > OPEN_GAP**2 * beside) & (kinked | np.roll(kinked, -1)))
    if len(jumps) >= JUMPS:
        raise SpikeloopError(
            f"{line.path} jumps {line.lengths[jumps[0]]:.3g} m off its course after "
            f"{line.place(int(jumps[0]))}, and in {len(jumps) - 1} more places. Put the rows in the order of "
            "driving, or fill the gaps."
        )


def _neighbours(line: CentreLine, reach: float) -> Neighbours:
    """The samples are half a `reach` apart."""
    from scipy.spatial import KDTree  # It is slow to import, and most commands read no track.

    ends = np.append(0, line.lengths.cumsum())
    count = min(math.ceil(2 * ends[-1] / reach), MOST_SAMPLES)
    along = np.arange(count) * ends[-1] / count
    samples = np.interp(along, ends, np.append(line.points, line.points[0]))
    nearest = np.interp(along, ends, np.arange(len(ends))).round().astype(int) % len(line.points)
    headings = np.roll(samples, -1) - np.roll(samples, 1)
    places = np.column_stack([samples.real, samples.imag])
    distances, others = KDTree(places).query(places, k=12, distance_upper_bound=reach)
    others %= count
    between = np.abs(along[others] - along[:, None])
    found = (distances < reach) & (np.minimum(between, ends[-1] - between) > 2 * reach)
    other = others[np.arange(count), found.argmax(axis=1)]
    angles = np.abs(np.angle(headings[other] * headings.conj(), deg=True))
    return Neighbours(nearest, nearest[other], np.where(found.any(axis=1), angles, np.nan))


def _count_ahead(flags: np.ndarray, window: int) -> np.ndarray:
    """How many are set in the window that begins at each, round the loop."""
    return np.convolve(np.resize(flags, len(flags) + window - 1), np.ones(window, int), "valid")
