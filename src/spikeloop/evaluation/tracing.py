"""A few episodes of a trial, with all that the network read and did."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.controller.network import Network
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, begin, disturbances_of, identity_of, step_case
from spikeloop.machine import own_state
from spikeloop.streams import Stream
from spikeloop.trial import Trial
from spikeloop.world import World


class Episode(NamedTuple):
    """Every array is `[step, value]`, up to the step on which the episode ended."""

    readings: np.ndarray
    spikes: np.ndarray
    """Of all LIF layers, side by side."""
    actions: np.ndarray
    kept: Any
    ending: Literal["complete", "lost", "cut short"]


def trace_episodes(
    world: World, network: Network, trial: Trial, count: int, most_steps: int, keep: Callable[[Any], Any]
) -> list[Episode]:
    """The first `count` cases of seed 0. `keep` picks from the world's own state, before each step."""
    steps = min(trial.steps(world.dt), most_steps)
    world = world.under(trial.conditions)

    def step(network: Network, case: Case, disturbance: Any) -> tuple[Case, Any]:
        after, activity = step_case(world, trial.finished, network, case, disturbance)
        kept = keep(own_state(case.loop.state))
        rows = activity.readings, jnp.concatenate(activity.spikes), activity.action, kept
        return after, (rows, ~case.ended, world.lost(after.loop.state))

    def episode(network: Network, case: Case) -> Any:
        blocks = jax.vmap(partial(disturbances_of, world, case))(jnp.arange(0, steps, BLOCK_STEPS))
        disturbances = jax.tree.map(lambda leaf: jnp.concatenate(leaf)[:steps], blocks)
        return jax.lax.scan(partial(step, network), case._replace(working=None), disturbances, steps)[1]

    def run(network: Network, identity: Array, numbers: Array) -> Any:
        cases, _ = begin(world, trial.start, trial.measure, network, {}, identity, numbers)
        return jax.vmap(partial(episode, network))(cases)

    with jax.enable_x64(trial.float64):
        network = jax.tree.map(lambda leaf: np.array(leaf, float), network)
        traced = jax.jit(run)(network, identity_of(trial, Stream.TRIAL, 0), np.arange(count, dtype=np.uint32))
    rows, running, lost = jax.device_get(traced)

    def one(number: int) -> Episode:
        length = running[number].sum()
        readings, spikes, actions, kept = jax.tree.map(lambda leaf: leaf[number, :length], rows)
        if lost[number, length - 1]:
            return Episode(readings, spikes, actions, kept, "lost")
        cut = length == steps < trial.steps(world.dt)
        return Episode(readings, spikes, actions, kept, "cut short" if cut else "complete")

    return [one(number) for number in range(count)]
