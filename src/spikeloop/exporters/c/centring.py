"""Takes a large offset off a reading before the weights meet it. Float32 could not cancel it after them."""

from typing import NamedTuple

import numpy as np

from spikeloop.controller import Controller, Network
from spikeloop.fixed.rounding import FAR_FROM_ZERO


class Centred(NamedTuple):
    network: Network
    """Gives the controller's results when it reads each value less its centre."""
    centres: np.ndarray
    """For each value, in float32. Most are 0."""


def centred(controller: Controller) -> Centred:
    network, middle = controller.network, np.median(controller.recording.readings, axis=0)
    centres = np.where(np.abs(middle) > FAR_FROM_ZERO * network.typical_sizes, middle, 0).astype(np.float32)
    first, *rest = (layer.bias for layer in network.layers)
    return Centred(network.with_biases([first + centres @ network.weights_for_si[0], *rest]), centres)
