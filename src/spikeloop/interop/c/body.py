"""controller.c: one event-driven step, with the numbers of either form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.fixed import network as arithmetic
from spikeloop.controller.fixed.numbers import LayerNumbers, float_numbers
from spikeloop.controller.fixed.rounding import FAR_FROM_ZERO
from spikeloop.interop.c.connections import connections
from spikeloop.interop.c.layers import layer_code, used
from spikeloop.interop.c.state import state_arrays
from spikeloop.interop.c.text import braced, filled, listed, literal, table

LARGEST_CURRENT = 1e30
"""A float32 stops growing at 2**24 times what is added to it, which is then still finite."""
LARGEST_INPUT_TO_SYNAPSE = LARGEST_CURRENT / 2**24
FUNCTIONS = ("add_values", "add_spikes", "convolve", "fire")
"""Those in `templates/functions`, of which a controller gets the ones that its layers call."""


def float_body(network: Network, centres: np.ndarray, name: str) -> str:
    layers = float_numbers(network)
    largest = LARGEST_INPUT_TO_SYNAPSE if "currents" in state_arrays(network) else LARGEST_CURRENT
    most_reading = largest / max(1.0, *(_gain(network, *each) for each in enumerate(layers)))
    numbers = filled("float_numbers.c", name, most_reading=literal(float(f"{most_reading:.0e}")))
    step = filled(
        "float_step.c",
        name,
        outputs=table([*network.action_map]),
        centring=filled("float_centres.c", name, centres=listed(centres)) if centres.any() else "",
        advance="advance_centred" if centres.any() else "advance",
        deflection=filled("float_deflection.c", name) if network.feedback else "",
    )
    return _body(name, network, layers, numbers, step)


def _gain(network: Network, index: int, numbers: LayerNumbers) -> float:
    """The most that a neuron gets from inputs of size 1, spikes aside."""
    weights = [each.weight for each in connections(network, index, numbers) if not each.source.spiking]
    return sum(np.abs(weight).sum(axis=0).max() for weight in weights)


def fixed_body(network: Network, fixed: FixedNetwork, name: str) -> str:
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
        inputs=table([list(fixed.counts), fixed.centres, fixed.scales]),
        outputs=table([*fixed.action_steps]),
    )
    return _body(name, network, fixed.layers, numbers, step)


def _body(name: str, network: Network, layers: Sequence[LayerNumbers], numbers: str, step: str) -> str:
    code = [layer_code(network, index, layer, name) for index, layer in enumerate(layers)]
    definitions = "\n".join(each.definition for each in code)
    feeding = [f"    input last_actions[{name.upper()}_ACTIONS];", "    feed_back(state, last_actions);"]
    return filled(
        "controller.c",
        name,
        numbers=numbers,
        functions="\n".join(filled(f"functions/{each}.c", name) for each in used(FUNCTIONS, definitions)),
        layers=definitions,
        feedback=filled("functions/feed_back.c", name) + "\n" if network.feedback else "",
        calls="\n".join([*feeding * network.feedback, *(each.call for each in code)]),
        clearing="\n".join(
            f"    for (int n = 0; n < {each.length(name)}; n++)\n        state->{array}[n] = 0;"
            for array, each in state_arrays(network).items()
        ),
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
    offsets = np.pad(centres.astype(float), (0, network.input_count - len(centres)))
    return Centred(network.shifted(offsets, network.weights_for_si), centres)
