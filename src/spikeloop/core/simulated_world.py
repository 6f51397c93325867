"""A world that another simulator steps. JAX calls that back, and so has no gradient through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop.core.recipe import LEARNED, Recipe, with_learned_gradient
from spikeloop.core.world import State, World


class Faults(NamedTuple):
    """The episodes that a simulator could not go on with."""

    episodes: int = 0
    latest: str | None = None
    """The cause of the latest, as a sentence."""


@dataclass(frozen=True)
class SimulatedWorld(World[State]):
    """Its real numbers are those that a model of it learns. What only the simulator needs is integers.

    Attributes:
        simulator: What messages call the simulator.
        replayable: Whether the state is all there is, so that it can be stepped twice.
        scored_by_return: Whether its trial gives a return, and no episode is said to succeed or fail.
        discrete: Whether it takes a choice, which is that of the largest action.
        reward_threshold: The return at which its registration calls it solved, if there is one.
    """

    simulator: ClassVar[str]
    replayable: ClassVar[bool] = True
    scored_by_return: ClassVar[bool] = False
    discrete: ClassVar[bool] = False
    reward_threshold: ClassVar[float | None] = None

    def recipes(self) -> Mapping[str, Recipe]:
        return {"default": LEARNED if self.scored_by_return else with_learned_gradient(Recipe())}

    def lasting(self, state: State) -> State:
        """The state with zeros for what the last step only reported, and the next does not depend on."""
        return state

    def hints(self, state: State) -> Array:
        """A vector of further values that make the state easier to learn from."""
        return jnp.zeros(0)

    def as_applied(self, action: Array) -> Array:
        """The action as the simulator takes it, with a slope even where that is a choice."""
        return action

    def terminated(self, state: State) -> Array:
        """Whether the episode is over and costs nothing more. Unlike `lost`, that may be a success."""
        return jnp.asarray(False)

    def truncated(self, state: State) -> Array:
        """Whether the episode is over for a reason that says nothing of the state, such as a time limit."""
        return jnp.asarray(False)

    def faulted(self, state: State) -> Array:
        """Whether the simulator could not take the last step, so that nothing may be learned from it."""
        return jnp.asarray(False)

    def faults(self) -> Faults:
        """Those so far, in every use of this world."""
        return Faults()

    def release(self, states: State) -> None:
        """Tell the simulator, outside JAX, that these states will not be stepped again."""

    def definition(self) -> Mapping[str, object]:
        """What decides the simulator's results, by name. It is a part of the world's identity."""
        return {}


class Ending(NamedTuple):
    """Whether an episode is over, for each reason that there is."""

    lost: Array
    terminated: Array
    truncated: Array
    faulted: Array

    @classmethod
    def of(cls, world: World, state: PyTree) -> Self:
        lost = jnp.asarray(world.lost(state))
        if isinstance(world, SimulatedWorld):
            return cls(lost, world.terminated(state), world.truncated(state), world.faulted(state))
        return cls(lost, *[jnp.asarray(False)] * 3)

    @property
    def over(self) -> Array:
        return self.lost | self.terminated | self.truncated | self.faulted


def faults_in(world: World) -> Faults:
    return world.faults() if isinstance(world, SimulatedWorld) else Faults()


def reward_threshold_of(world: World) -> float | None:
    return world.reward_threshold if isinstance(world, SimulatedWorld) else None


def is_live(world: World) -> bool:
    """Whether a part of its state is in a running simulator, so that no state can be stepped twice."""
    return isinstance(world, SimulatedWorld) and not world.replayable


def is_scored_by_return(world: World) -> bool:
    return isinstance(world, SimulatedWorld) and world.scored_by_return
