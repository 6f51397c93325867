"""What a survey shows of a world that has no gradient, such as one that another simulator steps."""

from collections.abc import Iterator

import jax
import numpy as np

from spikeloop._util.state_values import StateValues
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import EPISODES, PUSH, Survey
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.world import World

MOSTLY = 0.5


def faulted_episodes(world: SimulatedWorld, survey: Survey) -> Iterator[Finding]:
    faulted = np.asarray(jax.vmap(jax.vmap(world.faulted))(survey.states)) & survey.running
    if count := int(faulted.any(axis=1).sum()):
        yield Finding(
            f"{world.simulator} could not go on with {count} of {EPISODES} episodes under random actions. "
            f"{world.faults().latest or ''}".strip(),
            fatal=count > MOSTLY * EPISODES,
        )


def flat_reward(world: SimulatedWorld, survey: Survey) -> Iterator[Finding]:
    """An episode that ends early gains or loses the rewards that were left, which is enough to learn from."""
    stepped = survey.running[:, 1:] & ~np.asarray(jax.vmap(jax.vmap(world.faulted))(survey.states))[:, 1:]
    costs = np.sum(list(survey.costs.values()), axis=0)[:, :-1][stepped]
    ended = np.asarray(jax.vmap(jax.vmap(world.terminated))(survey.states)).any()
    if costs.size and not np.ptp(costs) and not ended:
        yield Finding(
            f"Under random actions {world.name} gave the same reward in every step, and no episode reached "
            "an end, so training may find nothing to follow. Add a reward for getting nearer to the goal.",
            fatal=False,
        )


def ignored_actions(world: World, survey: Survey) -> Iterator[Finding]:
    """The world must be replayable."""
    usual = StateValues(survey.states, batch_axes=2).matrix
    for action, push in zip(world.actions, PUSH * np.eye(len(world.actions)), strict=True):
        pushed = StateValues(survey.run_from(survey.starts, push).states, batch_axes=2).matrix
        if np.array_equal(pushed, usual, equal_nan=True):
            yield Finding(f"The action {action.name!r} changes nothing in {world.name}.", fatal=False)
