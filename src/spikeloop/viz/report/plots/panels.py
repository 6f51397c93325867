"""Small plots, side by side."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from spikeloop._util.style import WIDTH, literal

ROW_HEIGHT = 1.9
MOST_PANELS = 24
LETTERS_PER_INCH = 14


def is_narrow(figure: Figure | SubFigure) -> bool:
    return bool(figure.bbox.width / figure.dpi < WIDTH / 2)


def columns_in(figure: Figure | SubFigure) -> int:
    return 2 if is_narrow(figure) else 4


def rows_for(figure: Figure | SubFigure, panels: int) -> int:
    return math.ceil(min(panels, MOST_PANELS) / columns_in(figure))


def make_panels(
    figure: Figure | SubFigure, titles: Sequence[str], x_label: str, columns: int | None = None
) -> list[Axes]:
    """One for each title, up to the limit."""
    shown, panels = titles[:MOST_PANELS], []
    columns = columns or columns_in(figure)
    letters = 22 if is_narrow(figure) and columns > 1 else 30
    grid = figure.add_gridspec(math.ceil(len(shown) / columns), min(columns, len(shown)))
    for index, title in enumerate(shown):
        lines = textwrap.wrap(title, letters, max_lines=math.ceil(60 / letters), placeholder="…")
        panels.append(figure.add_subplot(grid[index], title="\n".join(map(literal, lines))))
    for axes in panels[-columns:]:
        axes.set_xlabel(x_label)
    if len(shown) < len(titles):
        figure.supxlabel(f"The first {len(shown)} of {len(titles)}", fontsize="medium")
    return panels


def wrap_titles(figure: Figure, plots: Sequence[Axes]) -> None:
    """Break each title to the width of its plot, for drawings that were made with a wide figure in mind."""
    ConstrainedLayoutEngine().execute(figure)
    for axes in plots:
        letters = max(1, int(LETTERS_PER_INCH * axes.bbox.width / figure.dpi))
        for place in ("left", "center", "right"):
            title = axes.get_title(place)
            # A break would spoil mathematics.
            if title and "$" not in title:
                axes.set_title(
                    textwrap.fill(title, letters, break_long_words=False), loc=place, fontsize="medium"
                )
