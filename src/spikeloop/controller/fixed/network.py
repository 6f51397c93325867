"""The integer network, and its step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.network import Network
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.pilot import reading_vector
from spikeloop.controller.signals import Action, Reading, action_map, value_count

DECAY_BITS = 30
DRIVE_ONE = 2**12
"""The unit of gain·u + offset."""
DRIVE_PER_ENTRY = 2**8
FACTOR_ONE = 2**24
FULL_ACTION = 2**15 - 1
CURVE = np.rint(FULL_ACTION * np.tanh(np.arange(193) * DRIVE_PER_ENTRY / DRIVE_ONE / 2)).astype(np.int64)
"""The upper half of the logistic function, from −1 to 1 and not from 0, up to where it is flat."""


class Precision(NamedTuple):
    """The widths of a network's integers, and limits within which no sum can overflow."""

    weight_bits: int
    level_bits: int
    """Of membranes, currents, biases and thresholds."""
    finest_one: int
    """What a spike counts, and a reading of its typical size, if the limits leave room."""
    most_membrane: int
    most_input: int
    """What all of a neuron's inputs may add in one step."""
    most_constant: int
    """Of a bias or a threshold."""


NARROW = Precision(8, 32, finest_one=1024, most_membrane=2**29, most_input=2**30, most_constant=2**27)
WIDE = Precision(16, 64, finest_one=4000, most_membrane=2**52, most_input=2**52, most_constant=2**40)
"""For a network with memory. A slow neuron of high gain must tell a thousandth of its threshold, and may sink
to a million times that threshold, which leaves 32 bits no room for its leak."""


@dataclass(frozen=True, eq=False)
class LayerNumbers:
    """What a step needs of a layer. As integers, each neuron has a unit that its top weight just fits."""

    weight: np.ndarray
    bias: np.ndarray
    """Like `weight`, it is already multiplied by the share of its input that the synapse lets in."""
    synapse_decay: np.ndarray
    """0 for neurons that have no synapse."""
    decay: np.ndarray
    threshold: np.ndarray
    subtracts: bool


SYNAPSE_DECAYS: dict[str, Callable[..., np.ndarray]] = {
    "lif": lambda neurons: np.zeros(neurons.tau.shape),
    "li": lambda neurons: np.zeros(neurons.tau.shape),
    "cuba": CubaLIF.synapse_decay,
}
"""The neuron models that the C has, in float and in fixed point, and the decay of each one's synapse."""


def float_numbers(network: Network) -> list[LayerNumbers]:
    """Of each layer, for readings in their own units."""
    numbers, forms = [], network.forms_in(SYNAPSE_DECAYS, to_be="exported to C")
    for layer, weight, synapse_decay in zip(network.layers, network.weights_for_si, forms, strict=True):
        neurons = layer.neurons
        kept = synapse_decay(neurons)
        subtracts = neurons.options().get("reset") == "subtract"
        numbers.append(
            LayerNumbers(
                (1 - kept) * weight,
                (1 - kept) * layer.bias,
                kept,
                neurons.decay(),
                layer.threshold,
                subtracts,
            )
        )
    return numbers


@dataclass(frozen=True, eq=False)
class FixedNetwork:
    readings: tuple[Reading, ...]
    actions: tuple[Action, ...]
    centres: np.ndarray
    scales: np.ndarray
    """For each of `readings`, in float32: the core reads (value − centre)·scale, rounded."""
    most_reading: int
    one: int
    """What a spike multiplies its weight by."""
    layers: tuple[LayerNumbers, ...]
    """The readout last."""
    factors: np.ndarray
    offsets: np.ndarray
    """From the readout's membranes to gain·u + offset: a factor for each, and an offset for each action."""
    feedback: bool
    precision: Precision

    def start(self) -> "FixedPilot":
        return FixedPilot(self)

    def encode(self, readings: np.ndarray) -> np.ndarray:
        """From SI units to the core's integers."""
        counts = [reading.count for reading in self.readings]
        with np.errstate(over="ignore"):
            scaled = (readings.astype(np.float32) - self.centres.repeat(counts)) * self.scales.repeat(counts)
        scaled = scaled.clip(-self.most_reading, self.most_reading)
        return (scaled + np.copysign(np.float32(0.5), scaled)).astype(np.int64)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """From the core's integers to SI units."""
        low, high, step = self.action_steps
        return np.minimum(low + step * (actions + FULL_ACTION).astype(np.float32), high)

    @property
    def action_steps(self) -> np.ndarray:
        """The rows low, high, and what one integer step is worth, in float32."""
        low, high = action_map(self.actions)[:2]
        return np.array([low, high, (high - low) / (2 * FULL_ACTION)], np.float32)


