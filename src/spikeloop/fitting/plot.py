"""The held-out part of a log, beside the world's predictions of it."""

import numpy as np
from matplotlib.figure import Figure

from spikeloop._util.style import GREEN, MUTED, ORANGE, WIDTH, as_png, literal
from spikeloop.controller.signals import value_names, with_unit
from spikeloop.core.world import World
from spikeloop.fitting.forecast import Forecast
from spikeloop.fitting.result import HeldOut

MOST_READINGS, MOST_STEPS = 12, 400


def plot(world: World, found: Forecast, held_out: HeldOut) -> bytes:
    """A PNG, with a row for each reading: its course, and the errors."""
    names, horizon = value_names(world.readings), round(held_out.horizon / world.dt)
    shown = sorted(
        sorted(held_out.readings, key=lambda name: -_badness(held_out, name))[:MOST_READINGS], key=names.index
    )

    def draw(figure: Figure) -> None:
        figure.set_size_inches(WIDTH, 1 + 1.3 * len(shown))
        rows = figure.subplots(max(1, len(shown)), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
        for (course, errors), name in zip(rows, shown, strict=False):
            logged, fitted, before, _ = (each[:MOST_STEPS, names.index(name)] for each in found)
            steps = np.flatnonzero(~np.isnan(logged))
            # Each prediction is a line of its own.
            breaks = np.flatnonzero(np.diff(steps // horizon)) + 1
            times, dots = world.dt * (steps + 1), {"linestyle": "", "marker": ".", "markersize": 2.5}
            course.plot(times, logged[steps], color=MUTED, label="log", **dots)
            for label, colour, values in (("at the start", ORANGE, before), ("fitted", GREEN, fitted)):
                lines = (np.insert(each, breaks, np.nan) for each in (times, values[steps]))
                course.plot(*lines, color=colour, label=label)
                errors.plot(times, (logged - values)[steps], color=colour, **dots)
            course.set_title(literal(with_unit(name, held_out.readings[name].unit)))
            errors.set_title("log minus prediction")
        for axes in rows[-1]:
            axes.set_xlabel("time in the part that was not fitted (s)")
        figure.legend(
            *rows[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3, markerscale=3
        )
        title = f"{world.name}: predictions of up to {held_out.horizon:.3g} s ahead"
        figure.suptitle(literal(title), x=0.01, ha="left")

    return as_png(draw)


def _badness(held_out: HeldOut, name: str) -> float:
    errors = held_out.readings[name]
    return (errors.error or 0) / errors.spread
