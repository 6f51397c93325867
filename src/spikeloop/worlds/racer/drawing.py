"""A drive and what the camera saw of it, for the report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import SubFigure
from numpy.typing import ArrayLike

from spikeloop._util.style import BLUE, INK, LINE, ORANGE
from spikeloop.worlds.racer.state import TOP_SPEED, RacerState

MOMENTS = "ABC"


def plot_drive(
    figure: SubFigure,
    drive: RacerState,
    points: np.ndarray,
    half_widths: np.ndarray,
    resolution: tuple[int, int],
    dt: float,
) -> None:
    grid = figure.add_gridspec(len(MOMENTS), 3, width_ratios=(2.8, 1, 1))
    axes = figure.add_subplot(grid[:, 0], xlabel="x (m)", ylabel="y (m)", title="the car's path")
    axes.set_aspect("equal", "datalim")
    _plot_road(axes, points, half_widths)
    path = np.column_stack([drive.x, drive.y])
    pieces = list(np.stack([path[:-1], path[1:]], axis=1))
    # The scale begins at the cruise, so that the standing start does not take up the whole scale.
    speeds = Normalize(min(np.quantile(drive.speed, 0.05), 0.8 * TOP_SPEED), TOP_SPEED)
    line = LineCollection(
        pieces, array=drive.speed[1:], norm=speeds, cmap="plasma_r", linewidth=2.2, capstyle="round", zorder=2
    )
    axes.add_collection(line)
    figure.colorbar(line, ax=axes, label="speed (m/s)", extend="min", shrink=0.8)
    if (off_road := drive.off_road()).any():
        axes.plot(*path[off_road].T, "x", color=INK, markersize=4, label="off the road")
        axes.legend()
    axes.annotate("start", path[0], (6, 0), textcoords="offset points")

    steps = np.linspace(0, len(path) - 1, len(MOMENTS) + 2)[1:-1].astype(int)
    for row, (letter, step) in enumerate(zip(MOMENTS, steps, strict=True)):
        axes.plot(*path[step], "o", color=INK, markersize=4)
        axes.annotate(letter, path[step], (6, 4), textcoords="offset points", weight="bold")
        levels, events = (figure.add_subplot(grid[row, column], xticks=[], yticks=[]) for column in (1, 2))
        levels.imshow(
            _upright(np.exp(drive.pixels.level[step]), resolution),
            "gray",
            vmin=0,
            vmax=1,
            interpolation="none",
        )
        levels.set_title(f"{letter}, at {step * dt:.1f} s")
        polarity = _upright(drive.pixels.on[step] - drive.pixels.off[step], resolution)
        events.imshow(
            polarity, ListedColormap([BLUE, "#f2f3f6", ORANGE]), vmin=-1, vmax=1, interpolation="none"
        )
        events.set_title("ON orange, OFF blue")
        for each in (levels, events):
            each.spines[:].set_visible(False)


def _plot_road(axes: Axes, points: np.ndarray, half_widths: np.ndarray) -> None:
    """Piece by piece, since offset edges cross in tight bends. Each reaches back round its first corner."""
    ends = np.roll(points, -1, axis=0)
    across = (ends - points)[:, ::-1] * (-1, 1) / np.hypot(*(ends - points).T)[:, None]
    edges = []
    for widths in (-half_widths[:, :1], half_widths[:, 1:]):
        start = [points + widths * each for each in (np.roll(across, 1, axis=0), across)]
        edges.append([*start, ends + np.roll(widths, -1, axis=0) * across])
    pieces = list(np.stack([*edges[0], *edges[1][::-1]], axis=1))
    axes.add_collection(PolyCollection(pieces, color=LINE, linewidth=0.3))


def _upright(pixels: ArrayLike, resolution: tuple[int, int]) -> np.ndarray:
    return np.asarray(pixels).reshape(resolution[::-1])[::-1, ::-1]
