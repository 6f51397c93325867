"""One HTML file that holds the text, the tables and the figures."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import jinja2
import numpy as np

from spikeloop._util.style import PHONE_WIDTH
from spikeloop.core.imperfections import describe
from spikeloop.core.trial import Figure
from spikeloop.training.health import SATURATED
from spikeloop.viz.report.damage import SETS
from spikeloop.viz.report.findings import Findings
from spikeloop.viz.report.plots import draw_figures

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("spikeloop.viz.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def document(found: Findings, figures: Mapping[str, bytes]) -> str:
    """The page also holds each figure drawn again for a phone, where the wide one could not be read."""
    network, origin = found.controller.network, found.controller.origin
    ends = np.cumsum(network.hidden_sizes)
    return _TEMPLATES.get_template("report.html").render(
        **vars(found),
        network=network,
        origin=origin,
        flaws=describe(found.imperfections.present()),
        tables=[list(group) for _, group in groupby(found.results, lambda each: list(each.score.figures))],
        images=_encoded(figures),
        phone_images=_encoded(draw_figures(found, PHONE_WIDTH)),
        interval=_interval,
        layer_of=lambda neuron: 1 + np.searchsorted(ends, neuron, side="right"),
        sets=SETS,
        saturated=SATURATED,
    )


def _encoded(figures: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(svg).decode() for name, svg in figures.items()}


def _interval(figure: Figure) -> str:
    return " to ".join(str(replace(figure, value=end)) for end in figure.interval or ())
