"""A flight, for the report."""

from typing import Any

import numpy as np
from matplotlib.figure import SubFigure
from matplotlib.patches import Circle, Rectangle

from spikeloop._util.style import GREEN, INK, LINE, MUTED, ORANGE
from spikeloop.worlds.arrival import ARRIVAL_RADIUS

STROBE = 0.1


def plot_flight(figure: SubFigure, flight: Any, arm: float, dt: float) -> None:
    title = f"the drone every {STROBE} s, with a mark on its upper side, and its target"
    axes = figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)", title=title)
    box = flight.box[0]
    axes.add_patch(Rectangle(-box, *2 * box, facecolor="none", edgecolor=LINE, linewidth=2))
    axes.add_patch(Circle(flight.target[-1], ARRIVAL_RADIUS, color=ORANGE, alpha=0.3, linewidth=0))
    axes.plot(*flight.position.T, color=GREEN)
    every = round(STROBE / dt)
    centres, angles = flight.position[::every], flight.angle[::every]
    across = arm * np.column_stack([np.cos(angles), np.sin(angles)])
    up = 0.3 * across[:, ::-1] * (-1, 1)
    strokes = np.stack([centres - across, centres + across, centres, centres + up]).transpose(2, 0, 1)
    axes.plot(*strokes, color=MUTED, alpha=0.6, linewidth=1)
    axes.plot(*strokes[:, :, 0], color=INK, linewidth=2)
    axes.annotate("start", centres[0], (8, 8), textcoords="offset points")
