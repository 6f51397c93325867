"""How figures look, in a report and in the manual."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

GREEN, VIOLET, ORANGE, BLUE, PINK = COLOURS = "#007f6d", "#6b4fe0", "#ec7400", "#1677e8", "#d6246e"
INK, MUTED, LINE = "#182033", "#5a667e", "#d9dde7"
WIDTH, PHONE_WIDTH = 10.0, 4.4
"""In inches. At the second, text can still be read on a screen of 360 pixels."""

_STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.color": INK,
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], MUTED),
    # Text stays editable, and the same figure gives the same file.
    "svg.fonttype": "none",
    "svg.hashsalt": "spikeloop",
}


def as_svg(draw: Callable[[Figure], None], width: float = WIDTH) -> bytes:
    return _rendered(draw, width, format="svg", metadata={"Date": None})


def as_png(draw: Callable[[Figure], None]) -> bytes:
    return _rendered(draw, WIDTH, format="png")


def _rendered(draw: Callable[[Figure], None], width: float, **options: Any) -> bytes:
    """Whatever the caller has set in Matplotlib neither counts nor changes."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The viewer's fonts draw the text, so ours need not have every script.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if width < WIDTH:
            # A world's drawing need not have been made for a phone, and is then shown without the layout.
            warnings.filterwarnings("ignore", "constrained_layout not applied")
        figure = Figure((width, 4), layout="constrained")
        draw(figure)
        figure.savefig(file, dpi=150, **options)
    return file.getvalue()


def literal(text: str) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return "".join(each if each.isprintable() else " " for each in text).replace("$", r"\$")
