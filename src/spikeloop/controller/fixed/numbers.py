"""A layer's constants as the C uses them, in float or as integers."""

from dataclasses import dataclass

import numpy as np

from spikeloop.controller.layer import Layer
from spikeloop.controller.network import Network
from spikeloop.controller.neurons.alif import ALIF
from spikeloop.controller.neurons.base import Leaky
from spikeloop.controller.neurons.cuba import CubaLIF


@dataclass(frozen=True, eq=False)
class LayerNumbers:
    """As integers, each neuron has a unit that its top weight just fits. What a model lacks is 0."""

    kind: str
    weight: np.ndarray
    recurrent: np.ndarray | None
    bias: np.ndarray
    """Like the weights, it is already multiplied by the share of its input that the synapse lets in. A
    convolution's are not, since neurons with different synapses share its weights."""
    synapse_decay: np.ndarray
    decay: np.ndarray
    threshold: np.ndarray
    adaptation: np.ndarray
    adaptation_decay: np.ndarray
    subtracts: bool


def float_numbers(network: Network) -> list[LayerNumbers]:
    """Of each layer, for readings in their own units."""
    return list(map(_of_layer, network.layers, network.weights_for_si))


def _of_layer(layer: Layer, weight: np.ndarray) -> LayerNumbers:
    neurons, zeros = layer.neurons, np.zeros(layer.size)
    synapse_decay = neurons.synapse_decay() if isinstance(neurons, CubaLIF) else zeros
    share = np.ones(1) if layer.convolution else 1 - synapse_decay
    return LayerNumbers(
        kind=neurons.kind,
        weight=share * weight,
        recurrent=None if layer.recurrent is None else share * layer.recurrent,
        bias=share * layer.bias,
        synapse_decay=synapse_decay,
        decay=neurons.decay() if isinstance(neurons, Leaky) else zeros + 1,
        threshold=layer.threshold,
        adaptation=zeros + neurons.adaptation if isinstance(neurons, ALIF) else zeros,
        adaptation_decay=neurons.adaptation_decay() if isinstance(neurons, ALIF) else zeros,
        subtracts=neurons.options().get("reset") == "subtract",
    )
