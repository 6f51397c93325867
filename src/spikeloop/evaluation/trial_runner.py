"""Runs trials, in blocks of one shape: one program then serves them all, and ended episodes drop out."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from spikeloop._util.compile_cache import cached_programs
from spikeloop._util.compiling import in_threads, jit, jit_once
from spikeloop._util.state_values import joined_rows, rows_of
from spikeloop._util.streams import Stream
from spikeloop._util.types import PyTree
from spikeloop.controller.network import Network
from spikeloop.controller.signals import value_count
from spikeloop.core.imperfect_world import release, simulated_in
from spikeloop.core.trial import Episodes, Score, Trial, chatter_of
from spikeloop.core.world import World
from spikeloop.evaluation.programs import BLOCK_STEPS, Case, Trace, advance, begin, identity_of, variants_of
from spikeloop.evaluation.ranges import ReadingLog

# Episodes in a block: many where a step is light, few where a camera makes it heavy.
BLOCK_READINGS = 2048
SMALLEST_BLOCK, LARGEST_BLOCK = 16, 128
LIVE_EPISODES = 64
"""The most that run at once, where each needs an instance of a simulator."""


class TrialRunner:
    """Holds the compiled programs for one world."""

    def __init__(self, world: World) -> None:
        self.world = world
        readings = value_count(world.readings)
        self._block = int(np.clip(BLOCK_READINGS // readings, SMALLEST_BLOCK, LARGEST_BLOCK))
        self._at_once = sys.maxsize
        if simulated := simulated_in(world):
            # The rows that fill up a block cost a simulator as much as the others.
            self._block = SMALLEST_BLOCK
            self._at_once = sys.maxsize if simulated.replayable else LIVE_EPISODES
        self._begin = jit_once(partial(begin, world), static_argnums=(0, 1))
        self._advance = jit(partial(advance, world), static_argnums=(0, 1))

    def score(self, network: Network, trial: Trial, stream: Stream, seed: int = 0, silence: int = 0) -> Score:
        return trial.result(self.episodes(network, trial, stream, seed, silence))

    def idle_score(self, network: Network, trial: Trial, seed: int = 0) -> Score:
        """That of doing nothing. Where the actions are a choice, that is the best one, held throughout."""
        readout, simulated = network.readout, simulated_in(self.world)
        choices = simulated and simulated.discrete
        biases = np.eye(len(network.actions), readout.size) if choices else np.zeros((1, readout.size))
        held = (
            replace(network, readout=replace(readout, weight=0 * readout.weight, bias=each))
            for each in biases
        )
        return min(
            (self.score(each, trial, Stream.TRIAL, seed) for each in held), key=lambda score: score.penalty
        )

    def episodes(
        self,
        network: Network,
        trial: Trial,
        stream: Stream,
        seed: int,
        silence: int,
        log: ReadingLog | None = None,
    ) -> Episodes:
        """`silence` neurons are drawn anew for each episode, from all hidden layers together."""
        episodes = trial.validation_episodes if stream is Stream.VALIDATION else trial.episodes
        if not silence:
            return self.run(network, trial, stream, seed, np.arange(episodes), log=log)
        draws = np.random.default_rng(identity_of(trial, stream, seed))
        ranks = draws.random((episodes, sum(network.hidden_sizes))).argsort(axis=1)
        return self.run(network, trial, stream, seed, np.arange(episodes), ranks >= silence, log)

    @cached_programs()
    def run(
        self,
        network: Network,
        trial: Trial,
        stream: Stream,
        seed: int,
        numbers: np.ndarray,
        working: np.ndarray | bool = True,
        log: ReadingLog | None = None,
    ) -> Episodes:
        """The cases of these numbers. `working` is `[episode, neuron]`, and false for a silenced one."""
        masks = network.by_layer(np.ones((len(numbers), sum(network.hidden_sizes))) * working)

        def run_group(rows: slice) -> Episodes:
            given, cases, at_start = self.begin(network, trial, stream, seed, numbers[rows])
            cases = cases._replace(loop=cases.loop._replace(working=rows_of(tuple(masks), rows)))
            advance_block = partial(self._advance, trial.finished, trial.measure, *given)
            try:
                return self.run_to_the_end(trial, advance_block, at_start, cases, log=log)
            finally:
                release(self.world, cases.loop.state)

        firsts = range(0, len(numbers), self._at_once)
        return _joined([run_group(slice(first, first + self._at_once)) for first in firsts])

    def run_to_the_end(
        self,
        trial: Trial,
        advance_block: Callable[..., tuple[PyTree, ...]],
        at_start: Mapping[str, np.ndarray],
        cases: Case,
        *further: PyTree,
        log: ReadingLog | None = None,
    ) -> Episodes:
        """Moves `cases` on in place. `advance_block` takes a step, and rows of them and of `further`.

        It gives the cases and their trace, and for a `log` also what they saw.
        """
        steps = trial.steps(self.world.dt)
        if log:
            log.begin(len(cases.ended), steps)
        whole = blank_trace(at_start, len(cases.ended), steps)
        for first in range(0, steps, BLOCK_STEPS):
            live = np.flatnonzero(~cases.ended)
            if not live.size:
                break
            rows = rows_of((cases, *further), live)
            after, trace, *seen = in_blocks(partial(advance_block, first), rows, self._block, trial.float64)
            put_rows(cases, live, after)
            if log:
                log.add(first, live, *seen)
            put_rows(
                whole, np.s_[live, first : first + BLOCK_STEPS], rows_of(trace, np.s_[:, : steps - first])
            )
        return as_episodes(self.world.dt, whole, at_start)

    def begin(
        self, network: Network, trial: Trial, stream: Stream, seed: int, numbers: np.ndarray
    ) -> tuple[tuple[Network, dict[str, float]], Case, dict[str, np.ndarray]]:
        """The network and conditions as the programs take them, the cases, and what is measured of them."""
        with jax.enable_x64(trial.float64):
            network = jax.device_put(jax.tree.map(lambda leaf: np.array(leaf, float), network))
        given = network, self._conditions(trial)
        identity = identity_of(trial, stream, seed)
        start = partial(
            self._begin, trial.start, trial.measure, *given, variants_of(self.world, trial), identity
        )
        # The last block is filled up here, since a simulator must be told of the starts that are dropped.
        count, filled = len(numbers), np.pad(numbers, (0, -len(numbers) % self._block), mode="edge")
        begun = in_blocks(start, (filled.astype(np.uint32),), self._block, trial.float64)
        release(self.world, rows_of(begun[0].loop.state, np.s_[count:]))
        cases, at_start = rows_of(begun, np.s_[:count])
        return given, cases, at_start

    def _conditions(self, trial: Trial) -> dict[str, float]:
        """This trial's value of every parameter that any trial sets, so that all share their programs."""
        values = self.world.under(trial.conditions).parameters()
        return {
            name: float(values[name]) for each in (trial, *self.world.trials()) for name in each.conditions
        }


