"""One episode from outside."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from spikeloop._util.style import BLUE, PINK
from spikeloop._util.user_errors import user_errors
from spikeloop.controller import Network
from spikeloop.controller.signals import Action, with_unit
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.world import World
from spikeloop.evaluation.tracing import Episode
from spikeloop.viz.report.findings import Findings, Result, is_active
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


def plot_worst(found: Findings, result: Result, figure: Figure) -> None:
    """The world's own drawing if it has one, over what changed in time."""
    world, episode = found.world, result.worst
    drawn = type(world).plot_episode is not World.plot_episode
    series = [] if type(world).gauges is World.gauges else list(episode.gauges.items())
    if not (drawn and series):
        by_reading = found.controller.network.by_reading(episode.readings)
        for reading, values in zip(world.readings, by_reading, strict=True):
            if reading.count > MOST_VALUES and is_scored_by_return(world):
                # The values of an observation have different units, so their mean says nothing.
                series.append((f"first {MOST_VALUES} of {reading.name}", values[:, :MOST_VALUES]))
                continue
            many = reading.count > MOST_VALUES
            title = with_unit("mean of " * many + reading.name, reading.unit)
            series.append((title, values.mean(axis=1) if many else values))
    series.insert(0, _activity(found.controller.network, episode))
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
    panels, times = make_panels(below, titles, "time (s)"), times_of(found, episode)
    for axes, (_, values) in zip(panels[len(actions) :], series, strict=False):
        axes.plot(times, values, linewidth=0.9)
    for axes, action, values in zip(panels, actions, episode.actions.T, strict=False):
        plot_action(axes, action, times, values)
    if drawings and is_narrow(figure):
        wrap_titles(figure, drawings)


def plot_action(axes: Axes, action: Action, times: np.ndarray, values: np.ndarray) -> None:
    for limit in (action.low, action.high):
        axes.axhline(limit, color=PINK, linestyle="--", linewidth=0.8)
    axes.plot(times, values, color=BLUE, linewidth=0.7)


def _activity(network: Network, episode: Episode) -> tuple[str, np.ndarray]:
    """The spikes that a trial counts, unless no layer has any."""
    active = is_active(episode.outputs)
    spiking = np.repeat([layer.neurons.spiking for layer in network.hidden], network.hidden_sizes)
    if spiking.any():
        return "spikes per step", active[:, spiking].sum(axis=1)
    return "active neurons", active.sum(axis=1)


def times_of(found: Findings, episode: Episode) -> np.ndarray:
    return np.arange(len(episode.actions)) * found.world.dt
