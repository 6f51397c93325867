"""One layer of a controller: its connections and its neurons."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Self

import numpy as np

from spikeloop.controller.convolution import Convolution
from spikeloop.controller.neurons.base import NUMPY, OPTION, Backend, Neurons, State, Step, Values
from spikeloop.controller.neurons.encoders import Code

LayerStep = Callable[[State, Values, Values | None], tuple[State, Values]]
"""From the state, the input and which neurons work, to the next state and the output."""


@dataclass(frozen=True, eq=False)
class Layer:
    """Neurons whose current is `input @ weight + bias`, plus `last output @ recurrent`."""

    weight: np.ndarray
    """In a convolution it has a column for each channel, and is applied to each patch of the input."""
    bias: np.ndarray
    """For each neuron, in a convolution too."""
    neurons: Neurons
    recurrent: np.ndarray | None = None
    convolution: Convolution | None = field(default=None, metadata=OPTION)

    @classmethod
    def encoder(cls, values: int, code: Code, neurons: Neurons) -> Self:
        """Each of so many values drives neurons of its own."""
        return cls(np.kron(np.eye(values), code.gains), np.tile(code.offsets, values), neurons)

    @property
    def size(self) -> int:
        return self.bias.shape[0]

    @property
    def tau(self) -> np.ndarray:
        return self.neurons.parameters()["tau"]

    @property
    def threshold(self) -> np.ndarray:
        """In float64, and 0 for neurons that have none."""
        return self.neurons.parameters().get("threshold", np.zeros(self.size)).astype(float)

    def weighted(self, signal: Values, weight: Values, xp: ModuleType = np) -> Values:
        """For each neuron, the sum of its inputs under `weight`, which has the shape of the layer's own."""
        return (
            (self.convolution.patches(signal, xp) @ weight).ravel() if self.convolution else signal @ weight
        )

    def rest(self, backend: Backend = NUMPY) -> State:
        """The state at the start of an episode. A recurrent layer also keeps its last `output`."""
        zeros = backend.xp.zeros(self.size)
        return self.neurons.rest(backend, zeros) | ({} if self.recurrent is None else {"output": zeros})

    def stepper(self, backend: Backend) -> LayerStep:
        weight, bias, respond = (
            backend.array(self.weight),
            backend.array(self.bias),
            self.neurons.stepper(backend),
        )
        if self.recurrent is not None:
            respond = with_recurrence(respond, backend.array(self.recurrent))

        def step(state: State, signal: Values, working: Values | None) -> tuple[State, Values]:
            state, output = respond(state, self.weighted(signal, weight, backend.xp) + bias)
            if working is None:
                return state, output
            output = output * working
            # A silenced neuron does not reach its own layer either.
            return (state if self.recurrent is None else state | {"output": output}), output

        return step


def with_recurrence(respond: Step, weights: Values) -> Step:
    """The same neurons, which also read the last `output` that the state keeps."""

    def step(state: State, current: Values) -> tuple[State, Values]:
        state, output = respond(state, current + state["output"] @ weights)
        return state | {"output": output}, output

    return step
