"""A Gymnasium environment as a world. JAX calls its pool back, once for a whole batch."""

import contextlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import value_count
from spikeloop.core.simulated_world import Faults, SimulatedWorld
from spikeloop.core.trial import Trial
from spikeloop.worlds.gymnasium.copies import Maker
from spikeloop.worlds.gymnasium.instances import FAULTED, REWARD, TERMINATED, TRUNCATED, layers_of
from spikeloop.worlds.gymnasium.pool import Pool
from spikeloop.worlds.gymnasium.probe import probe
from spikeloop.worlds.gymnasium.sources import maker_of
from spikeloop.worlds.gymnasium.spaces import actions_of, readings_of, time_step
from spikeloop.worlds.gymnasium.trial import is_over, return_trial

TIME_LIMIT = 1000
"""In steps, for an environment that has none."""
LEAST_CHANCE = 1e-6


class GymnasiumState(NamedTuple):
    observation: Array
    """As one vector, in the order of the readings."""
    reward: Array
    """Of the last step."""
    ticket: Array
    """Two words, by which the pool knows the live environment."""
    steps: Array
    terminated: Array
    truncated: Array
    faulted: Array


@dataclass(frozen=True, eq=False, repr=False)
class GymnasiumWorld(SimulatedWorld[GymnasiumState]):
    """The rest of its state is in a live environment, so each state can be stepped only once.

    Attributes:
        make: Makes one more instance of the environment.
        time_limit: The most steps in an episode.
    """

    simulator = "Gymnasium"
    replayable = False
    scored_by_return = True
    time_limit: ClassVar[int]
    _pool: ClassVar[Pool]
    _definition: ClassVar[object]

    make: Maker

    @classmethod
    def of(cls, source: object) -> Self:
        """From a registration, an environment, its class, or a function that makes one."""
        return cls(maker_of(source))

    def __post_init__(self) -> None:
        with contextlib.closing(self.make()) as env:
            spec = env.unwrapped.spec
            name = spec.id if spec else type(env.unwrapped).__name__
            vars(self).update(
                name=name,
                dt=time_step(env),
                readings=readings_of(env.observation_space, name),
                actions=actions_of(env.action_space, name),
                discrete=isinstance(env.action_space, gymnasium.spaces.Discrete),
                time_limit=_time_limit(env),
                reward_threshold=spec.reward_threshold if spec else None,
            )
        found = probe(name, self.make, self.actions)
        if not found.repeatable:
            warnings.warn(
                f"{name} gives another episode for the same seed and actions, so results will not repeat. "
                "Draw from self.np_random, after super().reset(seed=seed), and carry nothing over a reset.",
                stacklevel=2,
            )
        pool = Pool(name, self.make, value_count(self.readings), self.time_limit, found.step_seconds)
        vars(self).update(_pool=pool, _definition=found.definition)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.make,)

    def __repr__(self) -> str:
        return f"GymnasiumWorld({self.name!r})"

    def reset(self, key: Array) -> GymnasiumState:
        seed = jax.random.bits(key, (1,), jnp.uint32)
        words = self._call(_reset_batch, seed, further_words=2)
        return _state(words[2:], ticket=words[:2], steps=jnp.zeros((), jnp.int32))

    def observe(self, state: GymnasiumState) -> dict[str, Array]:
        ends = np.cumsum([each.count for each in self.readings])[:-1]
        parts = zip(self.readings, jnp.split(state.observation, ends), strict=True)
        return {reading.name: part for reading, part in parts}

    def step(self, state: GymnasiumState, action: Array, disturbance: PyTree) -> GymnasiumState:
        over, values = is_over(state), jax.lax.stop_gradient(action).astype(float)
        # No episode has the ticket 0.
        request = [jnp.where(over, 0, state.ticket), _as_words(state.steps), _as_words(values)]
        after = _state(self._call(_step_batch, jnp.concatenate(request)), state.ticket, state.steps + 1)
        after = after._replace(observation=jnp.where(after.faulted, state.observation, after.observation))
        ended = state._replace(reward=jnp.zeros_like(state.reward))
        return jax.tree.map(partial(jnp.where, over), ended, after)

    def cost(self, state: GymnasiumState, action: Array) -> dict[str, Array]:
        return {"minus_reward": -state.reward}

    def gauges(self, state: GymnasiumState) -> dict[str, Array]:
        return {"reward": state.reward}

    def trials(self) -> tuple[Trial, ...]:
        return (return_trial(self.time_limit, self.dt, self.discrete),)

    def parameters(self) -> dict[str, PyTree]:
        return {}

    def under(self, conditions: Mapping[str, ArrayLike]) -> Self:
        for name in conditions:
            raise SpikeloopError(
                f"{self.name} is a Gymnasium environment, and has no parameter such as {name!r} to set or "
                "spread. Change it in the environment itself, or in a wrapper."
            )
        return self

    def lasting(self, state: GymnasiumState) -> GymnasiumState:
        return state._replace(reward=jnp.zeros_like(state.reward))

    def as_applied(self, action: Array) -> Array:
        if not self.discrete:
            return action
        chances = jax.nn.softmax(jax.scipy.special.logit(jnp.clip(action, LEAST_CHANCE, 1 - LEAST_CHANCE)))
        chosen = jax.nn.one_hot(jnp.argmax(action, axis=-1), len(self.actions), dtype=action.dtype)
        return chosen + (chances - jax.lax.stop_gradient(chances))

    def terminated(self, state: GymnasiumState) -> Array:
        return state.terminated

    def truncated(self, state: GymnasiumState) -> Array:
        return state.truncated

    def faulted(self, state: GymnasiumState) -> Array:
        return state.faulted

    def faults(self) -> Faults:
        return self._pool.faults

    def release(self, states: GymnasiumState) -> None:
        self._pool.release(_tickets(np.asarray(states.ticket).reshape(-1, 2)))

    def definition(self) -> dict[str, object]:
        return {"environment": self._definition}

    def _call(
        self,
        batch: Callable[[Pool, np.dtype, np.ndarray], np.ndarray],
        request: Array,
        further_words: int = 0,
    ) -> Array:
        """All passes as one array of words: each array costs time, and a callback may round float64."""
        dtype = np.dtype(jnp.result_type(float))
        count = (value_count(self.readings) - REWARD) * dtype.itemsize // 4 + further_words

        def callback(requests: Array) -> np.ndarray:
            rows = np.asarray(requests).reshape(-1, requests.shape[-1])
            return batch(self._pool, dtype, rows).reshape(*requests.shape[:-1], count)

        shape = jax.ShapeDtypeStruct((count,), jnp.uint32)
        return jax.pure_callback(callback, shape, request, vmap_method="expand_dims")