class FixedPilot:
    """As `Pilot`, in the arithmetic of the fixed-point C."""

    def __init__(self, network: FixedNetwork) -> None:
        self.network = network
        # Float64 holds these sums exactly, and its products are much the faster.
        self._weights = [layer.weight.astype(float) for layer in network.layers]
        self.reset()

    def reset(self) -> None:
        self.currents = self.membranes = tuple(np.zeros_like(layer.bias) for layer in self.network.layers)
        self.spikes = tuple(np.zeros(layer.bias.shape, bool) for layer in self.network.layers[:-1])

    def step(self, readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
        """SI readings in, SI actions out."""
        network = self.network
        return network.decode(self.step_core(network.encode(reading_vector(network.readings, readings))))

    def step_core(self, readings: np.ndarray) -> np.ndarray:
        """Integers in and out. With a row for each, it steps many machines at once."""
        network, currents, membranes, spikes = self.network, [], [], []
        readings, count = np.asarray(readings), value_count(network.readings)
        if readings.dtype.kind not in "iu" or readings.shape[-1:] != (count,):
            raise SpikeloopError(
                f"Expected {count} integers, but got {readings.dtype} of shape {readings.shape}."
            )
        signal = np.clip(readings.astype(np.int64), -network.most_reading, network.most_reading)
        if network.feedback:
            last = np.broadcast_to(self._actions(), (*signal.shape[:-1], len(network.actions)))
            signal = np.concatenate([signal, last], axis=-1)
        most = network.precision.most_membrane
        for layer, weight, current, membrane in zip(
            network.layers, self._weights, self.currents, self.membranes, strict=True
        ):
            added = layer.bias + (signal @ weight).astype(np.int64)
            if network.precision == WIDE:
                current = (_scaled(current, layer.synapse_decay) + added).clip(-most, most)
                charged = _scaled(membrane, layer.decay) + current
            else:
                charged = (membrane * layer.decay >> DECAY_BITS) + added
            if layer is not network.layers[-1]:
                spikes.append(fired := charged >= layer.threshold)
                charged = charged - fired * (layer.threshold if layer.subtracts else charged)
                signal = fired * network.one
            currents.append(current)
            membranes.append(charged.clip(-most, most))
        self.currents, self.membranes, self.spikes = tuple(currents), tuple(membranes), tuple(spikes)
        return self._actions()

    def _actions(self) -> np.ndarray:
        network, membranes = self.network, self.membranes[-1]
        if network.precision == WIDE:
            parts = _scaled(membranes, network.factors)
        else:
            product = membranes * network.factors
            # C divides towards zero.
            parts = np.sign(product) * (np.abs(product) // FACTOR_ONE)
        drive = parts.reshape(*parts.shape[:-1], -1, len(network.actions)).sum(axis=-2) + network.offsets
        entry, past = np.divmod(
            np.abs(drive).clip(max=(len(CURVE) - 1) * DRIVE_PER_ENTRY - 1), DRIVE_PER_ENTRY
        )
        return np.sign(drive) * (CURVE[entry] + (CURVE[entry + 1] - CURVE[entry]) * past // DRIVE_PER_ENTRY)


def _scaled(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """`values`·`by` / 2**DECAY_BITS, to the nearest, in two halves because the product passes 64 bits."""
    high, low = values >> DECAY_BITS, values & (2**DECAY_BITS - 1)
    return high * by + ((low * by + 2 ** (DECAY_BITS - 1)) >> DECAY_BITS)
