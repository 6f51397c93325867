"""Results against the number of silenced neurons."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikeloop._util.style import GREEN, INK, PINK
from spikeloop.viz.report.damage import SETS, Damage
from spikeloop.viz.report.plots.panels import is_narrow, make_panels


def plot_lesions(damage: Damage, has_trials: bool, figure: Figure) -> None:
    columns, height = (1, 5.2) if is_narrow(figure) else (2, 3.2)
    figure.set_figheight(height)
    lesions = damage.random_sets
    counts = np.array([len(each.neurons) for each in lesions]).reshape(-1, SETS)
    # Apart, so that equal results still show as five dots.
    apart = counts + np.linspace(-1, 1, SETS) * counts.max() / 80
    success = "episodes that succeed" if has_trials else "episodes that are not lost"
    panels = make_panels(figure, [success, "penalty (lower is better)"], "silenced neurons", columns)
    for axes, name in zip(panels, ("success", "penalty"), strict=True):
        values = np.array([getattr(each.score, name) for each in lesions], float).reshape(-1, SETS)
        axes.plot(counts[:, 0], values.mean(axis=1), color=INK, label="mean")
        axes.plot(apart.ravel(), values.ravel(), "o", color=GREEN, alpha=0.7, markersize=4, label="one set")
        if (lost := apart[~np.isfinite(values)]).size:
            top = np.full(lost.size, 0.97)
            axes.plot(lost, top, "^", color=PINK, transform=axes.get_xaxis_transform(), label="not finite")
            axes.legend(handles=axes.lines[-1:], loc="center left")
        axes.set_xticks(counts[:, 0])
    panels[0].set_ylim(-0.04, 1.04)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].legend(loc="lower left")
