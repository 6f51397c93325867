"""From a chain of NIR nodes to our layers. A node is run as it is written, or refused by name."""

from dataclasses import replace
from typing import NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer, Network
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.signals import Action, Reading, summarise, value_count
from spikeloop.interop.nir.facts import facts_of
from spikeloop.interop.nir.graph import MOST_NUMBERS, chain_of, field_of
from spikeloop.interop.nir.neurons import FORGETFUL, current_based_layer, leaky_layer, spiking_layer, tidy
from spikeloop.interop.nir.stepping import Stepping
from spikeloop.interop.nir.tools import TOOLS


class Stack(NamedTuple):
    """A graph as layers, before its inputs and outputs have names."""

    layers: list[Layer]
    """Spiking layers, then a readout. The first takes the graph's inputs as they are."""
    outputs: int
    feedback: bool

    @property
    def inputs(self) -> int:
        """Apart from the last actions."""
        return len(self.layers[0].weight) - self.feedback * self.outputs


def bank_sum(actions: int, banks: int) -> np.ndarray:
    """The weights of the Linear node that adds up a readout's banks."""
    return np.tile(np.eye(actions), banks)


def network_of(stack: Stack, readings: tuple[Reading, ...], actions: tuple[Action, ...]) -> Network:
    if (stack.inputs, stack.outputs) != (value_count(readings), len(actions)):
        raise SpikeloopError(
            f"The graph has {stack.inputs} inputs and {stack.outputs} outputs, but the world has "
            f"{value_count(readings)} readings ({summarise(readings)}) and {len(actions)} actions."
        )
    first, *rest, readout = stack.layers
    network = Network(readings, (first, *rest), readout, actions, stack.feedback)
    weight = first.weight.astype(float)
    weight[: stack.inputs] *= network.typical_sizes[:, None]
    return replace(network, hidden=(replace(first, weight=tidy(weight)), *rest))


def stack_of(graph: nir.NIRGraph, stepping: Stepping) -> Stack:
    if stepping.tool is TOOLS["spyx"] and "LIF" in graph.nodes:
        raise SpikeloopError(
            "The node 'LIF' is named as Spyx 0.1 names it, which writes each weight transposed and each "
            "threshold as 1. Export the network with Spyx 1.0."
        )
    facts, resets = facts_of(graph), iter(stepping.resets)
    layers: list[Layer] = []
    pending: tuple[np.ndarray, np.ndarray] | None = None
    size, readout = int(np.prod(next(iter(graph.input_type.values())))), None
    for name, node in chain_of(graph).items():
        title = f"The {type(node).__name__} node {name!r}"
        if readout and facts and _sums_banks(node, size, len(facts.action_names)):
            size = len(facts.action_names)
            continue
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
        elif isinstance(node, nir.CubaLIF):
            layers.append(current_based_layer(title, node, weight, bias, stepping, next(resets)))
        else:
            layers.append(spiking_layer(title, node, weight, bias, stepping, next(resets), facts is not None))
        pending = None
    if not any(layer.neurons.spiking for layer in layers):
        raise SpikeloopError("The graph has no LIF node, and a controller needs one.")
    if not readout:
        # What the last node gives is then passed on as it is.
        weight, bias = pending or _identity(size)
        layers.append(Layer(weight, bias, LI(np.full(size, FORGETFUL))))
    return Stack(layers, size, feedback=bool(facts and facts.feedback_names))


def _sums_banks(node: nir.NIRNode, size: int, actions: int) -> bool:
    if not isinstance(node, nir.Linear) or np.shape(node.weight) != (actions, size):
        return False
    return np.array_equal(node.weight, bank_sum(actions, size // actions))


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
