"""A flight from above and from two sides, for the report."""

from typing import Any

from matplotlib.figure import SubFigure
from matplotlib.patches import Circle

from spikeloop._util.style import GREEN, INK, ORANGE
from spikeloop.worlds.arrival import ARRIVAL_RADIUS

VIEWS = {"from above": (0, 1), "from the side": (0, 2), "from the front": (1, 2)}


def plot_flight(figure: SubFigure, flight: Any) -> None:
    for axes, (title, (across, up)) in zip(figure.subplots(1, len(VIEWS)), VIEWS.items(), strict=True):
        path = flight.position[:, [across, up]]
        axes.add_patch(Circle((0, 0), ARRIVAL_RADIUS, color=ORANGE, alpha=0.3, linewidth=0))
        axes.plot(*path.T, color=GREEN)
        axes.plot(*path[0], "o", color=INK, markersize=4)
        axes.annotate("start", path[0], (6, 4), textcoords="offset points")
        axes.set(title=title, xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)")
        axes.set_aspect("equal", "datalim")
