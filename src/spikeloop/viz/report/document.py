"""One HTML file that holds the text, the tables and the figures."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import jinja2
import numpy as np

from spikeloop._util.style import PHONE_WIDTH
from spikeloop.controller.convolution import Image
from spikeloop.controller.names import name_of
from spikeloop.core.imperfections import describe
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.trial import Figure
from spikeloop.training.health import SATURATED
from spikeloop.viz.layers import maps_of
from spikeloop.viz.report.damage import SETS
from spikeloop.viz.report.findings import Findings, Rates
from spikeloop.viz.report.plots import draw_figures
from spikeloop.viz.report.plots.inside import MOST_MAPS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("spikeloop.viz.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


class _Layer(NamedTuple):
    """A row of the table of hidden layers."""

    name: str
    neurons: range
    maps: Image | None
    rates: Rates


def document(found: Findings, figures: Mapping[str, bytes]) -> str:
    """The page also holds each figure drawn again for a phone, where the wide one could not be read."""
    network, origin = found.controller.network, found.controller.origin
    ends, rates = np.cumsum(network.hidden_sizes), network.by_layer(found.rates.values)
    layers = [
        _Layer(name_of(layer), range(end - layer.size, end), maps_of(layer), Rates(values))
        for layer, end, values in zip(network.hidden, ends, rates, strict=True)
    ]
    return _TEMPLATES.get_template("report.html").render(
        **vars(found),
        network=network,
        origin=origin,
        by_return=is_scored_by_return(found.world),
        flaws=describe(found.imperfections.present()),
        tables=[list(group) for _, group in groupby(found.results, lambda each: list(each.score.figures))],
        images=_encoded(figures),
        phone_images=_encoded(draw_figures(found, PHONE_WIDTH)),
        interval=_interval,
        layers=layers,
        place_of=partial(_place_of, layers),
        most_maps=MOST_MAPS,
        sets=SETS,
        saturated=SATURATED,
    )


def _place_of(layers: list[_Layer], neuron: int) -> tuple[int, str]:
    """Its layer's number, and where it lies if that is a convolution."""
    number, layer = next(each for each in enumerate(layers, start=1) if neuron in each[1].neurons)
    if not layer.maps:
        return number, ""
    row, column, channel = np.unravel_index(layer.neurons.index(neuron), layer.maps)
    return number, f"map {channel} ({row}, {column})"


def _encoded(figures: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(svg).decode() for name, svg in figures.items()}


def _interval(figure: Figure) -> str:
    return " to ".join(str(replace(figure, value=end)) for end in figure.interval or ())
