"""From a chain of NIR nodes to our layers. A node is run as it is written, or refused by name."""

from dataclasses import replace

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer, Network
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.signals import Action, Reading, summarise, value_count
from spikeloop.interop.nir.facts import facts_of
from spikeloop.interop.nir.graph import MOST_NUMBERS, chain_of, field_of
from spikeloop.interop.nir.neurons import FORGETFUL, leaky_layer, spiking_layer, tidy
from spikeloop.interop.nir.stepping import Stepping
from spikeloop.interop.nir.tools import TOOLS


def network_of(layers: list[Layer], readings: tuple[Reading, ...], actions: tuple[Action, ...]) -> Network:
    *hidden, readout = layers
    inputs, outputs = len(layers[0].weight), len(readout.bias)
    if (inputs, outputs) != (value_count(readings), len(actions)):
        raise SpikeloopError(
            f"The graph has {inputs} inputs and {outputs} outputs, but the world has {value_count(readings)} "
            f"readings ({summarise(readings)}) and {len(actions)} actions."
        )
    sizes = Network(readings, tuple(hidden), readout, actions).typical_sizes
    hidden[0] = replace(hidden[0], weight=tidy(hidden[0].weight * sizes[:, None]))
    return Network(readings, tuple(hidden), readout, actions)


def layers_of(graph: nir.NIRGraph, stepping: Stepping) -> list[Layer]:
    """LIF layers, then a readout. The first takes the graph's inputs as they are."""
    if stepping.tool is TOOLS["spyx"] and "LIF" in graph.nodes:
        raise SpikeloopError(
            "The node 'LIF' is named as Spyx 0.1 names it, which writes each weight transposed and each "
            "threshold as 1. Export the network with Spyx 1.0."
        )
    ours, resets = facts_of(graph) is not None, iter(stepping.resets)
    layers: list[Layer] = []
    pending: tuple[np.ndarray, np.ndarray] | None = None
    size, readout = int(np.prod(next(iter(graph.input_type.values())))), None
    for name, node in chain_of(graph).items():
        title = f"The {type(node).__name__} node {name!r}"
        if readout:
            raise SpikeloopError(f"{readout} is followed by {name!r}. An LI node can only be the last.")
        if isinstance(node, nir.Affine | nir.Linear):
            weight, bias = _affine(title, node, size)
            pending = (pending[0] @ weight, pending[1] @ weight + bias) if pending else (weight, bias)
            size = len(bias)
            continue
        weight, bias = pending or _identity(size)
        if isinstance(node, nir.LI):
            layers.append(leaky_layer(title, node, weight, bias, stepping))
            readout = title
        else:
            layers.append(spiking_layer(title, node, weight, bias, stepping, next(resets), ours))
        pending = None
    if not any(layer.neurons.spiking for layer in layers):
        raise SpikeloopError("The graph has no LIF node, and a controller needs one.")
    if not readout:
        # What the last node gives is then passed on as it is.
        weight, bias = pending or _identity(size)
        layers.append(Layer(weight, bias, LI(np.full(size, FORGETFUL))))
    return layers


def _identity(size: int) -> tuple[np.ndarray, np.ndarray]:
    if size**2 > MOST_NUMBERS:
        raise SpikeloopError(f"{size} neurons with no Affine or Linear node beside them are past the limit.")
    return np.eye(size), np.zeros(size)


def _affine(title: str, node: nir.NIRNode, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    shape = np.shape(node.weight)
    if len(shape) < 2 or shape[-1] != inputs or np.prod(shape[:-2]) != 1 or not shape[-2]:
        raise SpikeloopError(f"{title} has weights of the shape {shape}, but is given {inputs} values.")
    weight = field_of(title, node, "weight", shape[-2] * inputs).reshape(shape[-2:]).T
    return weight, field_of(title, node, "bias", shape[-2]) if isinstance(node, nir.Affine) else 0 * weight[0]
