"""The integer network, and its step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.fixed.numbers import LayerNumbers
from spikeloop.controller.guard import Guard, Guarded, Ranges, Thresholds, require_finite
from spikeloop.controller.pilot import reading_vector
from spikeloop.controller.signals import Action, Reading, action_map, safe_actions, value_count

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
class FixedNetwork:
    readings: tuple[Reading, ...]
    actions: tuple[Action, ...]
    counts: tuple[int, ...]
    """How many values share each centre and scale: those of a reading, or only one."""
    centres: np.ndarray
    scales: np.ndarray
    """In float32: the core reads (value − centre)·scale, rounded."""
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
    ranges: Ranges | None

    def start(self) -> "FixedPilot":
        return FixedPilot(self)

    def encode(self, readings: np.ndarray) -> np.ndarray:
        """From SI units to the core's integers."""
        counts = self.counts
        with np.errstate(over="ignore"):
            scaled = (readings.astype(np.float32) - self.centres.repeat(counts)) * self.scales.repeat(counts)
        scaled = scaled.clip(-self.most_reading, self.most_reading)
        return (scaled + np.copysign(np.float32(0.5), scaled)).astype(np.int64)

    def core_thresholds(self) -> Thresholds | None:
        """The guard's, in the core's integers."""
        if self.ranges is None:
            return None
        # A movement of two integers changes the reading however it is rounded.
        *floats, stuck_steps = self.ranges.thresholds(2 / self.scales.repeat(self.counts))
        trained, limits, steady = map(self.encode, floats)
        # A reading that saturates is out of range, unless it did so in training too.
        reach = np.where(np.abs(trained) < self.most_reading, self.most_reading - 1, self.most_reading)
        return Thresholds(trained, limits.clip(-reach, reach), steady.clip(-reach, reach), stuck_steps)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """From the core's integers to SI units."""
        low, high, step = self.action_steps
        return np.minimum(low + step * (actions + FULL_ACTION).astype(np.float32), high)

    @property
    def safe_commands(self) -> np.ndarray:
        """The safe actions in the core's integers."""
        low, high = action_map(self.actions)[:2]
        return np.rint(FULL_ACTION * (2 * (safe_actions(self.actions) - low) / (high - low) - 1)).astype(
            np.int64
        )

    @property
    def action_steps(self) -> np.ndarray:
        """The rows low, high, and what one integer step is worth, in float32."""
        low, high = action_map(self.actions)[:2]
        return np.array([low, high, (high - low) / (2 * FULL_ACTION)], np.float32)


class FixedPilot(Guarded):
    """As `Pilot`, in the arithmetic of the fixed-point C."""

    def __init__(self, network: FixedNetwork) -> None:
        self.network = network
        # Float64 holds these sums exactly, and its products are much the faster.
        self._weights = [layer.weight.astype(float) for layer in network.layers]
        self._recurrent = [
            None if layer.recurrent is None else layer.recurrent.astype(float) for layer in network.layers
        ]
        self.safe_actions = safe_actions(network.actions)
        self._readings, self._float_guard, self._core_guard = network.readings, None, None
        if network.ranges and (core := network.core_thresholds()):
            self._float_guard = Guard(network.readings, network.ranges.thresholds())
            self._core_guard = Guard(network.readings, core)
        self.reset()

    def reset(self) -> None:
        self._findings = None
        zeros = tuple(np.zeros_like(layer.bias) for layer in self.network.layers)
        self.currents = self.membranes = self.rises = zeros
        self.spikes = tuple(np.zeros(layer.bias.shape, bool) for layer in self.network.layers[:-1])

    def step(self, readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
        """SI readings in, SI actions out."""
        require_finite(self.network.readings, vector := reading_vector(self.network.readings, readings))
        return self.step_rows(vector)

    def step_rows(self, readings: np.ndarray) -> np.ndarray:
        """As `step`, for finite readings. With a row for each, it steps many machines at once."""
        largest = np.finfo(np.float32).max
        readings = self._guarded(self._float_guard, readings.clip(-largest, largest).astype(np.float32))
        return self.network.decode(self._advance(self.network.encode(readings)))

    def step_core(self, readings: np.ndarray) -> np.ndarray:
        """Integers in and out. With a row for each, it steps many machines at once."""
        readings, count = np.asarray(readings), value_count(self.network.readings)
        if readings.dtype.kind not in "iu" or readings.shape[-1:] != (count,):
            raise SpikeloopError(
                f"Expected {count} integers, but got {readings.dtype} of shape {readings.shape}."
            )
        return self._advance(self._guarded(self._core_guard, readings.astype(np.int64)))

    def _guarded(self, guard: Guard | None, readings: np.ndarray) -> np.ndarray:
        if guard:
            self._findings, readings = guard.check(self._findings or guard.at_rest, readings)
        return readings

    def _advance(self, readings: np.ndarray) -> np.ndarray:
        network = self.network
        signal = np.clip(readings, -network.most_reading, network.most_reading)
        if network.feedback:
            last = np.broadcast_to(self._actions(), (*signal.shape[:-1], len(network.actions)))
            signal = np.concatenate([signal, last], axis=-1)
        states, spikes = [], []
        for index in range(len(network.layers)):
            state, fired = self._step_layer(index, signal)
            states.append(state)
            spikes.append(fired)
            signal = fired * network.one
        (self.currents, self.membranes, self.rises), self.spikes = (
            zip(*states, strict=True),
            tuple(spikes[:-1]),
        )
        return self._actions()

    def _step_layer(self, index: int, signal: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Its next currents, membranes and rises, and which of its neurons fire."""
        network, current, rise = self.network, self.currents[index], self.rises[index]
        layer, most = network.layers[index], network.precision.most_membrane
        scaled = _scaled if network.precision == WIDE else _scaled_down
        added = layer.bias + (signal @ self._weights[index]).astype(np.int64)
        if (recurrent := self._recurrent[index]) is not None:
            added += network.one * (self.spikes[index] @ recurrent).astype(np.int64)
        if layer.kind == "cuba":
            added = current = (scaled(current, layer.synapse_decay) + added).clip(-most, most)
        charged = scaled(self.membranes[index], layer.decay) + added
        fired = (charged >= layer.threshold + rise) & (layer.kind != "li")
        if layer.kind == "alif":
            rise = (scaled(rise, layer.adaptation_decay) + fired * layer.adaptation).clip(-most, most)
        membrane = charged - fired * (layer.threshold if layer.subtracts else charged)
        return (current, membrane.clip(-most, most), rise), fired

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


def _scaled_down(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The same for values of 32 bits, rounded down."""
    return values * by >> DECAY_BITS