def _reset_batch(pool: Pool, dtype: np.dtype, seeds: np.ndarray) -> np.ndarray:
    tickets, rows = pool.reset(seeds[:, 0])
    return np.hstack(
        [each.view(np.uint32) for each in (np.array(tickets, np.uint64)[:, None], rows.astype(dtype))]
    )


def _step_batch(pool: Pool, dtype: np.dtype, requests: np.ndarray) -> np.ndarray:
    actions = requests[:, 3:].copy().view(dtype)
    rows = pool.step(_tickets(requests[:, :2]), requests[:, 2].tolist(), actions)
    return rows.astype(dtype).view(np.uint32)


def _tickets(words: np.ndarray) -> list[int]:
    return words.copy().view(np.uint64)[:, 0].tolist()


def _as_words(values: Array) -> Array:
    return jax.lax.bitcast_convert_type(values, jnp.uint32).ravel()


def _state(words: Array, ticket: Array, steps: Array) -> GymnasiumState:
    dtype = jnp.result_type(float)
    row = jax.lax.bitcast_convert_type(words.reshape(-1, dtype.itemsize // 4), dtype).ravel()
    flags = (row[column] != 0 for column in (TERMINATED, TRUNCATED, FAULTED))
    return GymnasiumState(row[:REWARD], row[REWARD], ticket, steps, *flags)


def _time_limit(env: gymnasium.Env) -> int:
    limited = [each for each in layers_of(env) if isinstance(each, gymnasium.wrappers.TimeLimit)]
    return min((int(each._max_episode_steps) for each in limited), default=TIME_LIMIT)
