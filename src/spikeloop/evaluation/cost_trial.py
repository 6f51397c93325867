"""The trial of a world that has none of its own: its cost over whole episodes."""

from collections.abc import Mapping, Sequence

import numpy as np
from jax import Array

from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import user_errors
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.trial import EPISODE_STEPS, Episodes, Figure, Score, Trial
from spikeloop.core.world import World, total_cost

LOSS_WEIGHT = 10
"""In validation, losing one episode in ten is as bad as twice the cost."""


def trials_of(world: World, weights: Mapping[str, float]) -> tuple[Trial, ...]:
    return world.trials() or (cost_trial(world, weights),)


def main_trial(trials: Sequence[Trial]) -> Trial:
    return next((trial for trial in trials if trial.pass_mark), trials[0])


def has_goal(world: World) -> bool:
    """Whether a trial says what is good enough."""
    with user_errors(f"{type(world).__name__}.trials"):
        return any(trial.pass_mark for trial in world.trials())


def longest_trial(world: World) -> int:
    """In steps."""
    return max((trial.steps(world.dt) for trial in world.trials()), default=EPISODE_STEPS)


def cost_trial(world: World, weights: Mapping[str, float]) -> Trial:
    def measure(state: PyTree, action: Array) -> dict[str, Array]:
        return {"cost": total_cost(world.cost(state, action), weights)}

    # Another simulator's steps cost far more than JAX's.
    count = 32 if isinstance(world, SimulatedWorld) else 256
    seconds = EPISODE_STEPS * world.dt
    return Trial("cost", count, seconds, measure, _score, validation_episodes=count, pass_mark=0)


def _score(episodes: Episodes) -> Score:
    # A lost episode goes on paying its last cost, so that giving up early earns nothing.
    cost = float(np.nan_to_num(episodes.measured["cost"].mean(dtype=float), nan=np.inf, posinf=np.inf))
    kept = episodes.running[:, -1] & np.isfinite(episodes.measured["cost"]).all(axis=1)
    survived = kept.mean()
    figures = {
        "episodes": Figure("episodes", len(episodes.running), "{:.0f}"),
        "survived": Figure.share("not lost", kept),
        "cost_per_step": Figure("cost per step", cost, infinite="not finite"),
        "spikes_per_step": Figure("spikes per step", episodes.per_step(episodes.spikes), "{:.1f}"),
    }
    return Score(figures, success=survived, penalty=cost + LOSS_WEIGHT * (1 - survived) * abs(cost))
