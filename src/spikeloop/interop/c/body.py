"""controller.c: one event-driven step, with the numbers of either form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.fixed import network as arithmetic
from spikeloop.controller.fixed.numbers import LayerNumbers, float_numbers
from spikeloop.controller.fixed.rounding import FAR_FROM_ZERO
from spikeloop.controller.guard import Ranges
from spikeloop.controller.signals import safe_actions
from spikeloop.interop.c.connections import connections
from spikeloop.interop.c.guard import guard_code, watched_places
from spikeloop.interop.c.layers import layer_code, used
from spikeloop.interop.c.state import state_arrays
from spikeloop.interop.c.text import braced, filled, listed, literal, table

LARGEST_CURRENT = 1e30
"""A float32 stops growing at 2**24 times what is added to it, which is then still finite."""
LARGEST_INPUT_TO_SYNAPSE = LARGEST_CURRENT / 2**24
FUNCTIONS = ("add_values", "add_spikes", "convolve", "fire")
"""Those in `templates/functions`, of which a controller gets the ones that its layers call."""


def float_body(controller: Controller, name: str) -> str:
    (network, centres), ranges = centred(controller), controller.network.ranges
    layers = float_numbers(network)
    largest = LARGEST_INPUT_TO_SYNAPSE if "currents" in state_arrays(network) else LARGEST_CURRENT
    most_reading = largest / max(1.0, *(_gain(network, *each) for each in enumerate(layers)))
    numbers = filled("float_numbers.c", name, most_reading=literal(float(f"{most_reading:.0e}")))
    step = filled(
        "float_step.c",
        name,
        outputs=table([*network.action_map]),
        admit=_admission(ranges, name),
        centring=filled("float_centres.c", name, centres=listed(centres)) if centres.any() else "",
        advance="advance_centred" if centres.any() else "advance",
        deflection=filled("float_deflection.c", name) if network.feedback else "",
    )
    return _body(name, controller.network, layers, numbers, guard_code(ranges, name), step)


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
        admit=_admission(network.ranges, name),
        core_readings="guarded_core(state, readings, within_limits_core(readings))"
        if network.ranges
        else "readings",
        safe=listed(fixed.safe_commands, 2),
    )
    guard = guard_code(network.ranges, name, fixed.core_thresholds())
    return _body(name, network, fixed.layers, numbers, guard, step)


def _admission(ranges: Ranges | None, name: str) -> str:
    """The statements with which a step begins."""
    return filled("guard/admit.c" if ranges else "guard/admit_finite.c", name)


def _body(
    name: str, network: Network, layers: Sequence[LayerNumbers], numbers: str, guard: str, step: str
) -> str:
    code = [layer_code(network, index, layer, name) for index, layer in enumerate(layers)]
    definitions = "\n".join(each.definition for each in code)
    feeding = [f"    input last_actions[{name.upper()}_ACTIONS];", "    feed_back(state, last_actions);"]
    clearing = [
        f"    for (int n = 0; n < {each.length(name)}; n++)\n        state->{array}[n] = 0;"
        for array, each in state_arrays(network).items()
    ]
    if network.ranges and watched_places(network.ranges).size:
        clearing.append(filled("guard/clear.c", name).rstrip())
    return filled(
        "controller.c",
        name,
        numbers=numbers,
        functions="\n".join(filled(f"functions/{each}.c", name) for each in used(FUNCTIONS, definitions)),
        layers=definitions,
        feedback=filled("functions/feed_back.c", name) + "\n" if network.feedback else "",
        calls="\n".join([*feeding * network.feedback, *(each.call for each in code)]),
        guard=guard,
        clearing="\n".join(clearing),
        safe=listed(safe_actions(network.actions), 2),
        step=step.rstrip(),
    )


class Centred(NamedTuple):
    network: Network
    """Gives the controller's results when it reads each value, already limited, less its centre."""
    centres: np.ndarray
    """For each value, in float32. Most are 0."""


def centred(controller: Controller) -> Centred:
    network, middle = controller.network, np.median(controller.recording.readings, axis=0)
    centres = np.where(np.abs(middle) > FAR_FROM_ZERO * network.typical_sizes, middle, 0).astype(np.float32)
    offsets = np.pad(centres.astype(float), (0, network.input_count - len(centres)))
    return Centred(replace(network.shifted(offsets, network.weights_for_si), ranges=None), centres)
