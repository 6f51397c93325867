"""The trial of an environment: its own undiscounted return."""

import math
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.core.trial import Episodes, Figure, Score, Trial, chatter_of_choices, with_chatter

if TYPE_CHECKING:
    from spikeloop.worlds.gymnasium.world import GymnasiumState

EPISODES, VALIDATION_EPISODES = 32, 16


def return_trial(time_limit: int, dt: float, discrete: bool) -> Trial:
    return Trial(
        "return",
        EPISODES,
        time_limit * dt,
        _measure_with_choice if discrete else _measure,
        _score,
        finished=is_over,
        float64=True,
        validation_episodes=VALIDATION_EPISODES,
        pass_mark=0,
        about=f"The sum of the environment's rewards over an episode of at most {time_limit:,} steps.",
    )


def is_over(state: "GymnasiumState") -> Array:
    return state.terminated | state.truncated


def _measure(state: "GymnasiumState", action: Array) -> dict[str, Array]:
    return {"reward": state.reward, "faulted": state.faulted}


def _measure_with_choice(state: "GymnasiumState", action: Array) -> dict[str, Array]:
    return _measure(state, action) | {"choice": jnp.argmax(action)}


def _score(episodes: Episodes) -> Score:
    """A faulted episode has no return. It is counted apart, and in the penalty as worse than any that has."""
    faulted, lengths = episodes.measured["faulted"][:, -1], episodes.running.sum(axis=1)
    totals = (episodes.measured["reward"] * episodes.running).sum(axis=1, dtype=float)
    returns, steps = (np.array([math.nan]) if faulted.all() else each[~faulted] for each in (totals, lengths))
    figures = {
        "episodes": Figure("episodes", len(totals), "{:.0f}"),
        "mean_return": Figure("mean return", float(returns.mean()), "{:.1f}"),
        "return_std": Figure("standard deviation", float(returns.std()), "{:.1f}"),
        "worst_return": Figure("worst return", float(returns.min()), "{:.1f}"),
        "mean_steps": Figure("mean steps", float(steps.mean()), "{:.1f}"),
        "faulted": Figure.count("faulted episodes", faulted),
        "spikes_per_step": Figure("spikes per step", episodes.per_step(episodes.spikes), "{:.1f}"),
    }
    # One that faults early has had no time to lose anything.
    worst = totals.min() - np.abs(totals).max()
    penalty = math.inf if faulted.all() else -float(np.where(faulted, worst, totals).mean())
    score = Score(figures, success=float(1 - faulted.mean()), penalty=penalty)
    if "choice" not in episodes.measured:
        return score
    chosen = zip(episodes.measured["choice"], lengths, strict=True)
    return with_chatter(score, np.array([chatter_of_choices(each[:length]) for each, length in chosen]))
