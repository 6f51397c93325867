"""Designs a regulator for each episode of a trial, and runs it on the cases that the controller had."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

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
from spikeloop.core.trial import Episodes, Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.lqr.equilibrium import find_equilibria
from spikeloop.evaluation.lqr.model import Model, NotLinearisable
from spikeloop.evaluation.lqr.riccati import optimal_gain
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, Trace, disturbances_of, step_case_with, trace_of
from spikeloop.evaluation.trial_runner import TrialRunner

ADDED_WEIGHTS = tuple(product((1e-8, 0.03, 1.0), (1e-6, 1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0)))
"""On every value of the state and on the actions, as shares of the cost's largest curvature.

A cost often has no term for a speed or an effort, without which a regulator overshoots or saturates.
"""
TUNING_CASES = 32
NUDGE, MOST_MISFIT = 0.01, 0.5
"""So far from the equilibrium, the linear model may be wrong by this share of the distance."""
SLOWEST_DECAY = 1e-5


class Regulators(NamedTuple):
    """One for each episode. It gives `action` − `gain` (x − `state`), for the values x that it moves."""

    state: np.ndarray
    action: np.ndarray
    gain: np.ndarray


@cached_programs()
def score_lqr(
    runner: TrialRunner, network: Network, trial: Trial, weights: Mapping[str, float], seed: int = 0
) -> Score:
    """Its result on the cases of `evaluate`, or `NotLinearisable`. `network` only begins the cases."""
    try:
        with jax.enable_x64(trial.float64), np.errstate(all="ignore"):
            return _score(runner, network, trial, weights, seed)
    except NotLinearisable:
        raise
    except Exception as error:  # The world meets states that it never would, and a run must outlive that.
        raise NotLinearisable(f"linearising it failed with a {type(error).__name__}") from error


def _score(
    runner: TrialRunner, network: Network, trial: Trial, weights: Mapping[str, float], seed: int
) -> Score:
    world = runner.world.under(trial.conditions)
    tuning = runner.begin(network, trial, Stream.VALIDATION, 0, np.arange(TUNING_CASES))[1:]
    scored = runner.begin(network, trial, Stream.TRIAL, seed, np.arange(trial.episodes))[1:]
    cases, at_start = joined_rows(tuning, scored)
    model = Model(world, weights, cases.loop.state)
    design, advance_block = _Design(model), jit(partial(_advance, world, trial, model.moved), effort=1)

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


class _Design:
    """The linear model and the quadratic cost at each episode's equilibrium."""

    def __init__(self, model: Model) -> None:
        self._model, self._points, count = model, find_equilibria(model), model.moved.size
        slope, unit = model.step(self._points).slope, np.eye(self._points.shape[1])
        self._require_linear(slope)
        self._a, self._b = np.split(slope + unit[:count], [count], axis=2)

        values, vectors = model.curvature(self._points)
        curvature = vectors * values[:, None].clip(min=0) @ vectors.swapaxes(1, 2)
        largest = np.linalg.eigvalsh(curvature[:, :count, :count])[:, -1, None, None]
        if not (largest > 0).all():
            raise NotLinearisable("its cost is flat where it is least")
        # The cost is that of the state after the step.
        after = unit + np.pad(slope, ((0, 0), (0, len(unit) - count), (0, 0)))
        self._cost = after.swapaxes(1, 2) @ (curvature / largest) @ after

    def regulators(self, on_state: float, on_actions: float) -> Regulators | None:
        """With these weights added, in the world's own units. None unless all of them are stable."""
        model, count = self._model, self._model.moved.size
        added = np.diag(np.where(np.arange(model.sizes.size) < count, on_state, on_actions))
        try:
            gain = optimal_gain(self._a, self._b, self._cost + added)
            if np.abs(np.linalg.eigvals(self._a - self._b @ gain)).max() > 1 - SLOWEST_DECAY:
                return None
        except np.linalg.LinAlgError:
            return None
        state, action = np.hsplit(model.origin + self._points * model.sizes, [count])
        return Regulators(state, action, gain * model.sizes[count:, None] / model.sizes[:count])

    def require_same_task(self, rows: np.ndarray, last_states: PyTree) -> None:
        """A regulator holds one set point against one load, so its score says little if those have moved."""
        before, after = (
            np.hstack([each.step(self._points).change, each.cost(self._points)[1]])
            for each in (self._model, self._model.with_starts(rows, last_states))
        )
        if not np.allclose(before, after, equal_nan=True):
            raise NotLinearisable("its set point or its load changes during an episode")

    def _require_linear(self, slope: np.ndarray) -> None:
        """A dead band, stiction or an angle that wraps there would make the slopes say nothing."""
        nudge = NUDGE * np.random.default_rng(0).choice([-1, 1], self._points.shape)
        expected = (slope @ nudge[..., None])[..., 0]
        misfit = [self._model.step(self._points + side * nudge).change - side * expected for side in (-1, 1)]
        room = MOST_MISFIT * NUDGE * np.abs(slope).sum(axis=2).max(axis=1)
        steerable = slope[..., self._model.moved.size :].any(axis=(1, 2))
        if not (steerable & (np.abs(misfit).max(axis=(0, 2)) < room)).all():
            raise NotLinearisable("it is not smooth at its state of least cost")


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
