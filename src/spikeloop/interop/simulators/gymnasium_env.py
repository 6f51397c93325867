"""Any world as a Gymnasium environment."""

import copy
import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.streams import SEED_LIMIT
from spikeloop.controller.signals import action_map, value_count
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfections import Imperfections
from spikeloop.interop.simulators.dynamics import Dynamics, Leaves
from spikeloop.interop.simulators.pickling import PicklableWorld, picklable
from spikeloop.interop.simulators.remote import RemoteDynamics, is_forked
from spikeloop.worlds import WorldSource, file_of


class WorldEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Readings and actions keep the world's units. The reward is minus the weighted cost."""

    def __init__(
        self, source: WorldSource | PicklableWorld, imperfections: Mapping[str, Any], steps: int | None
    ) -> None:
        """With no `steps`, it never truncates an episode."""
        if steps is not None and not (isinstance(steps, Integral) and steps >= 1):
            raise SpikeloopError(f"An episode needs a whole number of steps, at least one, not {steps!r}.")
        self.source = picklable(source)
        self.steps: int | None = steps
        self._imperfections = copy.deepcopy(dict(imperfections))
        self._dynamics_by_process: dict[int, Dynamics | RemoteDynamics] = {}
        self._identity: WorldIdentity | None = None
        if isinstance(self.source, str) and file_of(self.source):
            # The identity is taken now, because a fork gives no warning and cannot run JAX.
            self._identity = self._dynamics.identity()
        self.description = self._dynamics.describe()
        self._low, self._high = action_map(self.description.actions)[:2].astype(np.float32)
        self.action_space = gymnasium.spaces.Box(self._low, self._high)
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, (value_count(self.description.readings),)
        )
        self._state: Leaves | None = None
        self._age = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        (self._state, readings), self._age = self._dynamics.reset(self._draw()), 0
        return readings, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """An action outside its range is clipped. The info holds each cost term, before weighting."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = np.asarray(action, np.float32)
        if action.shape != self._low.shape or not np.isfinite(action).all():
            names = ", ".join(each.name for each in self.description.actions)
            raise SpikeloopError(f"Expected a vector of finite actions ({names}), but got {action}.")
        action = action.clip(self._low, self._high)
        self._state, (readings, cost, lost, terms) = self._dynamics.step(self._state, action, self._draw())
        self._age += 1
        if not (np.isfinite(readings).all() and np.isfinite(cost)):
            raise SpikeloopError(
                f"In step {self._age}, {self.description.name} gave a reading or a cost that is not finite. "
                "`spikeloop check` looks for the cause."
            )
        return readings, -cost, lost, bool(self.steps and self._age >= self.steps), {"cost": terms}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy shares the compiled world, which never changes."""
        memo[id(self)] = twin = object.__new__(type(self))
        memo[id(self._dynamics_by_process)] = self._dynamics_by_process
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dynamics_by_process": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._identity:
            self._open()

    @property
    def _dynamics(self) -> Dynamics | RemoteDynamics:
        """A forked process inherits its parent's, and cannot use it."""
        return self._dynamics_by_process.get(os.getpid()) or self._open()

    def _open(self) -> Dynamics | RemoteDynamics:
        """Each process reads a world's file again, and it may have been edited by then."""
        dynamics = (RemoteDynamics if is_forked() else Dynamics)(self.source, self._imperfections)
        if self._identity and (change := dynamics.identity().change_since(self._identity)):
            raise SpikeloopError(
                f"{self.source} has changed since this environment was made, in its {change}. "
                "Restore it, or make another."
            )
        self._dynamics_by_process[os.getpid()] = dynamics
        return dynamics

    def _draw(self) -> np.ndarray:
        return self.np_random.integers(2 * SEED_LIMIT, size=2, dtype=np.uint32)


def environment_of(source: WorldSource, steps: int | None, imperfections: Mapping[str, Any]) -> WorldEnv:
    env = WorldEnv(source, imperfections, steps)
    env.steps = limit = int(steps or env.description.steps)
    keywords = {"world": env.source, "_time_limit": limit, **copy.deepcopy(dict(imperfections))}
    env.spec = EnvSpec(
        "spikeloop/World-v0", f"{__name__}:from_spec", max_episode_steps=limit, kwargs=keywords
    )
    return env


def from_spec(
    world: WorldSource | PicklableWorld,
    _time_limit: int,
    steps: int | None = None,
    render_mode: str | None = None,
    **imperfections: Any,
) -> WorldEnv:
    """What `gymnasium.make` calls. It adds its own `TimeLimit`, by default of `_time_limit` steps."""
    require_known(imperfections, ["world", "steps", *Imperfections.model_fields], "keyword")
    if render_mode is not None:
        raise SpikeloopError(f"A world cannot be rendered, so leave out render_mode={render_mode!r}.")
    env = WorldEnv(world, imperfections, steps)
    if steps is not None and steps > _time_limit:
        raise SpikeloopError(
            f"Gymnasium would end an episode at this spec's limit of {_time_limit} steps. In place of "
            f"steps={steps}, give max_episode_steps={steps}."
        )
    return env
