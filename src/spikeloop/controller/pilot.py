"""Runs a controller in NumPy, in double precision."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.network import LATE_RESETS, Network, SpikingLayer
from spikeloop.controller.signals import Reading, summarise, value_count, value_names


class Pilot:
    """One running copy of a network. It owns its membranes, so no two pilots affect each other."""

    spikes: tuple[np.ndarray, ...]
    """For each hidden layer, which neurons fired in the last step."""
    membranes: tuple[np.ndarray, ...]
    """For each layer, the readout last."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._typical_sizes = network.typical_sizes
        self._action_map = network.action_map
        self._weights = [layer.weight.astype(float) for layer in network.layers]
        self._decays = [layer.decay for layer in network.layers]
        self.reset()

    def reset(self) -> None:
        """Put the membranes back as at the start of an episode."""
        self.membranes = tuple(
            np.zeros(layer.bias.shape) if layer.initial is None else layer.initial.astype(float)
            for layer in self._network.layers
        )
        self.spikes = tuple(np.zeros(size, bool) for size in self._network.hidden_sizes)

    def step(self, readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
        """The actions for one time step. Give the readings as a vector in order, or by name.

        Bad readings raise an error and leave the pilot as it was.
        """
        signal = reading_vector(self._network.readings, readings) / self._typical_sizes
        membranes, spikes = [], []
        with np.errstate(over="ignore", invalid="ignore"):
            for index, layer in enumerate(self._network.hidden):
                charged = self._charge(index, signal, layer.bias)
                if isinstance(layer, SpikingLayer) and layer.reset in LATE_RESETS:
                    crossed = self.membranes[index] >= layer.threshold
                    charged = charged - crossed * layer.threshold
                    signal = fired = crossed if layer.reset == "fire-late" else charged >= layer.threshold
                elif isinstance(layer, SpikingLayer):
                    signal = fired = charged >= layer.threshold
                    charged = charged * ~fired if layer.reset == "zero" else charged - fired * layer.threshold
                else:
                    signal, fired = np.maximum(charged, 0), np.zeros(charged.shape, bool)
                membranes.append(charged)
                spikes.append(fired)
            output = self._charge(-1, signal, self._network.readout.bias)
        if not (np.isfinite(membranes[0]).all() and np.isfinite(output).all()):
            raise SpikeloopError("The readings are so large that the membranes would overflow.")
        self.membranes, self.spikes = (*membranes, output), tuple(spikes)
        low, high, gain, offset = self._action_map
        # The logistic function, in a form that cannot overflow.
        return np.clip(low + (high - low) * (1 + np.tanh((gain * output + offset) / 2)) / 2, low, high)

    def _charge(self, index: int, signal: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return self._decays[index] * self.membranes[index] + (signal @ self._weights[index] + bias)


def reading_vector(declared: Sequence[Reading], readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
    """Readings in order or by name, as a vector of finite numbers."""

    def unexpected(found: str) -> SpikeloopError:
        return SpikeloopError(
            f"Expected {value_count(declared)} readings ({summarise(declared)}), but got {found}."
        )

    if isinstance(readings, Mapping):
        sizes = {name: np.size(value) for name, value in readings.items()}
        if sizes != {each.name: each.count for each in declared}:
            raise unexpected(str(sizes))
        readings = np.concatenate([np.ravel(readings[each.name]) for each in declared])
    try:
        vector = np.asarray(readings, float)
    except (TypeError, ValueError) as error:
        raise unexpected(f"something else: {error}") from None
    if vector.shape != (value_count(declared),):
        raise unexpected(f"the shape {vector.shape}")
    if not (finite := np.isfinite(vector)).all():
        name = value_names(declared)[finite.argmin()]
        raise SpikeloopError(f"The reading {name} is {vector[finite.argmin()]}. The step was not taken.")
    return vector
