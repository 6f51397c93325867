"""One episode from inside: each layer's outputs, and a convolution's feature maps."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spikeloop._util.style import BLUE, COLOURS, INK, LINE, MUTED, PINK, literal
from spikeloop.controller import Layer
from spikeloop.controller.names import name_of
from spikeloop.controller.signals import with_unit
from spikeloop.viz.layers import by_row, maps_of, raster_of
from spikeloop.viz.report.findings import Findings, Rates, is_active
from spikeloop.viz.report.plots.episodes import MOST_ACTIONS, plot_action, times_of
from spikeloop.viz.report.plots.panels import is_narrow

COLUMNS_PER_INCH = 70
"""Of a raster, which a screen would otherwise thin by dropping spikes."""
MOST_MAPS = 64
"""Of one layer."""
SHADES = LinearSegmentedColormap.from_list("raster", ["white", INK])


def plot_inside(found: Findings, figure: Figure) -> None:
    network, episode, dt = found.controller.network, found.inside, found.world.dt
    actions, times = network.actions[:MOST_ACTIONS], times_of(found, episode)
    heights = [*(1.2 if layer.convolution else 2.0 for layer in network.hidden), 1.3, *[1.1] * len(actions)]
    figure.set_figheight(0.5 + sum(heights))
    grid = figure.add_gridspec(
        len(heights), 2, height_ratios=heights, width_ratios=(3 if is_narrow(figure) else 6, 1)
    )
    top = figure.add_subplot(grid[0, 0])
    column = [top, *(figure.add_subplot(grid[row, 0], sharex=top) for row in range(1, len(heights)))]
    rate, *panels = column[len(network.hidden) :]

    pooled = partial(_pooled, min(len(times), round(COLUMNS_PER_INCH * figure.get_figwidth())))
    outputs, rates, first = network.by_layer(episode.outputs), network.by_layer(found.rates_inside.values), 0
    for index, (layer, raster) in enumerate(zip(network.hidden, column, strict=False)):
        shades = pooled(raster_of(layer, outputs[index]))
        rows = np.arange(shades.shape[1]) + (0 if layer.convolution else first)
        # The lowest number is on top, as on the page of `spikeloop play`.
        box = 0, len(times) * dt, rows[-1] + 0.5, rows[0] - 0.5
        raster.imshow(shades.T, SHADES, aspect="auto", interpolation="none", vmin=0, extent=box)
        raster.set(title=_title(index, layer), ylabel="feature map" if layer.convolution else "neuron")
        raster.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        _plot_rates(figure.add_subplot(grid[index, 1], sharey=raster), layer, rows, rates[index], index == 0)
        active = pooled(is_active(outputs[index]).mean(axis=1)) / (dt if network.spiking else 1)
        colour = COLOURS[index % len(COLOURS)]
        rate.plot(pooled(times), active, linewidth=0.7, color=colour, label=f"layer {index + 1}")
        first += layer.size

    rate.set(
        title="firing rate of a neuron (Hz)" if network.spiking else "share of neurons active", ylim=(0, None)
    )
    rate.legend(loc="upper left", bbox_to_anchor=(1, 1)).set_in_layout(False)
    for axes, action, values in zip(panels, actions, episode.actions.T, strict=False):
        axes.set_title(literal(with_unit(action.name, action.unit)))
        plot_action(axes, action, times, values)
    left_out = f", for the first {len(actions)} actions" * (len(actions) < len(network.actions))
    panels[-1].set_xlabel(f"time (s){left_out}")


def plot_maps(found: Findings, figure: Figure) -> None:
    """Each convolution's feature maps side by side, shaded by how often each neuron was active."""
    network, across = found.controller.network, 4 if is_narrow(figure) else 8
    pairs = zip(network.hidden, network.by_layer(found.rates.values), strict=True)
    sheets = [_tiled(rates.reshape(maps), across) for layer, rates in pairs if (maps := maps_of(layer))]
    heights = [
        0.5 + np.clip(0.85 * figure.get_figwidth() * np.divide(*each.shape), 0.5, 6) for each in sheets
    ]
    figure.set_figheight(sum(heights))
    for index, axes in enumerate(figure.subplots(len(sheets), squeeze=False, height_ratios=heights).flat):
        sheet, shades = sheets[index], SHADES.with_extremes(bad=LINE)
        image = axes.imshow(sheet, shades, aspect="auto", interpolation="none", vmin=0, vmax=sheet.max() or 1)
        axes.set_title(_title(index, network.hidden[index]))
        axes.set_axis_off()
        figure.colorbar(image, ax=axes, aspect=6 * heights[index], pad=0.02, label="share of steps")


def _tiled(maps: np.ndarray, across: int) -> np.ma.MaskedArray:
    """From `[row, column, map]` to one picture, with a masked line around each map."""
    count = min(maps.shape[2], MOST_MAPS)
    spaces = (0, math.ceil(count / across) * across - count), (1, 0), (1, 0)
    tiles = np.pad(np.moveaxis(maps, 2, 0)[:count], spaces, constant_values=np.nan)
    sheet = np.vstack([np.hstack([*tiles[first : first + across]]) for first in range(0, count, across)])
    return np.ma.masked_invalid(np.pad(sheet, (0, 1), constant_values=np.nan))


def _title(index: int, layer: Layer) -> str:
    return literal(f"layer {index + 1}: {name_of(layer)}")


def _pooled(columns: int, values: np.ndarray) -> np.ndarray:
    return np.array([each.mean(axis=0) for each in np.array_split(values, columns)])


def _plot_rates(axes: Axes, layer: Layer, rows: np.ndarray, values: np.ndarray, titled: bool) -> None:
    rates, busy = Rates(by_row(layer, values)), "saturated" if layer.neurons.spiking else "ever on"
    edges = np.append(rows, rows[-1] + 1) - 0.5
    axes.stairs(rates.values, edges, orientation="horizontal", fill=True, color=MUTED)
    for marked, colour, label in ((rates.silent, BLUE, "silent"), (rates.saturated, PINK, busy)):
        if marked:
            axes.plot(rates.values[marked], rows[marked], "o", color=colour, markersize=3, label=label)
    if axes.lines:
        axes.legend(loc="upper right", frameon=True, handletextpad=0, borderaxespad=0)
    if titled:
        axes.set_title("share\nof steps" if is_narrow(axes.figure) else "share of steps")
    axes.set_xlim(-0.05, 1.05)
    axes.tick_params(labelleft=False)
