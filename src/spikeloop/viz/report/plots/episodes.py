"""Single episodes, from outside and from inside."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure

from spikeloop._util.style import BLUE, COLOURS, INK, MUTED, ORANGE, PINK, literal
from spikeloop._util.user_errors import user_errors
from spikeloop.controller.signals import Action, with_unit
from spikeloop.core.world import World
from spikeloop.evaluation.tracing import Episode
from spikeloop.viz.report.findings import Findings, Result
from spikeloop.viz.report.plots.panels import (
    MOST_PANELS,
    ROW_HEIGHT,
    is_narrow,
    make_panels,
    rows_for,
    wrap_titles,
)

DRAWING_HEIGHT = 3.8
MOST_ACTIONS, MOST_VALUES = MOST_PANELS // 2, 16
COLUMNS_PER_INCH = 70
"""Of the raster, which a screen would otherwise thin by dropping spikes."""


def plot_worst(found: Findings, result: Result, figure: Figure) -> None:
    """The world's own drawing if it has one, over what changed in time."""
    world, episode = found.world, result.worst
    drawn = type(world).plot_episode is not World.plot_episode
    series = [] if type(world).gauges is World.gauges else list(episode.gauges.items())
    if not (drawn and series):
        by_reading = found.controller.network.by_reading(episode.readings)
        for reading, values in zip(world.readings, by_reading, strict=True):
            many = reading.count > MOST_VALUES
            title = with_unit("mean of " * many + reading.name, reading.unit)
            series.append((title, values.mean(axis=1) if many else values))
    series.insert(0, (_activity_title(found), (episode.outputs > 0).sum(axis=1)))
    actions = world.actions[:MOST_ACTIONS]
    titles = [*(with_unit(each.name, each.unit) for each in actions), *(title for title, _ in series)]

    heights = DRAWING_HEIGHT * drawn, 0.3 + ROW_HEIGHT * rows_for(figure, len(titles))
    figure.set_figheight(sum(heights))
    below: Figure | SubFigure = figure
    if drawn:
        above, below = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
        with user_errors(f"{type(world).__name__}.plot_episode"):
            world.under(result.trial.conditions).plot_episode(above, episode.kept)
    drawings = figure.get_axes()
    panels, times = make_panels(below, titles, "time (s)"), _times(found, episode)
    for axes, (_, values) in zip(panels[len(actions) :], series, strict=False):
        axes.plot(times, values, linewidth=0.9)
    for axes, action, values in zip(panels, actions, episode.actions.T, strict=False):
        _plot_action(axes, action, times, values)
    if drawings and is_narrow(figure):
        wrap_titles(figure, drawings)


def plot_inside(found: Findings, figure: Figure) -> None:
    network, episode = found.controller.network, found.inside
    actions, times = network.actions[:MOST_ACTIONS], _times(found, episode)
    heights = [3.6, 1.3, *[1.1] * len(actions)]
    figure.set_figheight(0.5 + sum(heights))
    grid = figure.add_gridspec(
        len(heights), 2, height_ratios=heights, width_ratios=(3 if is_narrow(figure) else 6, 1)
    )
    raster = figure.add_subplot(grid[0, 0], ylabel="neuron", title="spikes" if network.spiking else "outputs")
    rate, *panels = (figure.add_subplot(grid[row, 0], sharex=raster) for row in range(1, len(heights)))

    shades = LinearSegmentedColormap.from_list("raster", ["white", INK])
    # Neuron 0 is on top, as on the page of `spikeloop play`.
    box = 0, len(times) * found.world.dt, episode.outputs.shape[1] - 0.5, -0.5
    pooled = partial(_pooled, min(len(times), round(COLUMNS_PER_INCH * figure.get_figwidth())))
    outputs = pooled(np.nan_to_num(episode.outputs, posinf=0))
    raster.imshow(outputs.T, shades, aspect="auto", interpolation="none", vmin=0, extent=box)
    _plot_rates(figure.add_subplot(grid[0, 1], sharey=raster), found)
    for end in np.cumsum(network.hidden_sizes)[:-1]:
        raster.axhline(end - 0.5, color=ORANGE, linewidth=0.8)

    for number, layer in enumerate(network.by_layer(pooled(episode.outputs > 0)), start=1):
        values = layer.mean(axis=1) / (found.world.dt if network.spiking else 1)
        rate.plot(
            pooled(times),
            values,
            linewidth=0.7,
            color=COLOURS[(number - 1) % len(COLOURS)],
            label=f"layer {number}",
        )
    rate.set(
        title="firing rate of a neuron (Hz)" if network.spiking else "share of neurons active", ylim=(0, None)
    )
    rate.legend(loc="upper left", bbox_to_anchor=(1, 1)).set_in_layout(False)
    for axes, action, values in zip(panels, actions, episode.actions.T, strict=False):
        axes.set_title(literal(with_unit(action.name, action.unit)))
        _plot_action(axes, action, times, values)
    left_out = f", for the first {len(actions)} actions" * (len(actions) < len(network.actions))
    panels[-1].set_xlabel(f"time (s){left_out}")


def _pooled(columns: int, values: np.ndarray) -> np.ndarray:
    return np.array([each.mean(axis=0) for each in np.array_split(values, columns)])


def _plot_rates(axes: Axes, found: Findings) -> None:
    rates, busy = found.rates_inside, "saturated" if found.controller.network.spiking else "ever on"
    axes.stairs(
        rates.values, np.arange(rates.values.size + 1) - 0.5, orientation="horizontal", fill=True, color=MUTED
    )
    for neurons, colour, label in ((rates.silent, BLUE, "silent"), (rates.saturated, PINK, busy)):
        axes.plot(rates.values[neurons], neurons, "o", color=colour, markersize=3, label=label)
    axes.set(xlim=(-0.05, 1.05), title="share\nof steps" if is_narrow(axes.figure) else "share of steps")
    axes.tick_params(labelleft=False)
    axes.legend(loc="upper right", frameon=True, handletextpad=0, borderaxespad=0)


def _plot_action(axes: Axes, action: Action, times: np.ndarray, values: np.ndarray) -> None:
    for limit in (action.low, action.high):
        axes.axhline(limit, color=PINK, linestyle="--", linewidth=0.8)
    axes.plot(times, values, color=BLUE, linewidth=0.7)


def _activity_title(found: Findings) -> str:
    return "spikes per step" if found.controller.network.spiking else "active neurons"


def _times(found: Findings, episode: Episode) -> np.ndarray:
    return np.arange(len(episode.actions)) * found.world.dt
