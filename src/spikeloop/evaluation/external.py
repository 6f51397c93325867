"""Trials of a controller that runs outside JAX, such as the fixed-point form: Python steps the world."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compile_cache import cached_programs
from spikeloop._util.compiling import interruptible, jit
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.state_values import rows_of
from spikeloop._util.streams import Stream
from spikeloop._util.types import PyTree
from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.core.trial import Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.programs import (
    BLOCK_STEPS,
    Case,
    Trace,
    begin,
    disturbances_of,
    identity_of,
    step_case_with,
    trace_of,
    variants_of,
)
from spikeloop.evaluation.setup import Setup
from spikeloop.evaluation.trial_runner import as_episodes, blank_trace, put_rows

SUCCESS_SLACK = 0.02
"""The success may fall by this much beyond two standard errors."""
PENALTY_SLACK = 0.2
LEARNED_SLACK = 0.01
"""A penalty may be near 0, so a rise must also undo this share of what training gained."""

Steer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a row of readings for each case to its actions, and the number of its spikes."""


def score_outside(world: World, trial: Trial, network: Network, steer: Steer, seed: int = 0) -> Score:
    """On the cases of `evaluate`. `network` only gives the action from before the first step."""
    world, steps = world.under(trial.conditions), trial.steps(world.dt)

    def read(case: Case) -> Array:
        # A case that has ended is stepped on, and may blow up.
        return jnp.nan_to_num(world.flatten(world.observe(case.loop.state)).astype(jnp.float32))

    def step(case: Case, action: Array, spikes: Array, block: PyTree, now: int) -> tuple[Case, Array, Trace]:
        after = step_case_with(world, trial.finished, case, action.astype(float), rows_of(block, now))
        return after, read(after), trace_of(world, trial.measure, case, after, spikes)

    start = jit(partial(begin, world, trial.start, trial.measure))
    draw = jit(jax.vmap(partial(disturbances_of, world), (0, None)))
    advance = jit(jax.vmap(step, (0, 0, 0, 0, None)))
    with jax.enable_x64(trial.float64):
        network = jax.tree.map(lambda leaf: np.array(leaf, float), network)
        numbers = np.arange(trial.episodes, dtype=np.uint32)
        cases, at_start = start(
            network, {}, variants_of(world, trial), identity_of(trial, Stream.TRIAL, seed), numbers
        )
        readings, whole = jit(jax.vmap(read))(cases), blank_trace(at_start, trial.episodes, steps)
        for now in range(steps):
            if np.asarray(cases.ended).all():
                break
            if now % BLOCK_STEPS == 0:
                block = draw(cases, now)
            actions, spikes = steer(np.asarray(readings))
            cases, readings, trace = advance(cases, actions, spikes, block, now % BLOCK_STEPS)
            put_rows(whole, np.s_[:, now], trace)
    return trial.result(as_episodes(world.dt, whole, jax.device_get(at_start)))


@cached_programs()
@interruptible()
def score_rounded(controller: Controller, fixed: FixedNetwork, world: World) -> dict[str, Score]:
    """Both forms' results in the trials that validate, or an error if the fixed one's are clearly worse."""
    setup, network = Setup.of(controller, world), controller.network
    trials, runner = setup.trials(), setup.runner
    scores: dict[str, Score] = {}
    for trial in [trial for trial in trials if trial.validation_episodes] or trials:
        before = runner.score(network, trial, Stream.TRIAL)
        after = score_outside(setup.imperfect_world, trial, network, _steering(fixed))
        scores |= {f"{trial.name}, float": before, f"{trial.name}, fixed": after}

        chance = 2 * math.sqrt(2 * max(0, before.success * (1 - before.success)) / trial.episodes)
        rise = after.penalty - before.penalty if after.penalty != before.penalty else 0
        if before.success - after.success > SUCCESS_SLACK + chance:
            loss = (
                f"it succeeds on {after.success:.1%} of the {trial.name} trial, against {before.success:.1%}"
            )
        elif math.isfinite(before.penalty) and not rise <= PENALTY_SLACK * abs(before.penalty):
            learned = runner.idle_score(network, trial).penalty - before.penalty
            if math.isfinite(learned) and rise <= LEARNED_SLACK * learned:
                continue
            loss = (
                f"its penalty in the {trial.name} trial is {after.penalty:.3g}, against {before.penalty:.3g}"
            )
        else:
            continue
        raise SpikeloopError(
            f"In fixed point the controller is clearly worse: {loss} in float. Nothing was written. "
            "Export it with --to c."
        )
    return scores


def _steering(fixed: FixedNetwork) -> Steer:
    pilot = fixed.start()

    def steer(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = pilot.step_rows(readings)
        return actions, np.asarray(np.hstack(pilot.spikes).sum(axis=1))

    return steer
