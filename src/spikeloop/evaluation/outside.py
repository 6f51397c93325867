"""Runs a trial with a controller that is not JAX: the world is stepped from Python, for all cases at once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit
from spikeloop._util.streams import Stream
from spikeloop.controller.network import Network
from spikeloop.core.trial import Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.programs import (
    BLOCK_STEPS,
    Case,
    Trace,
    begin,
    disturbances_of,
    identity_of,
    is_over,
    variants_of,
)
from spikeloop.evaluation.trial_runner import as_episodes, blank_trace, put_rows

Steer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a row of readings for each case to its actions, and the number of its spikes."""


def score_outside(world: World, trial: Trial, network: Network, steer: Steer) -> Score:
    """On the cases of `evaluate`. `network` only gives the action from before the first step."""
    world, steps = world.under(trial.conditions), trial.steps(world.dt)

    def read(case: Case) -> Array:
        # A case that has ended is stepped on, and may blow up.
        return jnp.nan_to_num(world.flatten(world.observe(case.loop.state)).astype(jnp.float32))

    def step(case: Case, action: Array, block: Any, within: Array) -> tuple[Case, Array, dict[str, Array]]:
        action = action.astype(float)
        state = world.step(case.loop.state, action, jax.tree.map(lambda leaf: leaf[within], block))
        ended = case.ended | is_over(world, trial.finished, state)
        case = case._replace(loop=case.loop._replace(state=state), ended=ended)
        return case, read(case), dict(trial.measure(state, action))

    start = jit(partial(begin, world, trial.start, trial.measure))
    draw = jit(jax.vmap(partial(disturbances_of, world), (0, None)))
    advance = jit(jax.vmap(step, (0, 0, 0, None)))
    with jax.enable_x64(trial.float64):
        network = jax.tree.map(lambda leaf: np.array(leaf, float), network)
        numbers = np.arange(trial.episodes, dtype=np.uint32)
        cases, at_start = start(
            network, {}, variants_of(world, trial), identity_of(trial, Stream.TRIAL, 0), numbers
        )
        readings, whole = jit(jax.vmap(read))(cases), blank_trace(at_start, trial.episodes, steps)
        for now in range(steps):
            if not (running := ~np.asarray(cases.ended)).any():
                break
            if now % BLOCK_STEPS == 0:
                block = draw(cases, now)
            actions, spikes = steer(np.asarray(readings))
            cases, readings, measured = advance(cases, actions, block, now % BLOCK_STEPS)
            put_rows(whole, np.s_[:, now], Trace(measured, spikes, running))
    return trial.score(as_episodes(world.dt, whole, jax.device_get(at_start)))
