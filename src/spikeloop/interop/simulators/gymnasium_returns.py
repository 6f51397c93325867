"""Scores a controller in one of Gymnasium's environments, with nothing but its pilot."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.controller import Controller
from spikeloop.controller.signals import Action, summarise, value_count
from spikeloop.core.trial import Figure, Score, chatter_of_actions, with_chatter
from spikeloop.evaluation.setup import MOST_EPISODES, checked_episodes
from spikeloop.interop.simulators.compatibility import check_ranges, check_time_step

EPISODES = 500
ENDLESS_STEPS, CUT_STEPS = 20_000, 1_000
"""With no time limit: how long an episode may take to end, and where all are cut if one does not."""
CHOICE = Action("choice", "", 0, 1)
"""Every switch between two choices spans the whole range."""

Translation = Callable[[np.ndarray], Any]


class Episode(NamedTuple):
    total: float
    steps: int
    ended: bool
    chatter: float


def score_in_gymnasium(controller: Controller, name: str, seed: int, episodes: int | None) -> Score:
    episodes = checked_episodes(episodes, EPISODES)
    with _make(name) as env:
        translate = _translation(controller, env, name)
        if (stated := _time_step(env)) is not None:
            check_time_step(controller.dt, stated, name)
        # Each seed has its own run of Gymnasium's seeds.
        seeds = range(seed * MOST_EPISODES, seed * MOST_EPISODES + episodes)
        with user_errors(name):
            returns, lengths, _, chatter = np.array(_play_all(env, controller, translate, seeds, name)).T
    solved_at = env.spec and env.spec.reward_threshold
    figures = {
        "episodes": Figure("episodes", episodes, "{:.0f}"),
        "mean_return": Figure("mean return", returns.mean(), "{:.1f}"),
        "worst_return": Figure("worst return", returns.min(), "{:.1f}"),
        "mean_steps": Figure("mean steps", lengths.mean(), "{:.1f}"),
    }
    success = np.nan if solved_at is None else (returns >= solved_at).mean()
    return with_chatter(Score(figures, success, penalty=-returns.mean()), chatter)


def _make(name: str) -> gymnasium.Env:
    with user_errors(f"The simulator is rotorpy or a Gymnasium id, and {name!r}"):
        return gymnasium.make(name)


def _time_step(env: gymnasium.Env) -> float | None:
    """The outermost that is stated, since a wrapper that skips frames has a longer one."""
    # Gymnasium has no standard for it. Most environments that state one call it dt, and CartPole tau.
    for attribute in ("dt", "tau"):
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            return float(np.asarray(env.get_wrapper_attr(attribute)).item())
    return None


def _translation(controller: Controller, env: gymnasium.Env, name: str) -> Translation:
    """From the controller's action to the environment's. A choice of two goes by the action's sign."""
    readings, actions, space = controller.network.readings, controller.network.actions, env.action_space
    if env.observation_space.shape == (value_count(readings),):
        if isinstance(space, Box) and space.shape == (len(actions),) and space.low.dtype.kind == "f":
            check_ranges(actions, space.low, space.high, name)
            # The clip only takes up rounding.
            return lambda action: action.clip(space.low, space.high).astype(space.dtype)
        if isinstance(space, Discrete) and space.n == 2 and len(actions) == 1:
            if not (only := actions[0]).low < 0 < only.high:
                raise SpikeloopError(
                    f"{name} takes a choice of two, which goes by the action's sign, but the controller's "
                    f"{only.name} runs from {only.low:g} to {only.high:g}. Train it with a range around 0."
                )
            return lambda action: int(space.start + (action[0] > 0))
    raise SpikeloopError(
        f"The controller reads {summarise(readings)} and has {len(actions)} continuous actions, which does "
        f"not fit {name}: it gives the shape {env.observation_space.shape} and takes {space}."
    )


def _play_all(
    env: gymnasium.Env, controller: Controller, translate: Translation, seeds: range, name: str
) -> list[Episode]:
    limit, episodes = (env.spec and env.spec.max_episode_steps) or ENDLESS_STEPS, []
    for seed in seeds:
        episodes.append(_play(env, controller, translate, seed, limit))
        if not episodes[-1].ended:
            warnings.warn(
                f"{name} has no time limit, and an episode did not end in {limit:,} steps, so all are cut at "
                f"{CUT_STEPS:,}. For another length, register it with max_episode_steps.",
                stacklevel=4,
            )
            return [_play(env, controller, translate, each, CUT_STEPS) for each in seeds]
    return episodes


def _play(
    env: gymnasium.Env, controller: Controller, translate: Translation, seed: int, limit: int
) -> Episode:
    pilot, (observation, _) = controller.start(), env.reset(seed=seed)
    taken: list[np.ndarray] = []
    total, ended = 0.0, False
    while len(taken) < limit and not ended:
        action = translate(pilot.step(observation))
        taken.append(np.array(action, float, ndmin=1))
        observation, reward, terminated, truncated, _ = env.step(action)
        total, ended = total + float(reward), terminated or truncated
    actions = (CHOICE,) if isinstance(env.action_space, Discrete) else controller.network.actions
    return Episode(total, len(taken), ended, chatter_of_actions(np.array(taken), actions))
