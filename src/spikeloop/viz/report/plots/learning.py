"""Learning curves."""

from matplotlib.figure import Figure

from spikeloop._util.style import GREEN, INK, MUTED, ORANGE, VIOLET
from spikeloop.controller import Origin
from spikeloop.viz.report.curves import Curves
from spikeloop.viz.report.plots.panels import ROW_HEIGHT, make_panels, rows_for


def plot_learning(curves: Curves, origin: Origin, figure: Figure) -> None:
    weights = origin.recipe.get("weights", {})
    lines = [
        ("gradient norm, unclipped", curves.gradient_norm, INK),
        ("loss", curves.loss, INK),
        *(
            (f"cost: {name} (weight {weights.get(name, 1):g})", values, VIOLET)
            for name, values in curves.cost.items()
            if weights.get(name, 1)
        ),
        *((name, values, GREEN) for name, values in curves.gauges.items()),
    ]
    figure.set_figheight(0.3 + ROW_HEIGHT * rows_for(figure, len(lines)))
    panels = make_panels(figure, [title for title, _, _ in lines], "update")
    if (curves.largest_gradient_norm > curves.gradient_norm).any():
        panels[0].plot(curves.update, curves.largest_gradient_norm, color=ORANGE, linewidth=0.6)
    if (curves.gradient_norm > 0).any():
        panels[0].set_yscale("log")
    for axes, (_, values, colour) in zip(panels, lines, strict=False):
        axes.plot(curves.update, values, color=colour, marker="." if len(values) < 20 else "")
        axes.axvline(origin.update or 0, color=MUTED, linestyle=":", linewidth=1)
