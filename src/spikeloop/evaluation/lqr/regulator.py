"""Tunes a regulator for a trial, and runs it on the cases that the controller had."""

from collections.abc import Mapping
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from spikeloop._util.compile_cache import cached_programs
from spikeloop._util.compiling import jit
from spikeloop._util.state_values import joined_rows, rows_of
from spikeloop._util.streams import Stream
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.controller.signals import action_map
from spikeloop.core.imperfect_world import simulated_in
from spikeloop.core.trial import Episodes, Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.lqr.design import Design, Regulators
from spikeloop.evaluation.lqr.model import Model, NotLinearisable, linearising
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, Trace, disturbances_of, step_case_with, trace_of
from spikeloop.evaluation.trial_runner import TrialRunner

ADDED_WEIGHTS = tuple(product((1e-8, 0.03, 1.0), (1e-6, 1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0)))
"""On every value of the state and on the actions, as shares of the cost's largest curvature.

A cost often has no term for a speed or an effort, without which a regulator overshoots or saturates.
"""
TUNING_CASES = 32


@cached_programs()
def score_lqr(
    runner: TrialRunner, network: Network, trial: Trial, weights: Mapping[str, float], seed: int = 0
) -> Score:
    """Its result on the cases of `evaluate`, or `NotLinearisable`. `network` only begins the cases."""
    if simulated := simulated_in(runner.world):
        raise NotLinearisable(f"{simulated.simulator} gives no gradient to linearise it with")
    with jax.enable_x64(trial.float64), linearising():
        return _score(runner, network, trial, weights, seed)


def _score(
    runner: TrialRunner, network: Network, trial: Trial, weights: Mapping[str, float], seed: int
) -> Score:
    world = runner.world.under(trial.conditions)
    tuning = runner.begin(network, trial, Stream.VALIDATION, 0, np.arange(TUNING_CASES))[1:]
    scored = runner.begin(network, trial, Stream.TRIAL, seed, np.arange(trial.episodes))[1:]
    cases, at_start = joined_rows(tuning, scored)
    model = Model(world, weights, cases.loop.state)
    design, advance_block = Design(model), jit(partial(_advance, world, trial, model.moved), effort=1)

    def run(rows: np.ndarray, regulators: Regulators) -> Episodes:
        moving = rows_of(cases, rows)
        episodes = runner.run_to_the_end(trial, advance_block, rows_of(at_start, rows), moving, regulators)
        if (lasted := episodes.running[:, -1] & ~moving.ended).any():
            design.require_same_task(rows[lasted], rows_of(moving.loop.state, lasted))
        return episodes

    if not (candidates := [each for added in ADDED_WEIGHTS if (each := design.regulators(*added))]):
        raise NotLinearisable("no linear feedback holds it at its state of least cost")
    first, rest = np.split(np.arange(len(cases.ended)), [TUNING_CASES])
    tried = run(np.tile(first, len(candidates)), joined_rows(*(rows_of(each, first) for each in candidates)))
    penalties = [trial.score(tried.only(first + n * TUNING_CASES)).penalty for n in range(len(candidates))]
    best = candidates[np.nan_to_num(penalties, nan=np.inf).argmin()]
    return trial.result(run(rest, rows_of(best, rest)))


def _advance(
    world: World, trial: Trial, moved: np.ndarray, first_step: Array, cases: Case, regulators: Regulators
) -> tuple[Case, Trace]:
    low, high, _, _ = action_map(world.actions)

    def step(regulator: Regulators, case: Case, disturbance: PyTree) -> tuple[Case, Trace]:
        error = ravel_pytree(case.loop.state)[0][moved] - regulator.state
        action = jnp.clip(regulator.action - regulator.gain @ error, low, high)
        after = step_case_with(world, trial.finished, case, action, disturbance)
        return after, trace_of(world, trial.measure, case, after, jnp.zeros(()))

    def one(case: Case, regulator: Regulators) -> tuple[Case, Trace]:
        disturbances = disturbances_of(world, case, first_step)
        return jax.lax.scan(partial(step, regulator), case, disturbances, BLOCK_STEPS)

    return jax.vmap(one)(cases, regulators)
