"""The numbers that define a controller's network. Every runner and exporter reads this one description."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons.base import Neurons, Values
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.signals import Action, Reading, action_map, by_reading, typical_sizes, value_count

Form = TypeVar("Form")


@dataclass(frozen=True, eq=False)
class Layer:
    """Neurons whose current is `input @ weight + bias`."""

    weight: np.ndarray
    bias: np.ndarray
    neurons: Neurons

    @property
    def size(self) -> int:
        return self.bias.shape[0]

    @property
    def tau(self) -> np.ndarray:
        return self.neurons.tau

    @property
    def threshold(self) -> np.ndarray:
        """In float64, and 0 for neurons that have none."""
        return self.neurons.parameters().get("threshold", np.zeros(self.size)).astype(float)


@dataclass(frozen=True, eq=False)
class Network:
    """Readings, divided by their typical sizes → hidden layers → LI readout → actions.

    The readout has one or more banks, each with a neuron for every action, and an action follows the sum of
    its neurons' membranes. A bank that hardly leaks gives integral action.
    """

    readings: tuple[Reading, ...]
    hidden: tuple[Layer, ...]
    readout: Layer
    actions: tuple[Action, ...]
    feedback: bool = False
    """Whether the first layer also reads the last actions, after the readings, each from −1 to 1."""

    def __post_init__(self) -> None:
        # A controller states the size that it divides by, even if its world left that open.
        object.__setattr__(
            self, "readings", tuple(replace(each, typical=each.scale) for each in self.readings)
        )

    @property
    def layers(self) -> Sequence[Layer]:
        return (*self.hidden, self.readout)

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

    def output(self, membranes: Values) -> Values:
        """The readout's membranes, summed over its banks: one value for each action."""
        return membranes if self.banks == 1 else membranes.reshape(self.banks, -1).sum(axis=0)

    def forms_in(self, table: Mapping[str, Form], to_be: str) -> list[Form]:
        """Each layer's entry in a table of neuron models. A model that it lacks is refused by name."""
        for number, layer in enumerate(self.layers, start=1):
            neurons = layer.neurons
            if neurons.kind not in table or neurons.initial is not None:
                feature = "membranes that do not start at 0" if neurons.kind in table else neurons.description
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
        """Each layer's, in float64, with the readings' scaling folded into the first."""
        first, *rest = (layer.weight.astype(float) for layer in self.layers)
        first[: value_count(self.readings)] /= self.typical_sizes[:, None]
        return [first, *rest]

    @property
    def action_map(self) -> np.ndarray:
        return action_map(self.actions)
