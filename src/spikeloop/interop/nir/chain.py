"""From a chain of NIR nodes to our layers. A node is run as it is written, or refused by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer, Network
from spikeloop.controller.neurons.base import FORGETFUL
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.signals import Action, Reading, summarise, value_count
from spikeloop.interop.nir.facts import facts_of
from spikeloop.interop.nir.graph import MOST_NUMBERS, WEIGHTS, Link, chain_of, field_of
from spikeloop.interop.nir.neurons import Weights, leaky_layer, spiking_layer, tidy
from spikeloop.interop.nir.stepping import Stepping
from spikeloop.interop.nir.tools import TOOLS


class Stack(NamedTuple):
    """A graph as layers, before its inputs and outputs have names."""

    layers: list[Layer]
    """Hidden layers, then a readout. The first takes the graph's inputs as they are."""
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
    facts, links = facts_of(graph), chain_of(graph)
    summed = bool(facts and _sums_banks(links, len(facts.action_names)))
    links = links[:-1] if summed else links
    firing = zip(stepping.resets, stepping.delays, strict=True)
    layers: list[Layer] = []
    pending: list[Link] = []
    size = int(np.prod(next(iter(graph.input_type.values()))))
    for link in links:
        if isinstance(link.node, WEIGHTS):
            pending.append(link)
            continue
        weights, pending = _with_cycle(_in_series(pending, size), link.cycle, stepping), []
        size = len(weights.bias)
        if isinstance(link.node, nir.LI):
            layers.append(leaky_layer(link, weights, stepping))
        else:
            layers.append(spiking_layer(link, weights, stepping, *next(firing)))
    if not (stepping.resets or (facts and len(layers) > 1)):
        raise SpikeloopError("The graph has no LIF or CubaLIF node, and a controller needs one.")
    if not isinstance(links[-1].node, nir.LI) or (links[-1].cycle and not facts):
        # What the last node gives is then passed on as it is.
        weight, bias, _ = _in_series(pending, size)
        layers.append(Layer(weight, bias, LI(np.full(len(bias), FORGETFUL))))
    outputs = len(facts.action_names) if facts and summed else layers[-1].size
    return Stack(layers, outputs, feedback=bool(facts and facts.feedback_names))


def _sums_banks(links: list[Link], actions: int) -> bool:
    """Whether the chain ends in an LI node and the sum of its banks."""
    if [type(link.node) for link in links[-2:]] != [nir.LI, nir.Linear]:
        return False
    readout, total = (link.node for link in links[-2:])
    return np.array_equal(total.weight, bank_sum(actions, np.size(readout.tau) // actions))


def _with_cycle(weights: Weights, cycle: Sequence[Link], stepping: Stepping) -> Weights:
    if not cycle:
        return weights
    recurrent, bias, _ = _in_series(cycle, size := len(weights.bias))
    if len(bias) != size:
        raise SpikeloopError(f"{cycle[-1].title} gives {len(bias)} values back to {size} neurons.")
    if stepping.tool is TOOLS["norse"] and bias.any():
        raise SpikeloopError(
            f"{cycle[-1].title} adds a bias, which Norse leaves out of a cycle's first step, and we cannot."
        )
    return Weights(weights.weight, weights.bias + bias, recurrent)


def _in_series(links: Sequence[Link], inputs: int) -> Weights:
    """Any number of Affine and Linear nodes as one."""
    weight, bias = _affine(links[0], inputs) if links else _identity(inputs)
    for link in links[1:]:
        further, offset = _affine(link, len(bias))
        weight, bias = weight @ further, bias @ further + offset
    return Weights(weight, bias)


def _identity(size: int) -> tuple[np.ndarray, np.ndarray]:
    if size**2 > MOST_NUMBERS:
        raise SpikeloopError(f"{size} neurons with no Affine or Linear node beside them are past the limit.")
    return np.eye(size), np.zeros(size)


def _affine(link: Link, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    shape = np.shape(link.node.weight)
    if len(shape) < 2 or shape[-1] != inputs or np.prod(shape[:-2]) != 1 or not shape[-2]:
        raise SpikeloopError(f"{link.title} has weights of the shape {shape}, but is given {inputs} values.")
    weight = field_of(link, "weight", shape[-2] * inputs).reshape(shape[-2:]).T
    return weight, field_of(link, "bias", shape[-2]) if isinstance(link.node, nir.Affine) else 0 * weight[0]
