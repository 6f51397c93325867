"""A world under random actions: the states that it reaches, and the sizes of its readings and cost."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from spikeloop._util.compiling import in_threads, jit, jit_once
from spikeloop._util.streams import Stream, stream_key
from spikeloop._util.types import PyTree
from spikeloop.controller.signals import action_map, value_count
from spikeloop.core.imperfect_world import release
from spikeloop.core.rollout import squash
from spikeloop.core.simulated_world import Ending, SimulatedWorld
from spikeloop.core.world import World

EPISODES, STEPS = 64, 256
FIRST_STEPS = 10
"""In these, the machine is still near its start."""
USUAL_STEPS = 100
"""Later than this, a machine under random actions has drifted far from where a controller would keep it."""
EXPLOSION, BEFORE_EXPLOSION = 1e12, 8
"""Only an unstable machine with no `lost` grows so far. In an eighth of that time it grows thirtyfold."""
RESTING = np.arange(EPISODES) % 8 == 0
"""These episodes get the action of an untrained network, which is where training begins."""
PUSH = 1.5
"""The standard deviation of the other episodes' readout."""
MANY_READINGS = 100
MOST_STRETCHES = 40
"""Whole episodes are followed for at most so many times `STEPS`."""


class Stretch(NamedTuple):
    """`STEPS` of every episode. Each array is `[episode, step, ...]`."""

    states: PyTree
    """Before the step."""
    readings: dict[str, np.ndarray]
    actions: np.ndarray
    disturbances: PyTree
    costs: dict[str, Array]
    """After it."""
    running: np.ndarray
    """True up to and including the first state that is lost, or in which a simulator ends the episode."""


class WholeEpisodes(NamedTuple):
    """At `STEPS` moments, evenly spread."""

    readings: dict[str, np.ndarray]
    otherwise: dict[str, np.ndarray]
    """With the same starts and disturbances, and other actions."""
    running: np.ndarray


class Survey:
    """Some episodes change their actions every step and some never, to stir fast and slow parts alike."""

    def __init__(self, world: World, episode_steps: int = STEPS) -> None:
        """`episode_steps` is the length of the longest episode that a controller will meet."""
        self._stretches = min(math.ceil(episode_steps / STEPS), MOST_STRETCHES)
        self.effort = 2 if value_count(world.readings) > MANY_READINGS else 0
        """For a program that goes through all the steps. A camera's take longer than compiling them well."""
        self._advance = jit(jax.vmap(partial(_advance, world)), self.effort)
        self._world, self._begin = world, jit_once(partial(_starts, world))
        self._keys, self.starts = jax.device_get(self._begin())
        self._random = np.random.default_rng(Stream.SURVEY)
        self.outputs = _random_outputs(self._random, len(world.actions))
        """The readout membranes that the actions are made from."""
        first = self.run_from(self.starts)
        self.states, self.readings, self.actions, self.disturbances, self.costs, self.running = first
        release(world, self.starts)

    def run_from(self, starts: PyTree, push: np.ndarray | float = 0.0) -> Stretch:
        """The survey's own episodes, from other starts or with `push` added to the readout."""
        return jax.device_get(
            self._advance((starts, np.ones(EPISODES, bool)), self._keys, self.outputs + push)[1]
        )

    @cached_property
    def usual_steps(self) -> int:
        """The first steps of an episode, in which the machine is still where a controller might meet it."""
        steps = USUAL_STEPS
        for values in self.readings.values():
            sizes = np.abs(values.astype(float)).reshape(*self.running.shape, -1).max(axis=2)
            exploded = self.running & np.isfinite(sizes) & (sizes > EXPLOSION * max(1, sizes[:, 0].max()))
            if exploded.any():
                steps = min(steps, 2 + int(exploded.any(axis=0).argmax()) // BEFORE_EXPLOSION)
        return steps

    @cached_property
    def whole(self) -> WholeEpisodes:
        outputs = [_random_outputs(self._random, self.outputs.shape[-1]) for _ in range(self._stretches)]
        (readings, running), (otherwise, _) = in_threads(self._follow, [outputs, [-each for each in outputs]])
        return WholeEpisodes(readings, otherwise, running)

    def _follow(self, outputs: list[np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        # A live environment has used up the survey's own starts, and gives the same ones again.
        starts = self._begin()[1] if isinstance(self._world, SimulatedWorld) else self.starts
        carry, kept = (starts, np.ones(EPISODES, bool)), []
        for number, each in enumerate(outputs):
            keys = replace(self._keys, words=self._keys.words + np.uint32(number))
            carry, rows = self._advance(carry, keys, each)
            kept.append(
                jax.tree.map(
                    lambda leaf: np.asarray(leaf)[:, :: len(outputs)].copy(), (rows.readings, rows.running)
                )
            )
        release(self._world, starts)
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *kept)


def _random_outputs(random: np.random.Generator, actions: int) -> np.ndarray:
    holds = np.geomspace(1, STEPS, EPISODES).round().astype(int)
    draws = PUSH * random.normal(size=(EPISODES, STEPS, actions))
    outputs = np.take_along_axis(draws, (np.arange(STEPS) // holds[:, None])[..., None], axis=1)
    outputs[RESTING] = 0
    return outputs


def _starts(world: World) -> tuple[Array, PyTree]:
    keys = jax.random.split(stream_key(Stream.SURVEY, 0), EPISODES)
    return keys, jax.vmap(lambda key: world.reset(jax.random.split(key, STEPS + 1)[0]))(keys)


def _advance(world: World, carry: tuple[PyTree, Array], key: Array, outputs: Array) -> tuple[PyTree, Stretch]:
    def step(
        carry: tuple[PyTree, Array], given: tuple[Array, PyTree]
    ) -> tuple[tuple[PyTree, Array], Stretch]:
        (state, running), (action, disturbance) = carry, given
        after = world.step(state, action, disturbance)
        readings, costs = dict(world.observe(state)), dict(world.cost(after, action))
        row = state, readings, action, disturbance, costs, running
        return (after, running & ~Ending.of(world, state).over), Stretch._make(row)

    disturbances = jax.vmap(world.disturb)(jax.random.split(key, STEPS + 1)[1:])
    return jax.lax.scan(step, carry, (squash(action_map(world.actions), outputs), disturbances))
