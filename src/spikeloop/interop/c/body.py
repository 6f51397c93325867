"""controller.c: one event-driven step, with the numbers of either form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.fixed import network as arithmetic
from spikeloop.controller.fixed.network import WIDE, LayerNumbers, float_numbers
from spikeloop.controller.fixed.rounding import FAR_FROM_ZERO
from spikeloop.interop.c.text import braced, filled, listed, literal, table

LARGEST_CURRENT = 1e30
"""A float32 stops growing at 2**24 times what is added to it, which is then still finite."""
LARGEST_INPUT_TO_SYNAPSE = LARGEST_CURRENT / 2**24


def float_body(network: Network, centres: np.ndarray, name: str) -> str:
    layers, memory = float_numbers(network), network.has_memory
    largest = LARGEST_INPUT_TO_SYNAPSE if memory else LARGEST_CURRENT
    most_reading = largest / max(1.0, np.abs(layers[0].weight).sum(axis=0).max())
    numbers = filled("float_numbers.c", name, most_reading=literal(float(f"{most_reading:.0e}")))
    step = filled(
        "float_step.c",
        name,
        outputs=table([*network.action_map]),
        centring=filled("float_centres.c", name, centres=listed(centres)) if centres.any() else "",
        advance="advance_centred" if centres.any() else "advance",
        deflection=filled("float_deflection.c", name) if memory else "",
    )
    return _body(name, layers, numbers, step, memory, network.feedback)


def fixed_body(fixed: FixedNetwork, name: str) -> str:
    precision = fixed.precision
    factors = [braced(*of_action) for of_action in fixed.factors.reshape(-1, len(fixed.actions)).T]
    numbers = filled(
        "fixed_numbers.c",
        name,
        one=fixed.one,
        most_reading=fixed.most_reading,
        decay_bits=arithmetic.DECAY_BITS,
        most_membrane=precision.most_membrane,
        weight_bits=precision.weight_bits,
        level_bits=precision.level_bits,
        products=filled(f"fixed_products_{precision.level_bits}.c", name, factor_one=arithmetic.FACTOR_ONE),
    )
    step = filled(
        "fixed_step.c",
        name,
        drive_per_entry=arithmetic.DRIVE_PER_ENTRY,
        entries=len(arithmetic.CURVE),
        full_action=arithmetic.FULL_ACTION,
        curve=listed(arithmetic.CURVE),
        drives=table([factors, fixed.offsets]),
        inputs=table([[reading.count for reading in fixed.readings], fixed.centres, fixed.scales]),
        outputs=table([*fixed.action_steps]),
    )
    return _body(name, fixed.layers, numbers, step, precision == WIDE, fixed.feedback)


def _body(
    name: str, layers: Sequence[LayerNumbers], numbers: str, step: str, memory: bool, feedback: bool
) -> str:
    titles = [*(f"LIF layer {number}" for number in range(1, len(layers))), "The readout"]
    neurons, weights = [], []
    for title, layer in zip(titles, layers, strict=True):
        decays = [layer.synapse_decay, layer.decay] if memory else [layer.decay]
        neurons += [f"    /* {title} */", table([layer.bias, *decays, layer.threshold])]
        weights += [f"    /* {title}: {len(layer.weight)} rows of {len(layer.bias)} */"]
        weights += map(listed, layer.weight)
    fed_back = f"{name.upper()}_ACTIONS" if feedback else 0
    return filled(
        "controller.c",
        name,
        numbers=numbers,
        layers=len(layers),
        sizes=", ".join(str(len(layer.bias)) for layer in layers),
        subtracts=", ".join(str(int(layer.subtracts)) for layer in layers),
        neurons="\n".join(neurons),
        weights="\n".join(weights),
        decays="synapse_decay, decay" if memory else "decay",
        inputs_go_to="currents" if memory else "membranes",
        levels="state->currents[n] = state->membranes[n]" if memory else "state->membranes[n]",
        advance=filled("advance_with_memory.c" if memory else "advance.c", name, fed_back=fed_back),
        step=step.rstrip(),
    )


class Centred(NamedTuple):
    network: Network
    """Gives the controller's results when it reads each value less its centre."""
    centres: np.ndarray
    """For each value, in float32. Most are 0."""


def centred(controller: Controller) -> Centred:
    network, middle = controller.network, np.median(controller.recording.readings, axis=0)
    centres = np.where(np.abs(middle) > FAR_FROM_ZERO * network.typical_sizes, middle, 0).astype(np.float32)
    first, *rest = (layer.bias for layer in network.layers)
    first = first + centres @ network.weights_for_si[0][: len(centres)]
    return Centred(network.with_biases([first, *rest]), centres)
