"""The synapses that a layer's weights stand for. A convolution uses each weight at many positions."""

import math

import numpy as np

from spikeloop.controller import Layer, Network


def weight_count(layer: Layer) -> int:
    """The weights that must be stored. An encoder's matrix has only one for each neuron."""
    forward = layer.size if layer.neurons.encodes else layer.weight.size
    return forward + (0 if layer.recurrent is None else layer.recurrent.size)


def synapse_count(layer: Layer) -> int:
    """Whatever their weights. A convolution has none from its padding."""
    if layer.convolution is None:
        return weight_count(layer)
    return int(_sums_by_input(layer, np.ones(layer.weight.shape)).sum())


def outgoing(network: Network, power: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums of |weight|^power over the synapses that leave each source and whose weights are not 0.

    Returns:
        The sums for the network's inputs, for the hidden neurons' synapses onto the next layer, and for
        their recurrent synapses.
    """

    def powers(weight: np.ndarray) -> np.ndarray:
        return np.abs(weight, dtype=float) ** power * (weight != 0)

    from_first, *onward = (_sums_by_input(layer, powers(layer.weight)) for layer in network.layers)
    inputs, (first, others) = np.zeros(network.input_count), network.route(np.arange(network.input_count))
    inputs[first] = from_first
    if len(others):
        last = network.convolutions - 1
        onward[last], inputs[others] = np.split(onward[last], [-len(others)])
    recurrent = [
        np.zeros(layer.size) if layer.recurrent is None else powers(layer.recurrent).sum(axis=1)
        for layer in network.hidden
    ]
    return inputs, np.concatenate(onward), np.concatenate(recurrent)


def _sums_by_input(layer: Layer, values: np.ndarray) -> np.ndarray:
    """`values` has one for each weight. Each synapse adds its weight's to its input."""
    by_row = values.sum(axis=1)
    if layer.convolution is None:
        return by_row
    sources = layer.convolution.sources()
    inside = sources >= 0
    by_patch = np.broadcast_to(by_row, sources.shape)
    return np.bincount(sources[inside], by_patch[inside], math.prod(layer.convolution.image))
