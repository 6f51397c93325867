"""What reports, pages and exported C call a layer."""

from spikeloop.controller.layer import Layer
from spikeloop.controller.neurons.own import Own


def name_of(layer: Layer) -> str:
    """It goes before the word "neurons", as "recurrent LIF" does."""
    model = layer.neurons.model if isinstance(layer.neurons, Own) else layer.neurons
    wiring = "recurrent " * (layer.recurrent is not None) + "convolutional " * bool(layer.convolution)
    return wiring + model.name
