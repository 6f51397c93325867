"""The instances of an environment that one process steps. Nothing here imports JAX."""

import contextlib
import sys
import traceback
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Dict

from spikeloop.worlds.gymnasium.copies import Maker
from spikeloop.worlds.gymnasium.spaces import as_taken, readings_of

REWARD, TERMINATED, TRUNCATED, FAULTED = range(-4, 0)
"""The last columns of a row of results. The observation comes before them."""
LARGEST = float(np.finfo(np.float32).max)

Method = Literal["reset", "step"]


class Fault(NamedTuple):
    """Why an episode could not go on."""

    method: str
    text: str
    lines: Sequence[tuple[str, int | None]] = ()
    """The file and the line of each call that led to an error, the innermost last."""


class Request(NamedTuple):
    method: Method
    tickets: list[int]
    given: np.ndarray
    """For each ticket, a seed or a row of actions."""
    released: list[int]
    """The episodes that have ended since the last request."""


class Reply(NamedTuple):
    rows: np.ndarray
    faults: list[Fault]


def layers_of(env: gymnasium.Env) -> list[gymnasium.Env]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def without_extras(env: gymnasium.Env) -> gymnasium.Env:
    """`env`, changed so that it neither draws nor checks. That alters no result."""
    extras = (
        wrappers.PassiveEnvChecker,
        wrappers.OrderEnforcing,
        wrappers.HumanRendering,
        wrappers.RenderCollection,
        wrappers.RecordVideo,
    )
    kept = [layer for layer in layers_of(env) if type(layer) not in extras]
    for outer, inner in pairwise(kept):
        vars(outer)["env"] = inner
    if kept[-1].render_mode is not None:
        with contextlib.suppress(AttributeError):
            kept[-1].render_mode = None
    return kept[0]


class Instances:
    """Each live episode has one to itself. They are made when none is idle, and dropped after a fault."""

    def __init__(self, make: Maker) -> None:
        self._make = make
        self._idle = [first := _made(make)]
        self._live: dict[int, gymnasium.Env] = {}
        self._action_space, observed = first.action_space, first.observation_space
        self._keys = list(observed.spaces) if isinstance(observed, Dict) else None
        self._size = sum(each.count for each in readings_of(observed, ""))

    def answer(self, request: Request) -> Reply:
        method, tickets, given, released = request
        self._idle += [self._live.pop(ticket) for ticket in released if ticket in self._live]
        rows, faults = np.zeros((len(tickets), self._size - REWARD)), {}
        run = self._step if method == "step" else self._reset
        arguments = as_taken(self._action_space, given) if method == "step" else given.tolist()
        for number, ticket in enumerate(tickets):
            try:
                run(ticket, arguments[number], rows[number])
            except (Exception, SystemExit) as error:
                faults[number] = _raised(method, error)
        # NaN fails this test too.
        if not (sound := np.abs(rows) <= LARGEST).all():
            for number in np.flatnonzero(~sound.all(axis=1)).tolist():
                faults[number] = faults.get(number) or self._not_finite(method, tickets[number], rows[number])
        for number in faults:
            rows[number] = 0
            rows[number, [TRUNCATED, FAULTED]] = 1
            _close(self._live.pop(tickets[number], None))
        return Reply(rows, list(faults.values()))

    def close(self) -> None:
        while self._idle or self._live:
            _close(self._idle.pop() if self._idle else self._live.popitem()[1])

    def _reset(self, ticket: int, seed: int, row: np.ndarray) -> None:
        env = self._live[ticket] = self._idle.pop() if self._idle else _made(self._make)
        result = env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("reset must return (observation, info).")
        row[:REWARD] = self._flat(result[0])

    def _step(self, ticket: int, action: Any, row: np.ndarray) -> None:
        result = self._live[ticket].step(action)
        if len(result) != 5:
            raise TypeError("step must return (observation, reward, terminated, truncated, info).")
        observation, reward, terminated, truncated, _ = result
        row[:REWARD] = self._flat(observation)
        # Many environments give their reward as an array of one value.
        row[REWARD:TERMINATED] = reward
        if terminated or truncated:
            row[TERMINATED], row[TRUNCATED] = bool(terminated), bool(truncated)

    def _flat(self, observation: Any) -> np.ndarray:
        if self._keys:
            flat = np.concatenate([observation[key] for key in self._keys], axis=None)
        else:
            flat = np.asarray(observation).ravel()
        if len(flat) != self._size:
            raise ValueError(f"The observation has {len(flat)} values, and its space has {self._size}.")
        return flat

    def _not_finite(self, method: Method, ticket: int, row: np.ndarray) -> Fault:
        column = int((np.abs(row) <= LARGEST).argmin())
        part = "the reward" if column == self._size else f"value {column} of the observation"
        code = getattr(getattr(self._live[ticket].unwrapped, method), "__code__", None)
        lines = [(code.co_filename, code.co_firstlineno)] if code else []
        return Fault(method, f"It gives {row[column]} for {part}.", lines)


def _made(make: Maker) -> gymnasium.Env:
    """What MuJoCo has to say of a model, it has said for the first instance."""
    if not hasattr(sys.modules.get("mujoco"), "MjLogConfig"):
        return without_extras(make())
    from spikeloop.worlds.mujoco.quiet import quietly

    with quietly:
        return without_extras(make())


def _raised(method: Method, error: BaseException) -> Fault:
    first_line = str(error).strip().partition("\n")[0]
    lines = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    return Fault(method, f"{type(error).__name__}: {first_line}".removesuffix(": "), lines)


def _close(env: gymnasium.Env | None) -> None:
    with contextlib.suppress(Exception):
        if env is not None:
            env.close()
