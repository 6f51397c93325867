"""How the report and the page show a hidden layer's outputs over time."""

import numpy as np

from spikeloop.controller import Layer
from spikeloop.controller.convolution import Image


def maps_of(layer: Layer) -> Image | None:
    """The rows and the columns of a convolution's feature maps, and their number."""
    return (*layer.convolution.positions, layer.weight.shape[1]) if layer.convolution else None


def by_row(layer: Layer, values: np.ndarray) -> np.ndarray:
    """The last axis, which has the layer's neurons, as a raster's rows: a feature map gets one, its mean."""
    maps = maps_of(layer)
    return values.reshape(*values.shape[:-1], -1, maps[2]).mean(axis=-2) if maps else values


def raster_of(layer: Layer, outputs: np.ndarray) -> np.ndarray:
    """From `[step, neuron]` to `[step, row]`, where the strongest output is 1, and silence is 0."""
    sizes = np.nan_to_num(np.abs(outputs))
    # As on a live page, large sizes are compressed, so that one peak does not blank the rest.
    shades = by_row(layer, sizes / (1 + sizes))
    return shades / (shades.max() or 1)
