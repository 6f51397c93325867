"""Circuits from files: a closed centre line, and the road's width on each side of it."""

import math
import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.tables import Table, open_table
from spikeloop.worlds.racer.centre_line import require_loop, require_one_lap, spaced

HALF_WIDTH = 0.8
FEWEST_POINTS, MOST_POINTS = 4, 50_000
"""The most is for all the files of a folder together."""
SHORTEST, LONGEST = 8.0, 10_000.0
NARROWEST, WIDEST = 0.1, 25.0
SUFFIXES = ".csv", ".tsv"
FULL_SCALE_HALF_WIDTH, FULL_SCALE_LENGTH, FULL_SCALE_SPACING = 3.0, 2000.0, 0.9

_METRES = "(_m|_metres|_meters)?"
_SIDE = "(((w|width|track_width|w_tr|tr|half_width)_?)?{0}(_?width)?|w_{0:.1})" + _METRES
COLUMNS = {
    "x": f"(pos_?)?x(_ref)?{_METRES}",
    "y": f"(pos_?)?y(_ref)?{_METRES}",
    "right": _SIDE.format("right"),
    "left": _SIDE.format("left"),
    "width": f"(track_|road_)?width{_METRES}",
}
UNNAMED = {2: ("x", "y"), 4: ("x", "y", "right", "left")}


@dataclass(frozen=True, eq=False)
class Circuit:
    """In metres, with the first point at the origin."""

    name: str
    points: np.ndarray
    half_widths: np.ndarray
    """For each point: to the right, and to the left."""

    @property
    def length(self) -> float:
        return float(_steps(self.points).sum())


def read_circuits(source: str | PathLike[str], scale: float | None = None) -> list[Circuit]:
    """The circuit in a file, or those in a folder's CSV and TSV files."""
    if scale is not None and not 0 < scale < math.inf:
        raise SpikeloopError(f"The scale must be positive, as in --scale 0.1 for 1:10, not {scale}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise SpikeloopError(f"There is no track file or folder at {path}.")
    files = [path]
    if path.is_dir():
        files = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in SUFFIXES)
    if not files:
        raise SpikeloopError(f"The folder {path} holds no {' or '.join(SUFFIXES)} file.")
    circuits: list[Circuit] = []
    for file in files:
        circuits.append(_read(file, scale, MOST_POINTS - sum(len(each.points) for each in circuits)))
    return circuits


def _read(path: Path, scale: float | None, room: int) -> Circuit:
    with open_table(path, COLUMNS, ("x", "y")) as table:
        lines, values = _rows(table, room)
    points, widths = values[:, :2] - values[:1, :2], values[:, 2:]
    kept = _distinct(points)
    if len(kept) < FEWEST_POINTS:
        where = f", the last on line {lines[-1]}" if len(lines) else ""
        raise SpikeloopError(
            f"{path} has too few points: {len(kept)} different ones{where}. A track needs {FEWEST_POINTS}."
        )
    # A last point that repeats the first closes the loop, however long the last straight is.
    returns = not points[-1].any()
    lines, points, widths, as_written = lines[kept], points[kept], widths[kept], values[kept, :2]
    half_width = float(np.median(widths.mean(axis=1))) if widths.size else HALF_WIDTH / (scale or 1)
    # Rows out of order make a line long, so its shape is judged before its size.
    require_loop(path, lines, as_written, half_width, returns)
    if scale is None:
        _refuse_full_scale(path, points, widths)
    points, widths = points * (scale or 1), widths * (scale or 1)
    if not SHORTEST <= (length := _steps(points).sum()) <= LONGEST:
        raise SpikeloopError(
            f"{path} is {length:.4g} m long, and a track must be from {SHORTEST:g} to {LONGEST:,.0f} m. "
            "Give x and y in metres, or resize it with --scale."
        )
    if not widths.size:
        unused = [name for index, name in enumerate(table.headings) if index not in table.columns.values()]
        ignored = f" These columns are ignored: {', '.join(unused)}." * bool(unused)
        warnings.warn(
            f"{path.name} gives no widths, so its road is {HALF_WIDTH} m each side.{ignored}", stacklevel=2
        )
        widths = np.full(points.shape, HALF_WIDTH)
    # One side may be 0, where the line runs along an edge.
    mean = widths.mean(axis=1)
    if (wrong := (widths < 0).any(axis=1) | (mean < NARROWEST) | (widths > WIDEST).any(axis=1)).any():
        right, left = widths[wrong.argmax()]
        raise table.fault(
            lines[wrong.argmax()],
            f"makes the road {right:g} m wide on the right and {left:g} m on the left. Each must be "
            f"from 0 to {WIDEST:g} m, and both together at least {2 * NARROWEST:g} m",
        )
    require_one_lap(path, lines, as_written, half_width)
    return Circuit(path.name, points, widths)


