"""Each layer as a function in C, from the template of its neuron model in `templates/neurons`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer, Network
from spikeloop.controller.fixed.numbers import LayerNumbers
from spikeloop.controller.names import name_of
from spikeloop.interop.c.connections import connections
from spikeloop.interop.c.state import element_type, part, state_arrays
from spikeloop.interop.c.text import filled, listed, literal

MODELS = ("lif", "cuba", "alif", "li", "relu", "population", "delta")
"""The neuron models that the float C has."""
LEVELS = ("bias", "threshold", "adaptation")
"""The constants that are in a membrane's unit. The others multiply."""
INPUTS = ("readings", "last_actions")


class LayerCode(NamedTuple):
    definition: str
    call: str


def describe(layer: Layer) -> str:
    return f"{layer.size} {name_of(layer)}"


def layer_code(network: Network, index: int, numbers: LayerNumbers, name: str) -> LayerCode:
    layer, number = network.layers[index], index + 1
    arrays = [array for array, each in state_arrays(network).items() if each.sizes[index]]
    constants = {field: getattr(numbers, field) for field in (*LEVELS, "decay", "adaptation_decay")}
    constants |= {"synapse_decay": numbers.synapse_decay, "share": 1 - numbers.synapse_decay}
    if layer.neurons.encodes:
        constants["gain"] = _gains(layer, numbers, index)
        period, tables = layer.size // len(layer.weight), []
        words = {"value": _encoded_value(network, period, name)}
    else:
        period, to = layer.weight.shape[1], "currents" if "currents" in arrays else "membranes"
        inputs = {f"{number}_{n}": each for n, each in enumerate(connections(network, index, numbers), 1)}
        tables = [each.table(suffix) for suffix, each in inputs.items()]
        words = {"add_inputs": "\n".join(each.call(suffix, to) for suffix, each in inputs.items())}

    stored = {field: _shortest(values, period) for field, values in constants.items()}
    words |= {field: _look_up(f"{field}_{number}", values, layer.size) for field, values in stored.items()}
    step = filled(
        f"neurons/{numbers.kind}.c",
        name,
        size=layer.size,
        reset=f"membranes[n] - {words['threshold']}" if numbers.subtracts else 0,
        inflow=f"{words['share']} * currents[n]" if layer.convolution else "currents[n]",
        output="outputs[n] = " * ("outputs" in arrays),
        **words,
    )
    tables += [
        f"static const {'level' if field in LEVELS else 'multiplier'} {field}_{number}[{len(values)}] = {{\n"
        f"{listed(values)}\n}};\n"
        for field, values in stored.items()
        if re.search(rf"\b{field}_{number}\[", step)
    ]
    title = "The readout" if layer is network.readout else f"Layer {number}"
    folded = " Its weights and biases include the share that a synapse lets in, 1 - its decay."
    definition = filled(
        "layer.c",
        name,
        title=f"{title}: {describe(layer)} neurons."
        + f"\n *{folded}" * (numbers.kind == "cuba" and not layer.convolution),
        tables="".join(f"{table}\n" for table in tables),
        number=number,
        parameters=", ".join([f"{name}_state *state", *(f"const input *{x}" for x in used(INPUTS, step))]),
        pointers="".join(
            f"    {element_type(array)} *{array} = {part(network, array, index)};\n"
            for array in arrays
            if f" {array}[" in step
        ),
        step=step,
    )
    return LayerCode(definition, f"    layer_{number}({', '.join(['state', *used(INPUTS, step)])});")


def used(names: Iterable[str], code: str) -> list[str]:
    """C warns of whatever is declared and not used."""
    return [name for name in names if re.search(rf"\b{name}\b", code)]


def _shortest(values: np.ndarray, period: int) -> np.ndarray:
    """One value if all neurons share it, or one for each channel if all positions share those."""
    return next(
        values[:count]
        for count in (1, period, len(values))
        if (values.reshape(-1, count) == values[:count]).all()
    )


def _look_up(table: str, values: np.ndarray, size: int) -> str:
    """The expression for neuron n's constant."""
    if len(values) == 1:
        return literal(values[0])
    return f"{table}[n]" if len(values) == size else f"{table}[n % {len(values)}]"


def _gains(layer: Layer, numbers: LayerNumbers, index: int) -> np.ndarray:
    """Of an encoder: each neuron's one weight that is not 0."""
    neurons, (count, left_over) = np.arange(layer.size), divmod(layer.size, len(layer.weight))
    if not (index or left_over or layer.convolution or layer.recurrent is not None):
        gains = numbers.weight[neurons // count, neurons]
        if np.count_nonzero(gains) == np.count_nonzero(numbers.weight):
            return gains
    raise SpikeloopError(
        f"Layer {index + 1} of this controller has {layer.neurons.description}, but is not a first layer in "
        "which each input drives neurons of its own. It cannot be exported to C."
    )


def _encoded_value(network: Network, count: int, name: str) -> str:
    """The input of neuron n, in an encoder with `count` neurons for each."""
    place, readings = f"n / {count}", f"{name.upper()}_READINGS"
    if not network.feedback:
        return f"readings[{place}]"
    return f"{place} < {readings}\n            ? readings[{place}] : last_actions[{place} - {readings}]"
