"""Runs a controller for ten times its trial's length, to find one that later runs away or falls apart."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit, jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.streams import Stream
from spikeloop.controller.network import Network
from spikeloop.controller.signals import value_names
from spikeloop.core.trial import Episodes, Trial
from spikeloop.core.world import World, total_cost, weighted_sum
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, Measure, Trace, run_block, step_case
from spikeloop.evaluation.trial_runner import TrialRunner

LENGTHS, EPISODES = 10, 16
FAILING = 0.25
"""A controller falls apart if it does so in more than this share of the episodes that lasted the trial."""
RISE = 2
"""A cost has risen once it is so many of its standard deviations in the trial above its mean there."""
STEADY_GROWTH, ACCELERATION = 1.5, 3
"""From halfway to the end, steady growth doubles a distance, and steady acceleration makes it fourfold."""
MOST_SUSPECTS = 16


class Verdict(NamedTuple):
    growing: list[str]
    """The readings that are still growing when the long episodes end."""
    failure: str | None


class _LongRun(NamedTuple):
    """Arrays are `[episode, step]`."""

    trace: Trace
    costs: dict[str, np.ndarray]
    lost: np.ndarray
    states: list[Any]
    readings: np.ndarray
    """These two are of the first block, the trial's end, halfway and the end, which is their first axis."""


class Endurance:
    """Holds the compiled program for one world."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self._world = runner, runner.world
        self._advance = jit(partial(_advance, self._world), effort=1, static_argnums=(0, 1))

    def verdict(
        self, network: Network, untrained: Network | None, trial: Trial, weights: Mapping[str, float]
    ) -> Verdict:
        """With no `untrained` network to compare with, it only names the readings that grow."""
        steps = trial.steps(self._world.dt)
        run, failure = self.run(network, trial, LENGTHS * steps), None
        with np.errstate(all="ignore"):
            cost = np.zeros(run.lost.shape) + weighted_sum(run.costs, weights)
            to_the_end = run.trace.running[:, -1] & np.isfinite(cost[:, -1])
            growing = _growing(run.readings[:, to_the_end] / network.typical_sizes, least=1)
            if untrained:
                succeeds = cache(partial(self._succeeds_at_the_end, trial, run, to_the_end))
                failure = _fall(run, cost, steps, succeeds)
                if not failure and to_the_end.any():
                    runaway = self._runaway(run, untrained, trial, weights, to_the_end, growing)
                    failure = None if runaway and succeeds() else runaway
        seconds = LENGTHS * steps * self._world.dt
        names = np.array(value_names(network.readings))[growing].tolist()
        return Verdict(names, failure and f"over {seconds:g} s, ten times its {trial.name} trial, {failure}")

    def run(self, network: Network, trial: Trial, steps: int) -> _LongRun:
        given, cases, _ = self._runner.begin(network, trial, Stream.ENDURANCE, 0, np.arange(EPISODES))
        firsts, blocks = range(0, steps, BLOCK_STEPS), []
        moments = [0, len(firsts) // LENGTHS, len(firsts) // 2, len(firsts) - 1]
        seen = {}
        with jax.enable_x64(trial.float64):
            for number, first in enumerate(firsts):
                after, rows, readings = self._advance(trial.finished, trial.measure, *given, first, cases)
                blocks.append(rows)
                if number in moments:
                    seen[number] = cases.loop.state, readings
                cases = after
        rows = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, :steps], *blocks)
        states, readings = zip(*jax.device_get([seen[each] for each in moments]), strict=True)
        return _LongRun._make((*rows, list(states), np.array(readings)))

    def _succeeds_at_the_end(self, trial: Trial, run: _LongRun, to_the_end: np.ndarray) -> bool | None:
        """By the trial's own score of the last tenth. None if it has no pass mark."""
        if not (trial.pass_mark and to_the_end.any()):
            return None
        steps = trial.steps(self._world.dt)
        measured, spikes, running = jax.tree.map(lambda leaf: leaf[to_the_end, -steps:], run.trace)
        at_start = {name: each[to_the_end, -steps - 1] for name, each in run.trace.measured.items()}
        score = trial.score(Episodes(self._world.dt, measured, at_start, spikes, running))
        return bool(score.success >= trial.pass_mark / 2)

    def _runaway(
        self,
        run: _LongRun,
        untrained: Network,
        trial: Trial,
        weights: Mapping[str, float],
        rows: np.ndarray,
        growing_readings: np.ndarray,
    ) -> str | None:
        """A clock or an odometer may grow for ever. What gathers speed, or is paid to grow, may not."""
        states = [StateValues(each) for each in run.states]
        values = np.array([each.matrix for each in states])
        if not (growing := _growing(values[:, rows], least=0)).any():
            return None
        idle = self.run(untrained, trial, run.lost.shape[1])
        growing &= ~np.isclose(StateValues(idle.states[-1]).matrix, values[-1])[rows].all(axis=0)
        world, resting = (
            self._world.under(trial.conditions),
            np.array([each.resting for each in self._world.actions]),
        )
        cost_of = jit_once(
            jax.vmap(lambda state: total_cost(world.cost(state, jax.numpy.asarray(resting)), weights))
        )

        def cost_at(column: int, share: float) -> np.ndarray:
            moved = values[-1].copy()
            moved[:, column] = values[0, :, column] + share * (values[-1] - values[0])[:, column]
            with jax.enable_x64(trial.float64):
                return np.asarray(cost_of(states[-1].with_values(moved)))[rows]

        for column in np.flatnonzero(growing)[:MOST_SUSPECTS]:
            at_start, here, *farther = (cost_at(column, share) for share in (0, 1, 1.3, 1.7, 2))
            if np.mean((at_start > here) & (np.max(farther, axis=0) <= here)) > 0.5:
                size = np.median(np.abs(values[-1, rows, column]))
                return (
                    f"it runs away: {states[-1].name(column).replace('.inner', '', 1)} reaches {size:.3g}, "
                    "and the cost pays it to. A cost is made small, so give a reward a minus sign"
                )
        _, _, halfway, end = _distances(run.readings[:, rows])
        driven = ~np.isclose(idle.readings[-1], run.readings[-1])[rows].all(axis=0)
        for column in np.flatnonzero(growing_readings & driven & (end > ACCELERATION * halfway)):
            name = value_names(self._world.readings)[column]
            return f"it runs away: {name!r} moves by {end[column]:.3g}, ever faster. Give it a cost"
        return None