def _rows(table: Table, room: int) -> tuple[np.ndarray, np.ndarray]:
    """The line numbers, and x and y with the right and left widths if there are any."""
    if not table.headings:
        if table.width not in UNNAMED:
            raise SpikeloopError(
                f"{table.path} has {table.width} columns and no header that names x and y. Add one, such as "
                "x_m, y_m, w_tr_right_m, w_tr_left_m."
            )
        table.columns = {name: index for index, name in enumerate(UNNAMED[table.width])}
    sides = [side for side in ("right", "left") if side in table.columns]
    if len(sides) == 1:
        raise SpikeloopError(f"{table.path} gives the width on the {sides[0]} only. Give both, or neither.")
    halved = not sides and "width" in table.columns
    lines: list[int] = []
    rows: list[list[float | None]] = []
    for line, row in table.rows():
        if len(rows) == room:
            raise table.fault(line, f"is past the limit of {MOST_POINTS:,} points in all. Thin them out")
        lines.append(line)
        rows.append([row["x"], row["y"], *([row["width"] / 2] * 2 if halved else map(row.get, sides))])
    values = np.array(rows, float).reshape(len(rows), 4 if sides or halved else 2)
    if sides and not table.headings and not (values % 1).any():
        raise SpikeloopError(
            f"{table.path} has four whole numbers in each row, which may be two with decimal commas. Add a "
            "header, or separate the cells with semicolons."
        )
    if (huge := np.abs(values).max(axis=1, initial=0) > 1e12).any():
        raise table.fault(lines[huge.argmax()], "has a number far too large for a track")
    return np.array(lines), values


def _steps(points: np.ndarray) -> np.ndarray:
    """From each point to the next. The last closes the loop."""
    return np.hypot(*(np.roll(points, -1, axis=0) - points).T)


def _distinct(points: np.ndarray) -> np.ndarray:
    """The indices left when repeats go, also those that differ by rounding, and the first at the end."""
    steps = _steps(points)
    if not steps.any():
        return np.arange(min(1, len(points)))
    return spaced(points, 0.01 * float(np.median(steps[steps > 0])))


def _refuse_full_scale(path: Path, points: np.ndarray, widths: np.ndarray) -> None:
    steps = _steps(points)
    if widths.size:
        half_width = float(np.median(widths.mean(axis=1)))
        if half_width <= FULL_SCALE_HALF_WIDTH:
            return
        size, scale = f"{2 * half_width:.3g} m wide", 1.1 / half_width
    else:
        if steps.sum() <= FULL_SCALE_LENGTH or np.median(steps) <= FULL_SCALE_SPACING:
            return
        size, scale = f"{steps.sum():,.0f} m long", 500 / steps.sum()
    raise SpikeloopError(
        f"{path} looks like a full-scale circuit: it is {size}, and the car is a model at 1:10. Try "
        f"--scale {scale:.1g}, or --scale 1 to drive it as it is."
    )
