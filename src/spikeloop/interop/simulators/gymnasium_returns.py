"""Scores a controller in one of Gymnasium's environments, with nothing but its pilot."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.controller import Controller
from spikeloop.controller.signals import Reading, summarise, value_count
from spikeloop.core.trial import Figure, Score, chatter_of_actions, chatter_of_choices, with_chatter
from spikeloop.evaluation.setup import MOST_EPISODES, checked_episodes
from spikeloop.interop.simulators.compatibility import check_ranges, check_time_step
from spikeloop.worlds.gymnasium.spaces import actions_of, as_taken, stated_time_step

EPISODES = 500
ENDLESS_STEPS, CUT_STEPS = 20_000, 1_000
"""With no time limit: how long an episode may take to end, and where all are cut if one does not."""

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
        if (stated := stated_time_step(env)) is not None:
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


def _translation(controller: Controller, env: gymnasium.Env, name: str) -> Translation:
    """From the controller's action to the environment's. A choice of two goes by the action's sign."""
    readings, actions, space = controller.network.readings, controller.network.actions, env.action_space
    if _gives(env.observation_space, readings):
        if isinstance(space, Box) and space.low.size == len(actions) and space.low.dtype.kind == "f":
            check_ranges(actions, space.low.ravel(), space.high.ravel(), name)
            return lambda action: as_taken(space, action[None])[0]
        if isinstance(space, Discrete) and actions == actions_of(space, name):
            return lambda action: as_taken(space, action[None])[0]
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


def _gives(space: gymnasium.Space, readings: Sequence[Reading]) -> bool:
    """Whether a pilot takes its observations as they come."""
    if isinstance(space, Dict):
        sizes = {key: part.low.size for key, part in space.items() if isinstance(part, Box)}
        return sizes == {each.name: each.count for each in readings}
    if isinstance(space, Box) and len(readings) == 1:
        return space.low.size == readings[0].count
    return space.shape == (value_count(readings),)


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
        taken.append(np.array(action, float).ravel())
        observation, reward, terminated, truncated, _ = env.step(action)
        total, ended = total + float(reward), terminated or truncated
    if isinstance(env.action_space, Discrete):
        return Episode(total, len(taken), ended, chatter_of_choices(np.ravel(taken)))
    return Episode(total, len(taken), ended, chatter_of_actions(np.array(taken), controller.network.actions))