def in_blocks(program: Callable[..., PyTree], rows: tuple[PyTree, ...], size: int, float64: bool) -> PyTree:
    """Apply `program` to the rows of its arguments, block by block, filling the last with repeats."""
    count = len(jax.tree.leaves(rows)[0])

    def run(first: int) -> PyTree:
        block = jax.device_get(program(*rows_of(rows, np.arange(first, first + size).clip(max=count - 1))))
        return rows_of(block, np.s_[: count - first])

    results = in_threads(run, range(0, count, size), float64)
    return joined_rows(*results)


def blank_trace(at_start: Mapping[str, PyTree], episodes: int, steps: int) -> Trace:
    shape = episodes, steps
    measured = {name: np.zeros(shape, value.dtype) for name, value in at_start.items()}
    return Trace(measured, np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, np.float32))


def as_episodes(dt: float, whole: Trace, at_start: Mapping[str, np.ndarray]) -> Episodes:
    """With each episode's last state held after its end."""
    last_run = np.minimum(np.arange(whole.running.shape[1]), whole.running.sum(axis=1, keepdims=True) - 1)
    held = {name: np.take_along_axis(values, last_run, axis=1) for name, values in whole.measured.items()}
    changes = zip(whole.action_change, whole.running.sum(axis=1), strict=True)
    chatter = np.array([chatter_of(each[1:steps]) for each, steps in changes])
    return Episodes(dt, held, at_start, whole.spikes * whole.running, whole.running, chatter)


def _joined(groups: list[Episodes]) -> Episodes:
    if len(groups) == 1:
        return groups[0]
    arrays = ((each.measured, each.at_start, each.spikes, each.running, each.chatter) for each in groups)
    return Episodes(groups[0].dt, *joined_rows(*arrays))


def put_rows(tree: PyTree, index: PyTree, values: PyTree) -> None:
    for leaf, value in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[index] = value
