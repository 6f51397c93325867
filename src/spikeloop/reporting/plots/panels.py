"""Small plots, side by side."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from spikeloop.style import literal

COLUMNS, ROW_HEIGHT = 4, 1.9
MOST_PANELS = 24


def rows_for(panels: int) -> int:
    return math.ceil(min(panels, MOST_PANELS) / COLUMNS)


def make_panels(figure: Figure | SubFigure, titles: Sequence[str], x_label: str) -> list[Axes]:
    """One for each title, up to the limit."""
    shown, panels = titles[:MOST_PANELS], []
    grid = figure.add_gridspec(rows_for(len(shown)), min(COLUMNS, len(shown)))
    for index, title in enumerate(shown):
        lines = textwrap.wrap(title, 30, max_lines=2, placeholder="…")
        panels.append(figure.add_subplot(grid[index], title="\n".join(map(literal, lines))))
    for axes in panels[-COLUMNS:]:
        axes.set_xlabel(x_label)
    if len(shown) < len(titles):
        figure.supxlabel(f"The first {len(shown)} of {len(titles)}", fontsize="medium")
    return panels
