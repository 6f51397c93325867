"""The numbers that define a controller's network. Every runner and exporter reads this one description."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Action, Reading, action_map

Reset = Literal["subtract", "zero", "subtract-late", "fire-late"]
LATE_RESETS = ("subtract-late", "fire-late")
"""snnTorch and Spyx subtract the threshold in the step after the crossing, and Spyx also fires then."""


@dataclass(frozen=True, eq=False)
class Layer:
    """Neurons that take `input @ weight + bias`. `tau` is in steps, one for each neuron."""

    weight: np.ndarray
    bias: np.ndarray
    tau: np.ndarray
    initial: np.ndarray | None = field(default=None, kw_only=True)
    """The membranes at the start of an episode, if they are not 0."""

    @property
    def decay(self) -> np.ndarray:
        """The share of a membrane that is left after one step."""
        return np.exp(-1 / self.tau.astype(float))

    @property
    def thresholds(self) -> np.ndarray:
        """In float64, and 0 for neurons that have none."""
        return getattr(self, "threshold", np.zeros(self.bias.shape)).astype(float)


@dataclass(frozen=True, eq=False)
class SpikingLayer(Layer):
    """LIF neurons. A plain `Layer` is LI."""

    threshold: np.ndarray
    reset: Reset


@dataclass(frozen=True, eq=False)
class RectifierLayer(Layer):
    """The non-spiking baseline's neurons: they leak as the others do, and output max(membrane, 0)."""


@dataclass(frozen=True, eq=False)
class Network:
    """Readings, divided by their typical sizes → hidden layers → LI readout → actions."""

    readings: tuple[Reading, ...]
    hidden: tuple[SpikingLayer | RectifierLayer, ...]
    readout: Layer
    actions: tuple[Action, ...]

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
        return all(isinstance(layer, SpikingLayer) for layer in self.hidden)

    @property
    def foreign(self) -> bool:
        """Whether it has another tool's late reset or initial membranes, which only an import makes."""
        return any(
            layer.initial is not None or getattr(layer, "reset", None) in LATE_RESETS for layer in self.layers
        )

    def spiking_layers(self, to_be: str) -> list[SpikingLayer]:
        """The hidden layers, for a use that needs the spiking neurons of our own."""
        if self.foreign:
            raise SpikeloopError(
                "This imported network resets a step late or starts from membranes that are not 0. "
                f"It can be run, scored and reported on, but not {to_be}."
            )
        if not self.spiking:
            raise SpikeloopError(
                f"This is a non-spiking baseline, which can be run, scored and reported on, but not {to_be}."
            )
        return [layer for layer in self.hidden if isinstance(layer, SpikingLayer)]

    def with_biases(self, biases: Sequence[Any]) -> Self:
        hidden = tuple(
            replace(layer, bias=bias) for layer, bias in zip(self.hidden, biases[:-1], strict=True)
        )
        return replace(self, hidden=hidden, readout=replace(self.readout, bias=biases[-1]))

    @property
    def hidden_sizes(self) -> list[int]:
        return [layer.bias.shape[0] for layer in self.hidden]

    def by_layer(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the last axis, which has a value for each hidden neuron."""
        return np.split(values, np.cumsum(self.hidden_sizes)[:-1], axis=-1)

    def by_reading(self, values: np.ndarray) -> list[np.ndarray]:
        """Split the last axis, which has the flat vector of readings."""
        return np.split(values, np.cumsum([each.count for each in self.readings])[:-1], axis=-1)

    @property
    def typical_sizes(self) -> np.ndarray:
        """What each value in the vector of readings is divided by."""
        sizes = [reading.scale for reading in self.readings]
        return np.repeat(sizes, [reading.count for reading in self.readings])

    @property
    def weights_for_si(self) -> list[np.ndarray]:
        """Each layer's, in float64, with the readings' scaling folded into the first."""
        first, *rest = (layer.weight.astype(float) for layer in self.layers)
        return [first / self.typical_sizes[:, None], *rest]

    @property
    def action_map(self) -> np.ndarray:
        return action_map(self.actions)
