"""The interface between a machine and everything that trains or scores a controller for it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import Action, Reading, with_unit
from spikeloop.core.option import Option
from spikeloop.core.recipe import AUTOMATIC, Recipe
from spikeloop.core.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

State = TypeVar("State")


@dataclass(frozen=True)
class World(ABC, Generic[State]):
    """One machine and its task, as pure JAX functions of a single state (any pytree of arrays).

    Subclass it as a frozen dataclass, of `World` or of `World[YourState]`. The subclass's fields are the
    world's parameters, which recipes and trials set by name. They may then be traced, so use `jnp.where` on
    them, not `if`.

    Attributes:
        name: What tables and controllers call the world.
        dt: Seconds in one step.
        readings: What a controller reads.
        actions: What a controller sets.
        limits: The lowest and highest sensible value of some parameters. Training refuses others.
        declared_options: The keywords that `with_options` takes, by name.
    """

    name: ClassVar[str]
    dt: ClassVar[float]
    readings: ClassVar[tuple[Reading, ...]]
    actions: ClassVar[tuple[Action, ...]]
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {}
    declared_options: ClassVar[Mapping[str, Option]] = {}

    @abstractmethod
    def reset(self, key: Array) -> State:
        """Draw a starting state.

        Args:
            key: A JAX random key.
        """

    @abstractmethod
    def observe(self, state: State) -> Mapping[str, Array]:
        """Each of `readings` by name, in its own unit.

        Args:
            state: One state of the world.
        """

    @abstractmethod
    def step(self, state: State, action: Array, disturbance: PyTree) -> State:
        """The state `dt` later.

        Args:
            state: The state now.
            action: A vector in the order and the units of `actions`.
            disturbance: What `disturb` drew for this step.
        """

    @abstractmethod
    def cost(self, state: State, action: Array) -> Mapping[str, Array]:
        """The named scalar terms to minimise.

        Args:
            state: The state after a step.
            action: The action that led to it.
        """

    def disturb(self, key: Array) -> PyTree:
        """Draw the randomness of one step. It is drawn outside `step` so that a run can be replayed.

        Args:
            key: A JAX random key.
        """
        return None

    def lost(self, state: State) -> Array:
        """Whether the machine is past saving, which ends its episode.

        Args:
            state: One state of the world.
        """
        return jnp.asarray(False)

    def mirror(
        self, readings: dict[str, np.ndarray], action: np.ndarray
    ) -> tuple[Mapping[str, ArrayLike], ArrayLike] | None:
        """What readings and an action become in a mirror, or None if left and right differ in this task.

        Args:
            readings: NumPy arrays by name, as `observe` gives them.
            action: A NumPy vector in the order of `actions`.
        """
        return None

    def gauges(self, state: State) -> Mapping[str, Array]:
        """Scalars for the log and the report, by name and unit. By default, the size of each reading.

        Args:
            state: One state of the world.
        """
        observed = self.observe(state)
        return {
            with_unit(f"size of {each.name}", each.unit): jnp.abs(
                jnp.asarray(observed[each.name], float)
            ).mean()
            for each in self.readings
        }

    def plot_episode(self, figure: "SubFigure", states: State) -> None:
        """Draw an episode for the report.

        Args:
            figure: The empty part of a Matplotlib figure to draw in.
            states: A state whose NumPy arrays have a row for each step.
        """

    def poses_in_space(self, states: State) -> np.ndarray | None:
        """Where a flying body is, so that the page of `play` can show it in three dimensions.

        Args:
            states: A state whose NumPy arrays have further axes in front.

        Returns:
            Seven values on the last axis: the position from the target, and the attitude as a quaternion
            (x, y, z, w). By default None, and the page shows only curves.
        """
        return None

    def trials(self) -> tuple[Trial, ...]:
        """The closed-loop tests. With none, controllers are compared by their cost."""
        return ()

    def recipes(self) -> Mapping[str, Recipe]:
        """Ways to train, by name."""
        return {"default": AUTOMATIC}

    def with_options(self, **options: Any) -> Self:
        """This world with some of its options applied. By default each sets the parameter of its name.

        Args:
            **options: Those of `declared_options` that the user gave. None of them is None.
        """
        return self.under(options)

    def parameters(self) -> dict[str, PyTree]:
        """The fields, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def under(self, conditions: Mapping[str, ArrayLike]) -> Self:
        """This world with some parameters changed.

        Args:
            conditions: The new values by name, which may be traced.
        """
        require_parameters(self, conditions)
        return dataclasses.replace(self, **conditions)

    def within_limits(self, conditions: Mapping[str, ArrayLike]) -> Self:
        """As `under`, but values outside `limits` are refused.

        Args:
            conditions: The new values by name, which must not be traced.
        """
        world = self.under(conditions)
        require_known(self.limits, self.parameters(), f"parameter in the limits of {self.name}:")
        for name, (low, high) in self.limits.items():
            value = np.asarray(world.parameters()[name])
            if not np.all((low <= value) & (value <= high)):
                raise SpikeloopError(f"The {self.name}'s {name} must be from {low} to {high}, not {value}.")
        return world

    def flatten(self, observed: Mapping[str, Array]) -> Array:
        """The vector that a controller reads.

        Args:
            observed: What `observe` returned.
        """
        declared = {reading.name: reading.count for reading in self.readings}
        found = {name: jnp.size(value) for name, value in observed.items()}
        if found != declared:
            raise SpikeloopError(f"observe gave the sizes {found}, but {self.name} declares {declared}.")
        return jnp.concatenate([jnp.ravel(observed[name]).astype(float) for name in declared])


