"""The interface between a machine and everything that trains or scores a controller for it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import Action, Reading, with_unit
from spikeloop.core.recipe import AUTOMATIC, Recipe
from spikeloop.core.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure


@dataclass(frozen=True)
class World(ABC):
    """One machine and its task, as pure JAX functions of a single state (any pytree of arrays).

    Subclass it as a frozen dataclass. The subclass's fields are the world's parameters, which recipes
    and trials set by name. They may then be traced, so use `jnp.where` on them, not `if`.
    """

    name: ClassVar[str]
    dt: ClassVar[float]
    """Seconds in one step."""
    readings: ClassVar[tuple[Reading, ...]]
    actions: ClassVar[tuple[Action, ...]]
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The lowest and highest sensible value of some parameters. Training refuses others."""

    @abstractmethod
    def reset(self, key: Array) -> Any:
        """Draw a starting state."""

    @abstractmethod
    def observe(self, state: Any) -> Mapping[str, Array]:
        """Each of `readings` by name, in its own unit."""

    @abstractmethod
    def step(self, state: Any, action: Array, disturbance: Any) -> Any:
        """The state `dt` later. `action` is in the order of `actions`; `disturbance` is from `disturb`."""

    @abstractmethod
    def cost(self, state: Any, action: Array) -> Mapping[str, Array]:
        """The named scalar terms to minimise, for a state and the action that led to it."""

    def disturb(self, key: Array) -> Any:
        """Draw the randomness of one step. It is drawn outside `step` so that a run can be replayed."""
        return None

    def lost(self, state: Any) -> Array:
        """Whether the machine is past saving, which ends its episode."""
        return jnp.asarray(False)

    def mirror(
        self, readings: dict[str, np.ndarray], action: np.ndarray
    ) -> tuple[Mapping[str, Any], Any] | None:
        """If the task is the same from left and right: what these become in a mirror (NumPy)."""
        return None

    def gauges(self, state: Any) -> Mapping[str, Array]:
        """Scalars for the log and the report, by name and unit. By default, the size of each reading."""
        observed = self.observe(state)
        return {
            with_unit(f"size of {each.name}", each.unit): jnp.abs(
                jnp.asarray(observed[each.name], float)
            ).mean()
            for each in self.readings
        }

    def plot_episode(self, figure: "SubFigure", states: Any) -> None:  # noqa: B027 (it is optional)
        """Draw an episode for the report. `states` is a state whose NumPy arrays have a row for each step."""

    def trials(self) -> tuple[Trial, ...]:
        """The closed-loop tests. With none, controllers are compared by their cost."""
        return ()

    def recipes(self) -> Mapping[str, Recipe]:
        """Ways to train, by name."""
        return {"default": AUTOMATIC}

    def parameters(self) -> dict[str, Any]:
        """The fields, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def under(self, conditions: Mapping[str, ArrayLike]) -> Self:
        """This world with some parameters changed."""
        require_parameters(self, conditions)
        return dataclasses.replace(self, **conditions)

    def within_limits(self, conditions: Mapping[str, ArrayLike]) -> Self:
        """As `under`, for values that are not traced, and refusing those outside `limits`."""
        world = self.under(conditions)
        require_known(self.limits, self.parameters(), f"parameter in the limits of {self.name}:")
        for name, (low, high) in self.limits.items():
            value = np.asarray(world.parameters()[name])
            if not np.all((low <= value) & (value <= high)):
                raise SpikeloopError(f"The {self.name}'s {name} must be from {low} to {high}, not {value}.")
        return world

    def flatten(self, observed: Mapping[str, Array]) -> Array:
        """What `observe` returned, as the vector that a controller reads."""
        declared = {reading.name: reading.count for reading in self.readings}
        found = {name: jnp.size(value) for name, value in observed.items()}
        if found != declared:
            raise SpikeloopError(f"observe gave the sizes {found}, but {self.name} declares {declared}.")
        return jnp.concatenate([jnp.ravel(observed[name]) for name in declared])


def require_parameters(world: World, names: Collection[str]) -> None:
    parameters = world.parameters()
    for name in names:
        if name not in parameters and name != "dt" and isinstance(getattr(world, name, None), float | int):
            raise SpikeloopError(
                f"{type(world).__name__}.{name} is not a parameter. To make it one, put "
                f"@dataclass(frozen=True) above the class, and write `{name}: float = ...`."
            )
    require_known(names, parameters, f"{world.name} parameter")


def weighted_sum(terms: Mapping[str, PyTree], weights: Mapping[str, ArrayLike]) -> PyTree:
    """A term of weight 0 is left out, so not even a NaN in it counts. A traced weight is never left out."""
    weighted = ((weights.get(name, 1), term) for name, term in terms.items())
    return sum(weight * term for weight, term in weighted if isinstance(weight, Array) or weight)


def total_cost(terms: Mapping[str, Array], weights: Mapping[str, ArrayLike]) -> Array:
    return jnp.zeros(()) + weighted_sum(terms, weights)
