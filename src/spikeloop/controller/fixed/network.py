"""The integer network, and its step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.network import Network
from spikeloop.controller.neurons.base import Neurons
from spikeloop.controller.pilot import reading_vector
from spikeloop.controller.signals import Action, Reading, action_map

MOST_MEMBRANE = 2**29
DECAY_BITS = 30
DRIVE_ONE = 2**12
"""The unit of gain·u + offset."""
DRIVE_PER_ENTRY = 2**8
FACTOR_ONE = 2**24
FULL_ACTION = 2**15 - 1
CURVE = np.rint(FULL_ACTION * np.tanh(np.arange(193) * DRIVE_PER_ENTRY / DRIVE_ONE / 2)).astype(np.int64)
"""The upper half of the logistic function, from −1 to 1 and not from 0, up to where it is flat."""


@dataclass(frozen=True, eq=False)
class LayerNumbers:
    """What a step needs of a layer. As integers, each neuron has a unit in which its top weight is 127."""

    weight: np.ndarray
    bias: np.ndarray
    decay: np.ndarray
    threshold: np.ndarray
    subtracts: bool


SUBTRACTS: dict[str, Callable[[Neurons], bool]] = {
    "lif": lambda neurons: neurons.options()["reset"] == "subtract",
    "li": lambda neurons: False,
}
"""The neuron models that the C has, in float and in fixed point, and whether each resets by subtraction."""


def float_numbers(network: Network) -> list[LayerNumbers]:
    """Of each layer, for readings in their own units."""
    return [
        LayerNumbers(
            weight, layer.bias.astype(float), layer.neurons.decay(), layer.threshold, subtracts(layer.neurons)
        )
        for layer, weight, subtracts in zip(
            network.layers,
            network.weights_for_si,
            network.forms_in(SUBTRACTS, to_be="exported to C"),
            strict=True,
        )
    ]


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
    """From a readout membrane to gain·u + offset."""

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
        self.membranes = tuple(np.zeros_like(layer.bias) for layer in self.network.layers)
        self.spikes = tuple(np.zeros(layer.bias.shape, bool) for layer in self.network.layers[:-1])

    def step(self, readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
        """SI readings in, SI actions out."""
        network = self.network
        return network.decode(self.step_core(network.encode(reading_vector(network.readings, readings))))

    def step_core(self, readings: np.ndarray) -> np.ndarray:
        """Integers in and out. With a row for each, it steps many machines at once."""
        network, membranes, spikes = self.network, [], []
        readings, count = np.asarray(readings), len(self._weights[0])
        if readings.dtype.kind not in "iu" or readings.shape[-1:] != (count,):
            raise SpikeloopError(
                f"Expected {count} integers, but got {readings.dtype} of shape {readings.shape}."
            )
        signal = np.clip(readings.astype(np.int64), -network.most_reading, network.most_reading)
        for layer, weight, before in zip(network.layers, self._weights, self.membranes, strict=True):
            charged = (before * layer.decay >> DECAY_BITS) + layer.bias + (signal @ weight).astype(np.int64)
            if layer is not network.layers[-1]:
                spikes.append(fired := charged >= layer.threshold)
                charged = charged - fired * (layer.threshold if layer.subtracts else charged)
                signal = fired * network.one
            membranes.append(charged.clip(-MOST_MEMBRANE, MOST_MEMBRANE))
        self.membranes, self.spikes = tuple(membranes), tuple(spikes)
        product = membranes[-1] * network.factors
        # C divides towards zero.
        drive = np.sign(product) * (np.abs(product) // FACTOR_ONE) + network.offsets
        entry, past = np.divmod(
            np.abs(drive).clip(max=(len(CURVE) - 1) * DRIVE_PER_ENTRY - 1), DRIVE_PER_ENTRY
        )
        return np.sign(drive) * (CURVE[entry] + (CURVE[entry + 1] - CURVE[entry]) * past // DRIVE_PER_ENTRY)
