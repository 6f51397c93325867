"""Results against the number of silenced neurons."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikeloop._util.style import GREEN, INK, PINK
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.trial import Score
from spikeloop.core.world import World
from spikeloop.viz.report.damage import SETS, Damage
from spikeloop.viz.report.plots.panels import is_narrow, make_panels


def plot_lesions(damage: Damage, world: World, figure: Figure) -> None:
    columns, height = (1, 5.2) if is_narrow(figure) else (2, 3.2)
    figure.set_figheight(height)
    lesions = damage.random_sets
    counts = np.array([len(each.neurons) for each in lesions]).reshape(-1, SETS)
    # Apart, so that equal results still show as five dots.
    apart = counts + np.linspace(-1, 1, SETS) * counts.max() / 80
    series = _series([each.score for each in lesions], world)
    panels = make_panels(figure, list(series), "silenced neurons", columns)
    for axes, results in zip(panels, series.values(), strict=True):
        values = np.array(results, float).reshape(-1, SETS)
        axes.plot(counts[:, 0], values.mean(axis=1), color=INK, label="mean")
        axes.plot(apart.ravel(), values.ravel(), "o", color=GREEN, alpha=0.7, markersize=4, label="one set")
        if (lost := apart[~np.isfinite(values)]).size:
            top = np.full(lost.size, 0.97)
            axes.plot(lost, top, "^", color=PINK, transform=axes.get_xaxis_transform(), label="not finite")
            axes.legend(handles=axes.lines[-1:], loc="center left")
        axes.set_xticks(counts[:, 0])
    if not is_scored_by_return(world):
        panels[0].set_ylim(-0.04, 1.04)
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].legend(loc="best" if is_scored_by_return(world) else "lower left")


def _series(scores: list[Score], world: World) -> dict[str, list[float]]:
    """By the title of their panel."""
    if is_scored_by_return(world):
        names = ("mean_return", "mean_steps")
        return {scores[0].figures[name].label: [each[name] for each in scores] for name in names}
    success = "episodes that succeed" if world.trials() else "episodes that are not lost"
    return {
        success: [each.success for each in scores],
        "penalty (lower is better)": [each.penalty for each in scores],
    }
