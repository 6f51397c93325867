"""A user's own neuron model. A file holds what it learned, and the user's code gives its step."""

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from spikeloop.controller.neurons.base import OPTION, Backend, Neurons, State, Step, Values

PREFIX = "own."
"""Keeps a user's names for parameters apart from ours."""


class OwnModel(Protocol):
    """The code of a `spikeloop.nn.Neuron`."""

    @property
    def name(self) -> str: ...

    @property
    def spiking(self) -> bool: ...

    def stepper(self, values: dict[str, Values], backend: Backend) -> Step: ...

    def rest(self, values: dict[str, Values], backend: Backend, zeros: Values) -> State: ...


@dataclass(frozen=True, eq=False)
class Own(Neurons):
    kind = "own"

    values: dict[str, Values]
    """The learned parameters, by the user's names."""
    model: OwnModel = field(metadata=OPTION)

    @property
    def description(self) -> str:
        return f"your own {self.model.name} neurons"

    @property
    def spiking(self) -> bool:  # type: ignore[override]
        return self.model.spiking

    def stepper(self, backend: Backend) -> Step:
        return self.model.stepper(self.values, backend)

    def rest(self, backend: Backend, zeros: Values) -> State:
        return self.model.rest(self.values, backend, zeros)

    def parameters(self) -> dict[str, Values]:
        return {PREFIX + name: values for name, values in self.values.items()}

    def with_parameters(self, parameters: dict[str, Values]) -> Self:
        given = {name.removeprefix(PREFIX): values for name, values in parameters.items()}
        return replace(self, values=self.values | given)

    def options(self) -> dict[str, str | bool | float]:
        return {"name": self.model.name}


def own_models(network: object) -> list[OwnModel]:
    """Those in an `nn.Sequential`, in order. It goes by attributes, since a controller needs no Flax."""
    if hasattr(network, "layers"):
        return [model for layer in network.layers for model in own_models(layer)]
    return [model] if hasattr(network, "own_model") and (model := network.own_model()) else []
