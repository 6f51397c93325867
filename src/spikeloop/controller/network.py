"""The numbers that define a controller's network. Every runner and exporter reads this one description."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Literal, Self, TypeVar

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.convolution import image_and_others
from spikeloop.controller.guard import Ranges
from spikeloop.controller.layer import Layer
from spikeloop.controller.neurons.base import Backend, State, Values
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.signals import Action, Reading, action_map, by_reading, typical_sizes, value_count

Form = TypeVar("Form")
Connection = Literal["recurrence", "convolution"]
NetworkStep = Callable[[Sequence[State], Values, Sequence[Values] | None], tuple[list[State], list[Values]]]
"""From each layer's state, the inputs and which hidden neurons work, to the next states and the outputs."""


@dataclass(frozen=True, eq=False)
class Network:
    """Readings, divided by their typical sizes → hidden layers → LI readout → actions.

    The readout has one or more banks, each with a neuron for every action, and an action follows the sum of
    its neurons' membranes. A bank that hardly leaks gives integral action.

    Convolutions come first, and see the readings that have a shape. The other inputs join their output.
    """

    readings: tuple[Reading, ...]
    hidden: tuple[Layer, ...]
    readout: Layer
    actions: tuple[Action, ...]
    feedback: bool = False
    """Whether the first layer also reads the last actions, after the readings, each from −1 to 1."""
    ranges: Ranges | None = None
    """Of the readings in training, for the guard. Without them the network sees any finite reading."""

    def __post_init__(self) -> None:
        # A controller states the size that it divides by, even if its world left that open.
        readings = (
            replace(each, typical=each.scale, shape=each.shape if self.convolutions else ())
            for each in self.readings
        )
        object.__setattr__(self, "readings", tuple(readings))

    @property
    def layers(self) -> Sequence[Layer]:
        return (*self.hidden, self.readout)

    @property
    def convolutions(self) -> int:
        """How many layers are convolutions, which is also the number of the first dense one, from 0."""
        return sum(layer.convolution is not None for layer in self.hidden)

    @property
    def input_count(self) -> int:
        """The values of the readings, and the actions that are fed back."""
        return value_count(self.readings) + self.feedback * len(self.actions)

    @property
    def spiking(self) -> bool:
        return all(layer.neurons.spiking for layer in self.hidden)

    @property
    def banks(self) -> int:
        return self.readout.size // len(self.actions)

    @property
    def has_memory(self) -> bool:
        """Whether it has synaptic currents, feedback or several banks."""
        synapses = any(isinstance(layer.neurons, CubaLIF) for layer in self.hidden)
        return synapses or self.feedback or self.banks > 1

    def stepper(self, backends: Sequence[Backend]) -> NetworkStep:
        """One step from input to output. Each layer has a backend, since each may have its own surrogate."""
        steps = [layer.stepper(backend) for layer, backend in zip(self.layers, backends, strict=True)]
        xp, joining = backends[0].xp, self.convolutions or None

        def step(
            states: Sequence[State], inputs: Values, working: Sequence[Values] | None
        ) -> tuple[list[State], list[Values]]:
            signal, others = self.route(inputs, xp) if joining else (inputs, None)
            after, outputs = [], []
            for index, layer_step in enumerate(steps):
                if index == joining:
                    signal = xp.concatenate([signal, others])
                mask = working[index] if working and index < len(working) else None
                state, signal = layer_step(states[index], signal, mask)
                after.append(state)
                outputs.append(signal)
            return after, outputs

        return step

    def limited(self, readings: Values, xp: ModuleType = np) -> Values:
        """The readings as the guard passes them on. The last axis has the values."""
        return readings if self.ranges is None else xp.clip(readings, *self.ranges.limits)

    def route(self, inputs: Values, xp: ModuleType = np) -> tuple[Values, Values]:
        """The first layer's input, and what the first dense layer reads after the convolutions' output."""
        return image_and_others(self.readings, inputs, xp) if self.convolutions else (inputs, inputs[:0])

    def shifted(self, offsets: np.ndarray, weights: Sequence[Values], xp: ModuleType = np) -> Self:
        """With biases that add `offsets` to the inputs. `weights` are for inputs in the offsets' unit."""
        first, others = self.route(offsets)
        biases, joining = [layer.bias for layer in self.layers], self.convolutions
        biases[0] = biases[0] + self.layers[0].weighted(first, weights[0], xp)
        if len(others):
            biases[joining] = biases[joining] + others @ weights[joining][-len(others) :]
        return self.with_biases(biases)

    def output(self, membranes: Values) -> Values:
        """The readout's membranes, summed over its banks: one value for each action."""
        return membranes if self.banks == 1 else membranes.reshape(self.banks, -1).sum(axis=0)

    def forms_in(
        self, table: Mapping[str, Form], to_be: str, connections: Collection[Connection] = ()
    ) -> list[Form]:
        """Each layer's entry in a table of neuron models.

        A model that the table lacks, or a connection that is not among `connections`, is refused by name.
        """
        for number, layer in enumerate(self.layers, start=1):
            neurons = layer.neurons
            lacking = {
                neurons.description: neurons.kind not in table,
                "membranes that do not start at 0": neurons.initial is not None,
                "recurrence": layer.recurrent is not None and "recurrence" not in connections,
                "a convolution": layer.convolution is not None and "convolution" not in connections,
            }
            if feature := next(filter(lacking.get, lacking), None):
                raise SpikeloopError(
                    f"Layer {number} of this controller has {feature}. It can be run, scored and reported "
                    f"on, but not {to_be}."
                )
        return [table[layer.neurons.kind] for layer in self.layers]

    def with_biases(self, biases: Sequence[np.ndarray]) -> Self:
        hidden = tuple(
            replace(layer, bias=bias) for layer, bias in zip(self.hidden, biases[:-1], strict=True)
        )
        return replace(self, hidden=hidden, readout=replace(self.readout, bias=biases[-1]))

    @property
    def hidden_sizes(self) -> list[int]:
        return [layer.size for layer in self.hidden]

    def by_layer(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the last axis, which has a value for each hidden neuron."""
        return np.split(values, np.cumsum(self.hidden_sizes)[:-1], axis=-1)

    def by_reading(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the last axis, which has the flat vector of readings."""
        return by_reading(self.readings, values)

    @property
    def typical_sizes(self) -> np.ndarray:
        return typical_sizes(self.readings)

    @property
    def weights_for_si(self) -> list[np.ndarray]:
        """Each layer's, in float64, with the readings' scaling folded in."""
        return self.weights_for(np.ones(value_count(self.readings)))

    def weights_for(self, sizes: np.ndarray) -> list[np.ndarray]:
        """Each layer's, in float64, for readings divided by `sizes` in place of their typical ones."""
        ratios = np.ones(self.input_count)
        ratios[: len(sizes)] = self.typical_sizes / sizes
        weights, (first, others) = [layer.weight.astype(float) for layer in self.layers], self.route(ratios)
        # A channel is all of one reading, so the ratios repeat from pixel to pixel.
        weights[0] /= np.resize(first, len(weights[0]))[:, None]
        if len(others):
            weights[self.convolutions][-len(others) :] /= others[:, None]
        return weights

    @property
    def action_map(self) -> np.ndarray:
        return action_map(self.actions)
