"""A few episodes of a trial, with all that the network read and did."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compile_cache import cached_programs
from spikeloop._util.compiling import jit
from spikeloop._util.streams import Stream
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.core.imperfect_world import own_state, release
from spikeloop.core.trial import Trial
from spikeloop.core.world import World
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, run_block, step_case
from spikeloop.evaluation.trial_runner import SMALLEST_BLOCK, TrialRunner, in_blocks


class Episode(NamedTuple):
    """Every array is `[step, value]`, up to the step on which the episode ended."""

    readings: np.ndarray
    outputs: np.ndarray
    """Of all hidden layers, side by side."""
    actions: np.ndarray
    gauges: dict[str, np.ndarray]
    kept: PyTree
    ending: Literal["complete", "lost", "cut short"]


class EpisodeRecorder:
    """Holds one compiled program for all of a world's trials."""

    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self.dt = runner, runner.world.dt
        self._watch = jit(partial(_watch, runner.world), static_argnums=0)

    @cached_programs()
    def trace(
        self,
        network: Network,
        trial: Trial,
        numbers: Sequence[int],
        most_steps: int,
        keep: Callable[[PyTree], PyTree] = lambda states: None,
        seed: int = 0,
    ) -> list[Episode]:
        """The cases of these numbers.

        `keep` picks from the world's own states before each step, whose arrays are `[episode, step, ...]`.
        """
        steps, blocks = min(trial.steps(self.dt), most_steps), []
        given, cases, _ = self._runner.begin(network, trial, Stream.TRIAL, seed, np.array(numbers))
        for first in range(0, steps, BLOCK_STEPS):
            watch = partial(self._watch, trial.finished, *given, first)
            cases, (rows, states, running, lost) = in_blocks(watch, (cases,), SMALLEST_BLOCK, trial.float64)
            blocks.append(((*rows, keep(states)), running, lost))
            if cases.ended.all():
                break
        release(self._runner.world, cases.loop.state)
        rows, running, lost = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, :steps], *blocks)

        def one(index: int) -> Episode:
            length = running[index].sum()
            episode = Episode._make((*jax.tree.map(lambda leaf: leaf[index, :length], rows), "complete"))
            if lost[index, length - 1]:
                return episode._replace(ending="lost")
            return episode._replace(ending="cut short") if length == steps < trial.steps(self.dt) else episode

        return [one(index) for index in range(len(numbers))]


def _watch(
    world: World,
    finished: Callable[[PyTree], Array] | None,
    network: Network,
    conditions: Mapping[str, Array],
    first_step: Array,
    cases: Case,
) -> tuple[Case, PyTree]:
    world = world.under(conditions)

    def step(case: Case, disturbance: PyTree) -> tuple[Case, PyTree]:
        after, activity = step_case(world, finished, network, case, disturbance)
        state = case.loop.state
        rows = (
            activity.readings,
            jnp.concatenate(activity.outputs),
            activity.action,
            dict(world.gauges(state)),
        )
        return after, (rows, own_state(state), ~case.ended, world.lost(after.loop.state))

    return run_block(world, step, first_step, cases)
