"""What every neuron model gives: its parameters, its state at rest, and one step in NumPy or JAX."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

Values = Any
"""An array of NumPy or of JAX, with a value for each neuron."""
State = dict[str, Values]
"""What neurons carry from step to step, by name. Every model has a `membrane`."""
Step = Callable[[State, Values], tuple[State, Values]]
"""From the state and the input current to the next state and the output."""

OPTION = {"static": True}
"""The metadata of a field that is a choice, such as a kind of reset, and not a value for each neuron."""

FORGETFUL = 1e-3
"""A time constant, in steps, with which exactly nothing is left after a step."""
LEAKLESS = 1e18
"""A time constant, in steps, with which exactly nothing is lost. Unlike infinity, it can be stored."""

MODEL_NAMES = {
    "lif": "LIF",
    "cuba": "current-based LIF",
    "alif": "adaptive LIF",
    "late-lif": "late-reset LIF",
    "li": "leaky integrator",
    "relu": "rectifier",
    "population": "population encoder",
    "delta": "delta encoder",
}
"""What messages, reports, pages and C call each kind."""


class Backend(NamedTuple):
    """The arithmetic in which a model is stepped, so that each is written once."""

    xp: ModuleType
    """`numpy` or `jax.numpy`."""
    array: Callable[[Values], Values]
    """A parameter, in the precision of the step."""
    spike: Callable[[Values], Values]
    """1 from 0 up, else 0. In JAX it has the surrogate gradient."""
    keep: Callable[[Values], Values]
    """Marks what the gradient stores. It works out the rest of a step again."""
    surrogate: Callable[[Values], Values] | None = None
    """That of `spike`."""


NUMPY = Backend(
    np, lambda values: np.asarray(values, float), lambda values: values >= 0, lambda values: values
)


def decay_of(tau: Values, backend: Backend) -> Values:
    """The share that is left after one step, with this time constant."""
    return backend.xp.exp(-1 / backend.array(tau))


def is_time_constant(name: str) -> bool:
    """Of a parameter, such as `tau`, `synapse_tau` or a user's `tau_mem`."""
    return "tau" in re.split("[._]", name)


@dataclass(frozen=True, eq=False)
class Neurons(ABC):
    """The neurons of one layer. A subclass's fields are its parameters, which the controller file stores."""

    kind: ClassVar[str]
    """Its name in `NEURON_MODELS`."""
    spiking: ClassVar[bool] = False
    encodes: ClassVar[bool] = False
    """Whether they turn readings into spikes, through weights that are never trained."""

    initial: Values | None = field(default=None, kw_only=True)
    """The membranes at the start of an episode, if they are not 0."""

    @property
    def name(self) -> str:
        """It goes before the word "neurons"."""
        return MODEL_NAMES.get(self.kind, self.kind)

    @property
    def description(self) -> str:
        """For a message, as in "it has ..."."""
        return f"{self.name} neurons"

    @abstractmethod
    def stepper(self, backend: Backend) -> Step:
        """The function that takes one step. Whatever is constant is worked out here, once."""

    def rest(self, backend: Backend, zeros: Values) -> State:
        """The state at the start of an episode, in the shape of `zeros`."""
        return {"membrane": zeros if self.initial is None else zeros + backend.array(self.initial)}

    def weight_gain(self) -> Values:
        """The size of the first weights, times √fan-in, with which the layer is active at once."""
        return 2.0

    @classmethod
    def parameter_fields(cls) -> list[dataclasses.Field[Values]]:
        return [each for each in dataclasses.fields(cls) if not each.metadata.get("static")]

    def parameters(self) -> dict[str, Values]:
        named = {each.name: getattr(self, each.name) for each in self.parameter_fields()}
        return {name: values for name, values in named.items() if values is not None}

    def time_constants(self) -> list[str]:
        return [name for name in self.parameters() if is_time_constant(name)]

    def with_parameters(self, parameters: dict[str, Values]) -> Self:
        return dataclasses.replace(self, **parameters)

    def options(self) -> dict[str, str | bool | float]:
        return {
            each.name: getattr(self, each.name)
            for each in dataclasses.fields(self)
            if each.metadata.get("static")
        }


@dataclass(frozen=True, eq=False)
class Leaky(Neurons):
    """Neurons whose membranes leak."""

    tau: Values
    """The membrane's time constant, in steps."""

    @classmethod
    def untrained(cls, tau: np.ndarray) -> Self:
        """As training begins."""
        return cls(tau)

    def decay(self, backend: Backend = NUMPY) -> Values:
        """The share of a membrane that is left after one step."""
        return decay_of(self.tau, backend)
