"""Any world as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.envs.registration import EnvSpec
from jax import Array

from spikeloop.checks.contract import check_contract
from spikeloop.compiling import training_arithmetic
from spikeloop.errors import SpikeloopError
from spikeloop.evaluation.cost_trial import STEPS
from spikeloop.imperfections import imperfections_for
from spikeloop.machine import machine_of
from spikeloop.recipe import Recipe
from spikeloop.signals import action_map, value_count
from spikeloop.streams import GENERATOR, SEED_LIMIT
from spikeloop.survey import survey
from spikeloop.training.scales import with_scales
from spikeloop.training.weights import scaled_readings
from spikeloop.world import World, total_cost
from spikeloop.worlds import WorldSource, find_world


class WorldEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Readings and actions keep the world's units. The reward is minus the weighted cost."""

    def __init__(self, world: World, weights: Mapping[str, float], steps: int) -> None:
        self._world, self._weights, self._steps = world, weights, steps
        self._low, self._high = action_map(world.actions)[:2].astype(np.float32)
        self.action_space = gymnasium.spaces.Box(self._low, self._high)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (value_count(world.readings),))
        self._begin, self._advance = jax.jit(self._first_state), jax.jit(self._next_state)
        self._state, self._age = None, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        (self._state, readings), self._age = self._begin(self._draw()), 0
        return np.array(readings, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """An action outside its range is clipped. The info holds each cost term, before weighting."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = np.asarray(action, np.float32)
        if action.shape != self._low.shape or not np.isfinite(action).all():
            names = ", ".join(each.name for each in self._world.actions)
            raise SpikeloopError(f"Expected a vector of finite actions ({names}), but got {action}.")
        self._state, outcome = self._advance(self._state, action.clip(self._low, self._high), self._draw())
        readings, cost, lost, terms = jax.device_get(outcome)
        self._age += 1
        if not (np.isfinite(readings).all() and np.isfinite(cost)):
            raise SpikeloopError(
                f"In step {self._age}, {self._world.name} gave a reading or a cost that is not finite. "
                "`spikeloop check` looks for the cause."
            )
        info = {"cost": {name: float(term) for name, term in terms.items()}}
        return np.array(readings, np.float32), -float(cost), bool(lost), self._age >= self._steps, info

    def _draw(self) -> np.ndarray:
        return self.np_random.integers(2 * SEED_LIMIT, size=2, dtype=np.uint32)

    def _first_state(self, bits: Array) -> tuple[Any, Array]:
        state = self._world.reset(jax.random.wrap_key_data(bits, impl=GENERATOR))
        return state, self._world.flatten(self._world.observe(state))

    def _next_state(self, state: Any, action: Array, bits: Array) -> tuple[Any, Any]:
        world, action = self._world, jnp.asarray(action, float)
        state = world.step(state, action, world.disturb(jax.random.wrap_key_data(bits, impl=GENERATOR)))
        terms = dict(world.cost(state, action))
        readings = world.flatten(world.observe(state))
        return state, (readings, total_cost(terms, self._weights), world.lost(state), terms)


def open_world(source: WorldSource, steps: int | None, imperfections: Mapping[str, Any]) -> WorldEnv:
    world, flaws = find_world(source), imperfections_for({}, imperfections)
    check_contract(world, flaws.spread)
    if steps is None:
        steps = max((trial.steps(world.dt) for trial in world.trials()), default=STEPS)
    if steps < 1:
        raise SpikeloopError(f"An episode needs at least one step, not {steps}.")
    recipe = world.recipes().get("default", Recipe())
    # Relative noise is a share of the sizes that training would use.
    if flaws.relative_noise and "scales" in recipe.measure:
        with training_arithmetic():
            recipe = with_scales(world, recipe, survey(world))
    arguments = machine_of(world, flaws, scaled_readings(world, recipe)), recipe.weights, steps
    env = WorldEnv(*arguments)
    env.spec = EnvSpec("spikeloop/World-v0", lambda **_: WorldEnv(*arguments), max_episode_steps=steps)
    return env
