"""Scores a controller in one of Gymnasium's environments, with nothing but its pilot."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from spikeloop.controller import Controller, Pilot
from spikeloop.errors import SpikeloopError
from spikeloop.evaluation.setting import MOST_EPISODES, checked_episodes
from spikeloop.signals import summarise, value_count
from spikeloop.trial import Figure, Score

EPISODES = 500


def score_in_gymnasium(controller: Controller, name: str, seed: int, episodes: int | None) -> Score:
    episodes = checked_episodes(episodes, EPISODES)
    try:
        env = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise SpikeloopError(
            f"The simulator is rotorpy or a Gymnasium id, and {name!r} failed: {error}"
        ) from None
    with env:
        translate, pilot = _translation(controller, env, name), controller.start()
        _check_time_step(controller, env, name)
        # Each seed has its own run of Gymnasium's seeds.
        results = [_play(env, pilot, translate, seed * MOST_EPISODES + n) for n in range(episodes)]
    returns, lengths = np.array(results).T
    solved_at = env.spec and env.spec.reward_threshold
    figures = {
        "episodes": Figure("episodes", episodes, "{:.0f}"),
        "mean_return": Figure("mean return", returns.mean(), "{:.1f}"),
        "worst_return": Figure("worst return", returns.min(), "{:.1f}"),
        "mean_steps": Figure("mean steps", lengths.mean(), "{:.1f}"),
    }
    success = np.nan if solved_at is None else (returns >= solved_at).mean()
    return Score(figures, success, penalty=-returns.mean())


def _check_time_step(controller: Controller, env: gymnasium.Env, name: str) -> None:
    # Gymnasium has no standard for it. Most environments that state one call it dt, and CartPole tau.
    stated = getattr(env.unwrapped, "dt", getattr(env.unwrapped, "tau", None))
    if isinstance(stated, float) and not math.isclose(stated, controller.dt, rel_tol=1e-6):
        raise SpikeloopError(
            f"{name} steps every {stated:g} s, and the controller every {controller.dt:g} s. "
            f"Train it with dt = {stated:g}."
        )


def _translation(controller: Controller, env: gymnasium.Env, name: str) -> Callable[[np.ndarray], Any]:
    """From the controller's action to the environment's. A choice of two goes by the action's sign."""
    readings, actions = controller.network.readings, controller.network.actions
    if env.observation_space.shape == (value_count(readings),):
        if isinstance(space := env.action_space, Box) and space.shape == (len(actions),):
            return lambda action: action.clip(space.low, space.high).astype(space.dtype)
        if isinstance(space, Discrete) and space.n == 2 and len(actions) == 1:
            return lambda action: int(space.start + (action[0] > 0))
    raise SpikeloopError(
        f"The controller reads {summarise(readings)} and has {len(actions)} actions, which does not fit "
        f"{name}: it gives the shape {env.observation_space.shape} and takes {env.action_space}."
    )


def _play(
    env: gymnasium.Env, pilot: Pilot, translate: Callable[[np.ndarray], Any], seed: int
) -> tuple[float, int]:
    pilot.reset()
    (observation, _), total, steps = env.reset(seed=seed), 0.0, 0
    while True:
        observation, reward, terminated, truncated, _ = env.step(translate(pilot.step(observation)))
        total, steps = total + float(reward), steps + 1
        if terminated or truncated:
            return total, steps
