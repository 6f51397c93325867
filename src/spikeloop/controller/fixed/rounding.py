"""From a controller to integers, with ranges in which no sum can overflow."""

from dataclasses import replace

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Network, Recording, Source, load
from spikeloop.controller.fixed.network import (
    DECAY_BITS,
    DRIVE_ONE,
    FACTOR_ONE,
    FULL_ACTION,
    NARROW,
    WIDE,
    FixedNetwork,
    Precision,
)
from spikeloop.controller.fixed.numbers import LayerNumbers, float_numbers

MODELS = ("lif", "cuba", "alif", "li")
"""The neuron models that fixed point has. Only the readout may be `li`."""
MOST_READING = 2**15 - 1
MOST_RECORDED = 2**13
"""No reading of the recorded episode comes to more, which leaves room for four times as much."""
LEAST_HEADROOM = 8
"""A reading saturates at no fewer than so many of its sizes."""
FAR_FROM_ZERO = 4
"""A reading that stays so many typical sizes from 0 is centred, or the weights' rounding would swamp it."""
MOST_CURRENT = 64
"""A value with a scale of its own saturates where it gives the usual neuron so many thresholds."""


def fixed_point(controller: Source) -> FixedNetwork:
    """`controller` with integer weights and membranes, as `export` writes it for `c-fixed`.

    Args:
        controller: A controller, its file or folder, or the name of a shipped one.

    Returns:
        A network whose `start()` gives a pilot that matches the C bit for bit.
    """
    controller = load(controller)
    network = controller.network
    _require_expressible(network)
    floats, precision = float_numbers(network), WIDE if network.has_memory else NARROW
    counts, centres, sizes = _input_scaling(controller, precision)
    # A layer's own last spikes count as further inputs, so that they share its unit and its room.
    weights = [
        layer.weight if layer.recurrent is None else np.vstack([layer.weight, layer.recurrent])
        for layer in floats
    ]
    biases = [layer.bias for layer in floats]
    of_readings, of_last_actions, _ = np.split(weights[0], [sum(counts), network.input_count])
    biases[0] += centres.repeat(counts) @ of_readings
    of_readings *= sizes.repeat(counts)[:, None]
    # The last actions come back as the core gave them, with FULL_ACTION for 1.
    of_last_actions *= precision.finest_one / FULL_ACTION

    units = [_units(*each, precision) for each in zip(floats, weights, biases, strict=True)]
    gain, offset = np.tile(network.action_map[2], network.banks), network.action_map[3]
    factor_one = 2**DECAY_BITS if precision == WIDE else FACTOR_ONE
    if precision == WIDE:
        units[-1] = _with_whole_factors(units[-1], gain / precision.finest_one * DRIVE_ONE * factor_one)
    units = [np.where(unit > 0, unit, 1.0) for unit in units]
    rounded = [np.rint(weight / unit).astype(np.int64) for weight, unit in zip(weights, units, strict=True)]
    room = [precision.most_input // max(1, int(np.abs(weight).sum(axis=0).max())) for weight in rounded]
    most_reading = min(MOST_READING, room[0])
    one = min(precision.finest_one, most_reading // LEAST_HEADROOM, *room[1:])

    def whole(values: np.ndarray, bits: int = 32) -> np.ndarray:
        if not (one and (np.abs(values) < 2.0 ** (bits - 1) - 1).all()):
            raise SpikeloopError(f"This network's numbers do not fit in {bits} bits. Export it with --to c.")
        return np.rint(values).astype(np.int64)

    layers = tuple(
        replace(
            layer,
            weight=weight[: len(layer.weight)],
            recurrent=None if layer.recurrent is None else weight[len(layer.weight) :],
            bias=whole(bias / unit * one, precision.level_bits),
            synapse_decay=whole(layer.synapse_decay * 2**DECAY_BITS),
            decay=whole(layer.decay * 2**DECAY_BITS),
            threshold=whole(layer.threshold / unit * one, precision.level_bits),
            adaptation=whole(layer.adaptation / unit * one, precision.level_bits),
            adaptation_decay=whole(layer.adaptation_decay * 2**DECAY_BITS),
        )
        for layer, weight, bias, unit in zip(floats, rounded, biases, units, strict=True)
    )
    return FixedNetwork(
        readings=network.readings,
        actions=network.actions,
        counts=tuple(counts),
        centres=centres,
        scales=(one / sizes).astype(np.float32),
        most_reading=most_reading,
        one=one,
        layers=layers,
        factors=whole(gain * units[-1] / one * DRIVE_ONE * factor_one),
        offsets=whole(offset * DRIVE_ONE),
        feedback=network.feedback,
        precision=precision,
        ranges=network.ranges,
    )


def _require_expressible(network: Network) -> None:
    network.forms_in(dict.fromkeys(MODELS), "exported in fixed point", ["recurrence"])
    for number, layer in enumerate(network.layers, start=1):
        if not layer.neurons.spiking and (layer is not network.readout or layer.recurrent is not None):
            raise SpikeloopError(
                f"Layer {number} of this controller has {layer.neurons.description} that feed other neurons, "
                "which in fixed point only spikes can do. Export it with --to c."
            )


def _input_scaling(controller: Controller, precision: Precision) -> tuple[list[int], np.ndarray, np.ndarray]:
    """How many values share each centre and size, and those."""
    network = controller.network
    counts = [reading.count for reading in network.readings]
    centres, sizes = _centres_and_sizes(controller, precision)
    if controller.origin.recipe.get("gradient") != "learned":
        return counts, centres, sizes
    # Such a network has a scale for each value, which its weights tell.
    recorded = controller.recording.readings
    currents = np.sqrt((network.weights_for_si[0][: sum(counts)] ** 2).mean(axis=1))
    reach = np.minimum(
        MOST_CURRENT / currents.clip(min=1e-30), sizes.repeat(counts) * MOST_READING / precision.finest_one
    )
    middles = np.median(recorded, axis=0).astype(np.float32)
    reach = np.maximum(reach, np.abs(recorded - middles).max(axis=0))
    return [1] * sum(counts), middles, reach * precision.finest_one / MOST_READING


def _centres_and_sizes(controller: Controller, precision: Precision) -> tuple[np.ndarray, np.ndarray]:
    """For each reading. Its size is the typical one, unless the recorded episode goes far past that."""
    readings, centres, sizes = controller.network.readings, [], []
    by_reading = controller.network.by_reading(controller.recording.readings)
    for reading, values in zip(readings, by_reading, strict=True):
        far = (np.abs(values) > FAR_FROM_ZERO * reading.scale).all()
        centres.append(np.median(values) if far else 0.0)
        farthest = float(np.abs(values - centres[-1]).max())
        sizes.append(max(reading.scale, farthest * precision.finest_one / MOST_RECORDED))
    return np.array(centres, np.float32), np.array(sizes)


def _units(layer: LayerNumbers, weight: np.ndarray, bias: np.ndarray, precision: Precision) -> np.ndarray:
    """What a weight of 1 is worth, for each neuron. It is 0 for one whose numbers are all 0."""
    constants = np.abs([bias, layer.threshold, layer.adaptation]).max(axis=0)
    return np.maximum(
        np.abs(weight).max(axis=0) / (2 ** (precision.weight_bits - 1) - 1),
        constants * precision.finest_one / precision.most_constant,
    )


def _with_whole_factors(units: np.ndarray, factor_per_unit: np.ndarray) -> np.ndarray:
    """The readout's units, raised a little, as rounding a slow bank's small factor changes its gain."""
    per_unit = np.where(factor_per_unit == 0, 1, np.abs(factor_per_unit))
    return np.ceil(units * per_unit).clip(min=1) / per_unit


# A layer is spoiled if its count of spikes is off by this share, and by more than a few.
SLACK, FEW = 0.5, 5


def check_firing(controller: Controller, fixed: FixedNetwork) -> str:
    """The spikes of each layer in words, or an error that names the first that is spoiled."""
    readings, pilot = controller.recording.readings, fixed.start()
    before = Recording.of(controller.network, readings).spikes.sum(axis=0)
    after = np.zeros_like(before)
    for row in readings:
        pilot.step(row)
        after += np.concatenate(pilot.spikes)
    firsts = np.cumsum([0, *controller.network.hidden_sizes[:-1]])
    counts = list(enumerate(np.add.reduceat([before, after], firsts, axis=1).T, start=1))
    for layer, (floating, rounded) in counts:
        if abs(rounded - floating) > max(FEW, SLACK * floating) or (floating and not rounded):
            raise SpikeloopError(
                f"Rounding to {fixed.precision.weight_bits} bits spoils LIF layer {layer}: it fires "
                f"{rounded} times in the recorded episode, against {floating} in float. Nothing was written. "
                "Export it with --to c."
            )
    return ", and ".join(f"layer {n} fires {new} times against {old}" for n, (old, new) in counts)
