"""Runs a controller in NumPy, in double precision."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.guard import Guard, Guarded, require_finite
from spikeloop.controller.network import Network
from spikeloop.controller.neurons.base import NUMPY, State
from spikeloop.controller.neurons.own import Own
from spikeloop.controller.signals import Reading, safe_actions, summarise, value_count


class Pilot(Guarded):
    """One running copy of a network. It owns its state, so no two pilots affect each other.

    `Controller.start` makes one.

    Attributes:
        states: For each layer, all that its neurons carry from step to step, by name.
        deflection: The last actions, each from −1 to 1, as a network with feedback reads them.
    """

    states: list[State]
    deflection: np.ndarray

    def __init__(self, network: Network) -> None:
        self._network, self._readings = network, network.readings
        self._typical_sizes = network.typical_sizes
        low, high, gain, offset = network.action_map
        self._ranges, self._half_gain, self._half_offset = (low, high, (high - low) / 2), gain / 2, offset / 2
        self._step = network.stepper([NUMPY] * len(network.layers))
        self._guard = network.ranges and Guard(network.readings, network.ranges.thresholds())
        # With limited readings, built-in neurons that spike cannot overflow.
        bounded = network.spiking and not any(isinstance(layer.neurons, Own) for layer in network.hidden)
        self._may_overflow = not (self._guard and bounded and network.readout.recurrent is None)
        self.reset()

    def __reduce__(self) -> tuple[object, ...]:
        # The step is a closure, which cannot be pickled and is made again.
        return Pilot, (self._network,), {name: each for name, each in vars(self).items() if name != "_step"}

    @property
    def spikes(self) -> tuple[np.ndarray, ...]:
        """For each hidden layer, which neurons fired in the last step."""
        return tuple(
            np.asarray(each, bool) if layer.neurons.spiking else np.zeros(each.shape, bool)
            for layer, each in zip(self._network.hidden, self._outputs, strict=False)
        )

    @property
    def membranes(self) -> tuple[np.ndarray, ...]:
        """For each layer after the last step, the readout last."""
        return tuple(state["membrane"] for state in self.states)

    @property
    def safe_actions(self) -> np.ndarray:
        """What to apply after a failed step or a lasting alarm, in order and in their own units."""
        return safe_actions(self._network.actions)

    def reset(self) -> None:
        """Put the neurons back as at the start of an episode, and clear the alarms."""
        self._findings = None
        self.states = [layer.rest() for layer in self._network.layers]
        self._outputs = [np.zeros(size, bool) for size in self._network.hidden_sizes]
        self.deflection = self._deflection_for(self.membranes[-1])

    def step(self, readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
        """Take one time step. Bad readings raise `SpikeloopError`, and leave the pilot as it was.

        A finite reading that is far out of range counts as its limit. That, or one that is stuck, shows in
        `alarms`, and the step still gives actions.

        Args:
            readings: In their own units, as a vector in the world's order or by name. The only reading of
                a world may come in any shape.

        Returns:
            The actions, in order and in their own units.
        """
        shape, findings = self._typical_sizes.shape, None
        if isinstance(readings, np.ndarray) and readings.shape == shape and readings.dtype.kind == "f":
            vector = np.asarray(readings, float)
        else:
            vector = reading_vector(self._readings, readings)
        if guard := self._guard:
            findings, vector = guard.check(self._findings or guard.at_rest, vector)
        else:
            require_finite(self._readings, vector)
        self.states, outputs = self._next_states(vector)
        self._outputs, self._findings = outputs, findings
        self.deflection = self._deflection_for(outputs[-1])
        low, high, half_range = self._ranges
        return np.minimum(low + half_range * (1 + self.deflection), high)

    def _next_states(self, readings: np.ndarray) -> tuple[list[State], list[np.ndarray]]:
        """With each layer's output."""
        signal = readings / self._typical_sizes
        if self._network.feedback:
            signal = np.concatenate([signal, self.deflection])
        if not self._may_overflow:
            return self._step(self.states, signal, None)
        with np.errstate(over="ignore", invalid="ignore"):
            states, outputs = self._step(self.states, signal, None)
        if not (np.isfinite(states[0]["membrane"]).all() and np.isfinite(outputs[-1]).all()):
            raise SpikeloopError("The readings are so large that the membranes would overflow.")
        return states, outputs

    def _deflection_for(self, membranes: np.ndarray) -> np.ndarray:
        """The actions from −1 to 1. This form of the logistic function cannot overflow."""
        return np.tanh(self._half_gain * self._network.output(membranes) + self._half_offset)


def reading_vector(declared: Sequence[Reading], readings: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
    """Readings in order or by name, as a vector of numbers."""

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
    if len(declared) == 1 and vector.size == declared[0].count:
        vector = vector.ravel()
    if vector.shape != (value_count(declared),):
        raise unexpected(f"the shape {vector.shape}")
    return vector
