"""A few steps of an environment, which show that it works, how fast it is, and which one it is."""

import contextlib
import time
from numbers import Number
from typing import NamedTuple

import gymnasium
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.signals import Action, action_map
from spikeloop.worlds.gymnasium.copies import Maker
from spikeloop.worlds.gymnasium.instances import TERMINATED, Instances, Request, layers_of
from spikeloop.worlds.gymnasium.pool import describe

STEPS = 8
ATTEMPTS = 3
"""An environment that fails only now and then is not refused."""


class Probe(NamedTuple):
    step_seconds: float
    repeatable: bool
    """Whether one seed and the same actions gave the same episode twice."""
    definition: object
    """What decides its results, as far as that is the same in every process."""


class _Episode(NamedTuple):
    rows: list[str]
    step_seconds: float
    settings: dict[str, str]


def probe(name: str, make: Maker, actions: tuple[Action, ...]) -> Probe:
    """Refuses an environment that cannot take a single step."""
    made: list[gymnasium.Env] = []

    def make_and_keep() -> gymnasium.Env:
        made.append(make())
        return made[-1]

    with contextlib.closing(Instances(make_and_keep)) as instances:
        first, second = (_play(name, instances, actions, made) for _ in range(2))
        env, repeatable = made[-1], first.rows == second.rows
        # A clock or a count of episodes is no setting.
        settings = dict(first.settings.items() & second.settings.items()) if repeatable else {}
        kinds = [type(each) for each in layers_of(env) if not type(each).__module__.startswith("gymnasium.")]
        code = [(kind, [getattr(kind, each, None) for each in _METHODS]) for kind in kinds]
        keywords = env.unwrapped.spec.kwargs if env.unwrapped.spec else {}
    keywords = {key: each for key, each in keywords.items() if key != "render_mode"}
    definition = keywords, code, settings, first.rows if repeatable else None
    return Probe(min(first.step_seconds, second.step_seconds), repeatable, definition)


_METHODS = ("reset", "step", "observation", "action", "reward")


def _play(
    name: str, instances: Instances, actions: tuple[Action, ...], made: list[gymnasium.Env]
) -> _Episode:
    low, high, _, _ = action_map(actions)
    for seed in range(ATTEMPTS):
        draws, seconds = np.random.default_rng(seed), list[float]()
        rows, faults = instances.answer(Request("reset", [0], np.array([seed]), released=[0]))
        seen = [rows]
        while len(seconds) < STEPS and not rows[0, TERMINATED:].any():
            action, began = draws.uniform(low, high, (1, len(low))), time.perf_counter()
            rows, faults = instances.answer(Request("step", [0], action, released=[]))
            seconds.append(time.perf_counter() - began)
            seen.append(rows)
        if len(seconds) > len(faults):
            # Three digits, so that another machine's rounding does not count.
            texts = [" ".join(f"{each:.3g}" for each in (row[0].round(6) + 0)) for row in seen]
            return _Episode(texts, float(np.median(seconds)), _settings(made[-1]))
    raise SpikeloopError(describe(faults[0], name))


def _settings(env: gymnasium.Env) -> dict[str, str]:
    """The plain numbers among the attributes, which may have been changed after construction."""
    return {
        f"{type(layer).__name__}.{name}": f"{each:.3g}"
        for layer in layers_of(env)
        if not isinstance(layer, gymnasium.wrappers.PassiveEnvChecker | gymnasium.wrappers.OrderEnforcing)
        for name, each in vars(layer).items()
        if isinstance(each, Number)
    }
