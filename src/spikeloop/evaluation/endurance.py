"""Runs a controller for ten times its trial's length, to find one that later runs away or falls apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit, jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.streams import Stream
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.controller.signals import value_names
from spikeloop.core.imperfect_world import own_world
from spikeloop.core.simulated_world import is_live
from spikeloop.core.trial import Episodes, Trial
from spikeloop.core.world import World, total_cost, weighted_sum
from spikeloop.evaluation.programs import (
    BLOCK_STEPS,
    Case,
    Measure,
    Seen,
    Trace,
    run_block,
    step_case,
    trace_of,
)
from spikeloop.evaluation.ranges import ReadingLog
from spikeloop.evaluation.trial_runner import TrialRunner

LENGTHS, EPISODES = 10, 16
FALLING, RUNNING_AWAY = 0.25, 0.1
"""A controller fails if more than this share of the episodes do so. A rare fall may be bad luck."""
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
    """A first axis counts episodes and a second steps, unless it counts the four moments.

    Those are the start, the end of the trial, halfway and the end.
    """

    trace: Trace
    costs: dict[str, np.ndarray]
    lost: np.ndarray
    states: list[PyTree]
    """At the moments."""
    readings: np.ndarray
    """At the moments."""
    last_states: PyTree
    """After the block in which each episode ended."""


class Endurance:
    """Holds the compiled program for one world."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self._world = runner, runner.world
        self._advance = jit(partial(_advance, self._world), effort=1, static_argnums=(0, 1))

    @property
    def applies(self) -> bool:
        """A live environment ends at its own time limit, and its state is hidden."""
        return not is_live(own_world(self._world))

    def verdict(
        self,
        network: Network,
        untrained: Network | None,
        trial: Trial,
        weights: Mapping[str, float],
        log: ReadingLog | None,
    ) -> Verdict:
        """With no `untrained` network to compare with, it only names the readings that grow."""
        if not self.applies:
            return Verdict([], None)
        steps = LENGTHS * trial.steps(self._world.dt)
        review = _Review(
            self._world.under(trial.conditions),
            trial,
            weights,
            network.typical_sizes,
            self.run(network, trial, steps, log),
            lambda: self.run(untrained or network, trial, steps),
        )
        with np.errstate(all="ignore"), jax.enable_x64(trial.float64):
            growing = np.array(value_names(network.readings))[review.growing_readings].tolist()
            failure = (review.losses() or review.rising_cost() or review.runaway()) if untrained else None
        span = f"over {steps * self._world.dt:g} s, ten times its {trial.name} trial"
        return Verdict(growing, failure and f"{span}, {failure}")

    def run(self, network: Network, trial: Trial, steps: int, log: ReadingLog | None = None) -> _LongRun:
        given, cases, _ = self._runner.begin(network, trial, Stream.ENDURANCE, 0, np.arange(EPISODES))
        firsts = range(0, steps, BLOCK_STEPS)
        moments = [firsts[number] for number in (0, len(firsts) // LENGTHS, len(firsts) // 2, -1)]
        blocks, at_moments, last_states = [], {}, cases.loop.state
        if log:
            log.begin(EPISODES, steps)
        with jax.enable_x64(trial.float64):
            for first in firsts:
                after, block, readings, seen = self._advance(
                    trial.finished, trial.measure, *given, first, cases
                )
                blocks.append(block)
                if log:
                    log.add(first, np.arange(EPISODES), jax.device_get(seen))
                if first in moments:
                    at_moments[first] = cases.loop.state, readings
                if (ending := np.asarray(after.ended) != np.asarray(cases.ended)).any():
                    last_states = jax.tree.map(partial(_by_episode, ending), after.loop.state, last_states)
                cases = after
        trace, costs, lost = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, :steps], *blocks)
        states, readings = zip(*jax.device_get([at_moments[each] for each in moments]), strict=True)
        return _LongRun(trace, costs, lost, list(states), np.array(readings), last_states)