@dataclass(frozen=True)
class WorldWrapper(World[State]):
    """A world around another, whose signals and parameters it has."""

    world: World

    def __post_init__(self) -> None:
        for member in ("name", "dt", "readings", "actions", "limits"):
            object.__setattr__(self, member, getattr(self.world, member))

    def parameters(self) -> dict[str, PyTree]:
        return self.world.parameters()

    def under(self, conditions: Mapping[str, ArrayLike]) -> Self:
        return dataclasses.replace(self, world=self.world.under(conditions))


def scalar_parameters(world: World) -> dict[str, float]:
    """Each parameter that is a number, and each value of one that is a vector, as in `inertia[0]`."""
    scalars: dict[str, float] = {}
    for name, value in world.parameters().items():
        if isinstance(value, Real | tuple | np.ndarray | Array) and not isinstance(value, bool):
            parts = _parts(name, value) or {name: value}
            scalars |= {
                name: float(each)
                for name, each in parts.items()
                if np.asarray(each).dtype.kind in "fi" and not np.ndim(each)
            }
    return scalars


def with_values(world: World, values: Mapping[str, PyTree]) -> World:
    """As `World.under`, also by the names that `scalar_parameters` gives. A number fills a whole vector."""
    parameters = world.parameters()
    conditions: dict[str, PyTree] = {}
    for name, value in values.items():
        whole = name if name in parameters else name.partition("[")[0]
        own = parameters.get(whole)
        parts = _parts(whole, conditions.get(whole, own))
        if parts and (name == whole or name in parts):
            vector = tuple(value if name in (whole, part) else each for part, each in parts.items())
            conditions[whole] = vector if isinstance(own, tuple) else jnp.asarray(vector)
        else:
            # A world may count with it, as in a loop of substeps.
            whole_number = isinstance(own, int) and isinstance(value, float) and value.is_integer()
            conditions[name] = int(value) if whole_number else value
    return world.under(conditions) if conditions else world


def _parts(name: str, vector: PyTree) -> dict[str, PyTree]:
    values = vector if isinstance(vector, tuple | np.ndarray | Array) and np.iterable(vector) else ()
    return {f"{name}[{index}]": each for index, each in enumerate(values)}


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
