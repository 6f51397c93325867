"""From a controller to integers, with ranges in which no 32-bit sum can overflow."""

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Recording, Source, load
from spikeloop.controller.fixed.network import (
    DECAY_BITS,
    DRIVE_ONE,
    FACTOR_ONE,
    FixedNetwork,
    LayerNumbers,
    float_numbers,
)

MOST_WEIGHT, MOST_READING = 127, 2**15 - 1
# With a membrane of at most 2**29, these add up to less than 2**31.
MOST_CURRENT, MOST_CONSTANT = 2**30, 2**27
FINEST_ONE = 1024
LEAST_HEADROOM = 8
"""A reading saturates at no fewer than so many of its sizes."""
FAR_FROM_ZERO = 4
"""A reading that stays so many typical sizes from 0 is centred, or the weights' rounding would swamp it."""


def fixed_point(controller: Source) -> FixedNetwork:
    """`controller` with 8-bit weights and integer membranes, as `export` writes it for `c-fixed`.

    Args:
        controller: A controller, its file or folder, or the name of a shipped one.

    Returns:
        A network whose `start()` gives a pilot that matches the C bit for bit.
    """
    controller = load(controller)
    network = controller.network
    floats = float_numbers(network)
    centres, sizes = _centres_and_sizes(controller)
    counts = [reading.count for reading in network.readings]
    weights, biases = [layer.weight for layer in floats], [layer.bias for layer in floats]
    biases[0] += centres.repeat(counts) @ weights[0]
    weights[0] *= sizes.repeat(counts)[:, None]

    units = [_units(*each) for each in zip(floats, weights, biases, strict=True)]
    rounded = [np.rint(weight / unit).astype(np.int64) for weight, unit in zip(weights, units, strict=True)]
    room = [MOST_CURRENT // max(1, int(np.abs(weight).sum(axis=0).max())) for weight in rounded]
    most_reading = min(MOST_READING, room[0])
    one = min(FINEST_ONE, most_reading // LEAST_HEADROOM, *room[1:])

    def whole(values: np.ndarray) -> np.ndarray:
        if not (one and (np.abs(values) < 2**31 - 1).all()):
            raise SpikeloopError("This network's numbers do not fit in 32 bits. Export it with --to c.")
        return np.rint(values).astype(np.int64)

    layers = tuple(
        LayerNumbers(
            weight,
            whole(bias / unit * one),
            whole(layer.decay * 2**DECAY_BITS),
            whole(layer.threshold / unit * one),
            layer.subtracts,
        )
        for layer, weight, bias, unit in zip(floats, rounded, biases, units, strict=True)
    )
    gain, offset = network.action_map[2:]
    factors, offsets = whole(gain * units[-1] / one * DRIVE_ONE * FACTOR_ONE), whole(offset * DRIVE_ONE)
    scales = (one / sizes).astype(np.float32)
    return FixedNetwork(
        network.readings, network.actions, centres, scales, most_reading, one, layers, factors, offsets
    )


def _centres_and_sizes(controller: Controller) -> tuple[np.ndarray, np.ndarray]:
    """For each reading. Its size is the typical one, unless the recorded episode goes far past that."""
    readings, centres, sizes = controller.network.readings, [], []
    by_reading = controller.network.by_reading(controller.recording.readings)
    for reading, values in zip(readings, by_reading, strict=True):
        far = (np.abs(values) > FAR_FROM_ZERO * reading.scale).all()
        centres.append(np.median(values) if far else 0.0)
        sizes.append(max(reading.scale, float(np.abs(values - centres[-1]).max()) / LEAST_HEADROOM))
    return np.array(centres, np.float32), np.array(sizes)


def _units(layer: LayerNumbers, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """What a weight of 1 is worth, for each neuron."""
    constants = np.maximum(np.abs(bias), np.abs(layer.threshold))
    units = np.maximum(np.abs(weight).max(axis=0) / MOST_WEIGHT, constants * FINEST_ONE / MOST_CONSTANT)
    return np.where(units > 0, units, 1.0)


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
                f"Rounding to 8 bits spoils LIF layer {layer}: it fires {rounded} times in the recorded "
                f"episode, against {floating} in float. Nothing was written. Export it with --to c."
            )
    return ", and ".join(f"layer {n} fires {new} times against {old}" for n, (old, new) in counts)