@dataclass
class _Review:
    """What a long run shows. Each public method gives a reason to fail it, or None."""

    world: World
    trial: Trial
    weights: Mapping[str, float]
    typical_sizes: np.ndarray
    run: _LongRun
    run_untrained: Callable[[], _LongRun]

    def __post_init__(self) -> None:
        self._steps, running = self.trial.steps(self.world.dt), self.run.trace.running
        with np.errstate(all="ignore"):
            self._cost = np.zeros(running.shape) + weighted_sum(self.run.costs, self.weights)
        self._lasted = running[:, self._steps] & np.isfinite(self._cost[:, : self._steps]).all(axis=1)
        self._to_the_end = running[:, -1] & np.isfinite(self._cost[:, -1])

    @cached_property
    def growing_readings(self) -> np.ndarray:
        return _growing(self.run.readings[:, self._to_the_end] / self.typical_sizes, least=1)

    def losses(self) -> str | None:
        if (share := self._share(self._fallen)) > FALLING:
            return f"it falls apart, and loses {share:.0%} of the episodes that lasted the trial"
        return None

    def rising_cost(self) -> str | None:
        if not self._lasted.any():
            return None
        steps = self._steps
        after = self._cost[:, -steps:].mean(axis=1)
        # The swings of the start hide a smaller rise, which counts only if the trial's own score then fails.
        for first in (0, steps // 2) if self.trial.pass_mark else (0,):
            before = self._cost[:, first:steps]
            usual, swing = before[self._lasted].mean(), before[self._lasted].std()
            risen = self._to_the_end & (after > before.mean(axis=1) + RISE * swing)
            if self._share(risen | self._fallen) > FALLING and not self._succeeds_at_the_end:
                rise = f"from {usual:.3g} to {after[risen].mean():.3g}"
                return f"it falls apart, and its cost per step goes {rise}"
        return None

    def runaway(self) -> str | None:
        """A clock or an odometer may grow for ever. What is paid to grow, or gathers speed, may not."""
        cause = self._paid_growth() or self._acceleration()
        return f"it runs away: {cause}" if cause and not self._succeeds_at_the_end else None

    def _paid_growth(self) -> str | None:
        states = [StateValues(each) for each in self.run.states]
        values, rows = np.array([each.matrix for each in states]), self._to_the_end
        if not (growing := _growing(values[:, rows], least=0)).any():
            return None
        growing &= ~np.isclose(StateValues(self._untrained.states[-1]).matrix, values[-1])[rows].all(axis=0)
        resting = jnp.array([each.resting for each in self.world.actions])
        cost_of = jit_once(jax.vmap(lambda state: total_cost(self.world.cost(state, resting), self.weights)))

        def cost_at(column: int, share_of_the_way: float) -> np.ndarray:
            start, moved = values[0, :, column], values[-1].copy()
            moved[:, column] = start + share_of_the_way * (moved[:, column] - start)
            return np.asarray(cost_of(states[-1].with_values(moved)))

        for column in np.flatnonzero(growing)[:MOST_SUSPECTS].tolist():
            at_start, here, *farther = (cost_at(column, share) for share in (0, 1, 1.3, 1.7, 2))
            _, _, halfway, end = np.abs(values[..., column] - values[0, :, column])
            paid = (
                rows & (end > STEADY_GROWTH * halfway) & (at_start > here) & (np.max(farther, axis=0) <= here)
            )
            if self._share(paid) > RUNNING_AWAY:
                name = states[-1].name(column).replace(".inner", "", 1)
                return (
                    f"{name} reaches {np.median(np.abs(values[-1, paid, column])):.3g}, and the cost pays it "
                    "to. A cost is made small, so give a reward a minus sign"
                )
        return None

    def _acceleration(self) -> str | None:
        if not self.growing_readings.any():
            return None
        readings = self.run.readings[:, self._to_the_end]
        _, _, halfway, end = _distances(readings)
        for column in np.flatnonzero(self.growing_readings & (end > ACCELERATION * halfway)):
            if not np.allclose(
                self._untrained.readings[-1, self._to_the_end, column], readings[-1, :, column]
            ):
                name = value_names(self.world.readings)[column]
                return f"{name!r} moves by {end[column]:.3g}, ever faster. Give it a cost"
        return None

    def _share(self, episodes: np.ndarray) -> float:
        """Of those that lasted the trial."""
        return float(episodes[self._lasted].sum() / max(1, self._lasted.sum()))

    @cached_property
    def _untrained(self) -> _LongRun:
        return self.run_untrained()

    @cached_property
    def _fallen(self) -> np.ndarray:
        """The episodes that were lost, other than to a time limit."""
        running = self.run.trace.running
        lost = (self.run.lost & running).any(axis=1)
        if lost[self._lasted].any():
            lost &= ~self._timed_out()
        return lost | (~np.isfinite(self._cost) & running).any(axis=1)

    def _timed_out(self) -> np.ndarray:
        """The episodes that would not be lost with their clocks set back. A clock ignores the actions."""
        lengths, first_costs = self.run.trace.running[self._lasted].sum(axis=1), self._cost[self._lasted, 0]
        # Different episodes that all end on one step need no further proof.
        if np.ptp(first_costs) and not np.ptp(lengths):
            return self._lasted

        def set_back(last: np.ndarray, *at_moments: np.ndarray) -> np.ndarray:
            trained, untrained = np.split(np.array(at_moments), 2)
            clock = (trained == untrained).all(axis=(0, 1)) & (trained[1] != trained[0]).all(axis=0)
            return np.where(clock, trained[0], last)

        last, is_lost = self.run.last_states, jit_once(jax.vmap(self.world.lost))
        earlier = jax.tree.map(set_back, last, *self.run.states, *self._untrained.states)
        return np.asarray(is_lost(last)) & ~np.asarray(is_lost(earlier))

    @cached_property
    def _succeeds_at_the_end(self) -> bool:
        """Whether the trial has a pass mark, and its own score of the last tenth reaches half of that."""
        rows, steps, trace = self._to_the_end, self._steps, self.run.trace
        if not (self.trial.pass_mark and rows.any()):
            return False
        measured, spikes, running, _ = jax.tree.map(lambda leaf: leaf[rows, -steps:], trace)
        at_start = {name: each[rows, -steps - 1] for name, each in trace.measured.items()}
        score = self.trial.score(Episodes(self.world.dt, measured, at_start, spikes, running))
        return bool(score.success >= self.trial.pass_mark / 2)


def _by_episode(chosen: np.ndarray, these: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(chosen.reshape(-1, *[1] * (np.ndim(these) - 1)), these, others)


def _distances(values: np.ndarray) -> np.ndarray:
    """For each moment and value, how far the farthest few episodes are from where they began."""
    return np.quantile(np.abs(values - values[0]), 1 - RUNNING_AWAY, axis=1, method="nearest")


def _growing(values: np.ndarray, least: float) -> np.ndarray:
    if not values.shape[1]:
        return np.zeros(values.shape[2], bool)
    _, after_trial, halfway, end = _distances(values)
    throughout = (halfway > STEADY_GROWTH * after_trial) & (end > STEADY_GROWTH * halfway)
    return throughout & (end > ACCELERATION * after_trial) & (end > least)


def _advance(
    world: World,
    finished: Callable[[PyTree], Array] | None,
    measure: Measure,
    network: Network,
    conditions: Mapping[str, Array],
    first_step: Array,
    cases: Case,
) -> tuple[Case, PyTree, Array, Seen]:
    """The cases a block later, what happened in each step, the readings before the first, and all of them."""
    world = world.under(conditions)

    def step(case: Case, disturbance: PyTree) -> tuple[Case, PyTree]:
        after, activity = step_case(world, finished, network, case, disturbance)
        trace = trace_of(world, measure, case, after, activity.spike_count(network))
        seen = Seen.of(world, trace.running, activity, after.loop)
        return after, ((trace, dict(world.cost(after.loop.state, after.action)), seen.lost), seen)

    readings = jax.vmap(lambda state: world.flatten(world.observe(state)))(cases.loop.state)
    after, (block, seen) = run_block(world, step, first_step, cases)
    return after, block, readings, seen