def _fall(run: _LongRun, cost: np.ndarray, steps: int, succeeds: Callable[[], bool | None]) -> str | None:
    """How the episodes that lasted the trial came apart after it, if they did."""
    running = run.trace.running
    lasted = running[:, steps] & np.isfinite(cost[:, :steps]).all(axis=1)
    if not lasted.any():
        return None
    running, cost = running[lasted], cost[lasted]
    lost = ((run.lost[lasted] | ~np.isfinite(cost)) & running).any(axis=1)
    # Different episodes that all end on one step have met a time limit.
    if not np.ptp(running.sum(axis=1)) and np.ptp(cost[:, 0]):
        lost &= ~np.isfinite(cost[running].reshape(len(cost), -1)).all(axis=1)
    if lost.mean() > FAILING:
        return f"it falls apart, and loses {lost.mean():.0%} of the episodes that lasted the trial"
    after = cost[:, -steps:].mean(axis=1)
    # The swings of the start hide a smaller rise, which counts if the trial's own score then fails.
    for before, scores in ((cost[:, :steps], (False, None)), (cost[:, steps // 2 : steps], (False,))):
        risen = running[:, -1] & (after > before.mean(axis=1) + RISE * before.std())
        if (risen | lost).mean() > FAILING and succeeds() in scores:
            rise = f"from {before.mean():.3g} to {after[risen].mean():.3g}"
            return f"it falls apart, and its cost per step goes {rise}"
    return None


def _distances(values: np.ndarray) -> np.ndarray:
    """For each moment and value, the median over the episodes of how far it is from where it began."""
    return np.median(np.abs(values - values[0]), axis=1)


def _growing(values: np.ndarray, least: float) -> np.ndarray:
    if not values.shape[1]:
        return np.zeros(values.shape[2], bool)
    _, after_trial, halfway, end = _distances(values)
    return (end > STEADY_GROWTH * halfway) & (end > ACCELERATION * after_trial) & (end > least)


def _advance(
    world: World,
    finished: Callable[[Any], Array] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    first_step: Array,
    cases: Case,
) -> tuple[Case, Any, Array]:
    """The cases a block later, what happened in each step, and the readings before the first."""
    world = world.under(conditions)

    def step(case: Case, disturbance: Any) -> tuple[Case, Any]:
        after, activity = step_case(world, finished, network, case, disturbance)
        state, action = after.loop.state, activity.action
        trace = Trace(dict(measure(state, action)), activity.spike_count(network), ~case.ended)
        return after, (trace, dict(world.cost(state, action)), world.lost(state))

    readings = jax.vmap(lambda state: world.flatten(world.observe(state)))(cases.loop.state)
    return *run_block(world, step, first_step, cases), readings
