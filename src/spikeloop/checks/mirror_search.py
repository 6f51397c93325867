"""Searches for the mirror images of a world's states.

A mirror says nothing of the state. So for a short episode from each of some states, this looks for a state
from which the mirrored actions give the mirrored readings, at the same cost.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import StateValues, rows_of
from spikeloop._util.streams import KEY_SHAPE, Stream, is_key, stream_key
from spikeloop._util.types import PyTree
from spikeloop.checks.survey import PUSH, Survey
from spikeloop.controller.signals import (
    action_map,
    scaled_centres,
    scaled_readings,
    typical_sizes,
    value_names,
)
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import squash
from spikeloop.core.symmetry import Reflection
from spikeloop.core.world import World, total_cost

CASES, GUESSES, STEPS = 32, 6, 8
EARLY = 60
"""The steps of the survey in which random actions have not yet taken the machine far."""
DRAWS = 64
"""A world with randomness is compared by its median over so many."""
MOST_VALUES, MOST_ITERATIONS = 40, 20
NUDGE = 0.003
"""As a share of a value's spread."""
TOLERANCE = 0.01
"""As a share of how much a reading changes over the steps, or of the cost."""
OTHER_TIMES, SCRIPT_TOLERANCE = 8, 0.15
"""A script, such as a moving goal, need only pass near its image: within this share of its own effect."""
NEARLY_ALL, MOST, FAR_FEWER, CLEARLY_FEWER = 0.9, 0.75, 0.45, 0.3
"""Shares of the cases."""


class MirrorVerdict(NamedTuple):
    conclusive: bool
    culprit: str | None = None
    """What is not its mirror image."""


class _Goal(NamedTuple):
    """Episodes as `[case, step, value]`: the first readings and then their changes, with the cost last."""

    outputs: np.ndarray
    episodes: np.ndarray
    slack: np.ndarray
    """How far from each number a match may be."""


def as_seen(world: World, recipe: Recipe, readings: Mapping[str, np.ndarray]) -> np.ndarray:
    """A survey's readings as the network sees them, `[episode, step, value]`."""
    parts = [
        readings[each.name].reshape(*readings[each.name].shape[:2], -1) / each.scale
        for each in scaled_readings(world.readings, recipe)
    ]
    return np.concatenate(parts, axis=-1) - scaled_centres(world.readings, recipe)


def search_for_images(
    world: World, recipe: Recipe, survey: Survey, of_readings: Reflection, of_actions: Reflection
) -> MirrorVerdict:
    values, seen = StateValues(survey.states, batch_axes=2).matrix, as_seen(world, recipe, survey.readings)
    usable = survey.running & np.isfinite(values).all(axis=-1) & np.isfinite(seen).all(axis=-1)
    if values.shape[-1] > MOST_VALUES or usable[:, :EARLY].sum() < CASES * GUESSES:
        return MirrorVerdict(False)
    search = _Search(world, recipe, survey, values, seen, usable)
    verdicts = [search.verdict(cases, of_readings, of_actions) for cases in search.rounds()]
    return next((each for each in verdicts if each.culprit), verdicts[0])


class _Search:
    """Its pool is the survey's usable states, each known by its row."""

    def __init__(
        self,
        world: World,
        recipe: Recipe,
        survey: Survey,
        values: np.ndarray,
        seen: np.ndarray,
        usable: np.ndarray,
    ) -> None:
        self._world, self._random = world, np.random.default_rng(Stream.SURVEY)
        self._program = jit_once(jax.vmap(partial(_episode, world, recipe), (0, 0, None)))
        self._centres = scaled_centres(world.readings, recipe)
        self._draws = DRAWS if _is_random(world, survey.starts) else 1
        self._pool, self._values, self._seen = rows_of(survey.states, usable), values[usable], seen[usable]
        self._episode_of, steps = np.nonzero(usable)
        self._early = np.flatnonzero(steps < EARLY)
        self._cases = self._random.choice(self._early, CASES, replace=False)
        # What is the same in every episode is a clock, or a constant.
        self._clocks = jax.tree.map(lambda leaf: (leaf == leaf[:1]).all(axis=(0, 1)), survey.states)
        fixed = ((values == values[:, :1]) | ~usable[..., None]).all(axis=(0, 1))
        ticking = (values == values[:1]).all(axis=(0, 1)) & ~fixed

        early = self._values[self._early].astype(float)
        varies = np.ptp(early, axis=0) > 0
        nudges = NUDGE * np.diag(np.where(varies, early.std(axis=0), np.abs(early[0])))
        shown = self._shown_in_readings(nudges)
        self._nudges = nudges[varies | shown.any(axis=1)]
        self._scripted = ~shown[~ticking].any(axis=0)
        # A hidden load or mass that the world never draws would explain away a pull or a sign.
        margin = np.where(fixed & ~shown.any(axis=1), 0.1 * np.ptp(early, axis=0), np.inf)
        self._bounds = early.min(axis=0) - margin, early.max(axis=0) + margin

    def rounds(self) -> Iterator[np.ndarray]:
        """Early states, and then calm ones in which a script shows something new, such as a late goal."""
        yield self._cases
        late = np.flatnonzero((self._scripted & _outside(self._seen, self._seen[self._early])).any(axis=1))
        if len(late) >= CASES:
            calmest = late[np.linalg.norm(self._seen[late], axis=1).argsort()[: CASES * GUESSES]]
            yield self._random.choice(calmest, CASES, replace=False)

    def verdict(self, cases: np.ndarray, of_readings: Reflection, of_actions: Reflection) -> MirrorVerdict:
        goal, timed = self._goal(cases)
        with_cost = Reflection(np.append(of_readings.source, len(timed) - 1), np.append(of_readings.sign, 1))
        slack, image = goal.slack[..., with_cost.source], of_readings.of(self._seen[cases])
        # A goal that is only ever on one side has no image, which leaves the machine itself to test.
        if (one_sided := self._scripted & (_outside(image, self._seen).mean(axis=0) > 0.1)).any():
            slack[..., np.append(one_sided, True) | timed] = np.inf
        mirrored = _Goal(of_actions.of(goal.outputs), with_cost.of(goal.episodes), slack)
        misses = self._misses(mirrored, *self._guesses(cases, image))
        matched = misses.max(axis=1) <= 1
        if matched.mean() >= 1 - CLEARLY_FEWER:
            return MirrorVerdict(True)
        # A failed search proves something only if it can find the episodes that are not mirrored.
        rows = self._nearest(cases, self._seen[cases])
        found = np.mean(self._misses(goal, rows, self._values[rows]).max(axis=1) <= 1)
        if found - matched.mean() < (CLEARLY_FEWER if found >= MOST else FAR_FEWER):
            return MirrorVerdict(bool(matched.mean() >= 0.5))
        names = [*(f"the reading {name!r}" for name in value_names(self._world.readings)), "the cost"]
        return MirrorVerdict(True, names[np.median(misses[~matched], axis=0).argmax()])

    def _shown_in_readings(self, nudges: np.ndarray) -> np.ndarray:
        """Whether each value of the state moves each reading at once."""
        states = StateValues(self._states(self._cases))
        outputs = np.zeros((CASES * GUESSES, STEPS, len(self._world.actions)))
        first, *moved = (
            self._run(states.with_values(states.matrix + nudge), outputs)[:, 0, :-1] for nudge in (0, *nudges)
        )
        return np.reshape([(each != first).any(axis=0) for each in moved], (len(nudges), first.shape[1]))

    def _goal(self, cases: np.ndarray) -> tuple[_Goal, np.ndarray]:
        """The episodes from these states under random actions, and which of their values the time moves."""
        outputs = PUSH * self._random.normal(size=(CASES, STEPS, len(self._world.actions)))
        states, repeated = self._states(cases), outputs.repeat(GUESSES, axis=0)
        low, episodes, high = self._quartiles(states, repeated)[:, ::GUESSES]
        sizes = np.broadcast_to(np.nanmedian(np.abs(episodes[:, -1]), axis=0), episodes.shape).copy()
        costs = np.abs(episodes[..., -1])
        sizes[:, 0], sizes[..., -1] = 1, costs + np.nanmedian(costs)
        rounding = 1e-6 * np.append(np.abs(self._seen[cases] + self._centres).max(axis=0), 0)
        # The noise's share is five standard errors of the gap between a median and its image.
        slack = TOLERANCE * sizes + 1.2 * (high - low) + rounding + 1e-30

        def at_another_time() -> np.ndarray:
            others = self._states(self._random.choice(len(self._values), CASES))
            return self._run(jax.tree.map(np.where, self._clocks, others, states), repeated)

        changes = np.array([at_another_time() for _ in range(OTHER_TIMES)]) - self._run(states, repeated)
        by_time = np.nan_to_num(np.abs(changes)).max(axis=0)[::GUESSES]
        slack[:, 0] += SCRIPT_TOLERANCE * by_time[:, 0]
        slack[:, 1:] += 2 * by_time[:, 1:]
        return _Goal(outputs, episodes, slack), by_time[:, 0].any(axis=0)

    def _guesses(self, cases: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and values: the state with every sign changed, a linear fit's, and states that read alike."""
        rows = self._nearest(cases, image)
        rows[:, -2:] = cases[:, None]
        values = self._values[rows].astype(float)
        values[:, -1] *= np.where(self._nudges.any(axis=0), -1, 1)
        seen, known = (
            each[self._early] - each[self._early].mean(axis=0) for each in (self._seen, self._values)
        )
        values[:, -2] += (image - self._seen[cases]) @ np.linalg.lstsq(seen, known, rcond=1e-4)[0]
        return rows, values

    def _nearest(self, cases: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """For each case, the rows of other episodes that come closest to its `readings`."""
        distances = np.array([np.linalg.norm(self._seen - each, axis=1) for each in readings])
        distances[self._episode_of[cases, None] == self._episode_of] = np.inf
        return distances.argsort(axis=1)[:, :GUESSES]

    def _misses(self, goal: _Goal, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each case and value, in slacks, at the best state that Levenberg-Marquardt finds."""
        states, nudges = StateValues(rows_of(self._pool, rows.ravel())), self._nudges
        outputs, wanted, slack = (each.repeat(GUESSES, axis=0) for each in goal)

        def in_slacks(differences: np.ndarray) -> np.ndarray:
            shares = np.where(np.isfinite(wanted), differences / slack, 0)
            return np.nan_to_num(shares, nan=1e9).clip(-1e9, 1e9).reshape(rows.size, -1)

        def gaps_at(values: np.ndarray) -> np.ndarray:
            return in_slacks(self._quartiles(states.with_values(values), outputs)[1] - wanted)

        def slopes_at(values: np.ndarray) -> np.ndarray:
            here, *nudged = (self._run(states.with_values(values + each), outputs) for each in (0, *nudges))
            return np.stack([in_slacks(each - here) for each in nudged], axis=1)

        values, damping = values.reshape(rows.size, -1).clip(*self._bounds), np.full(rows.size, 1e-3)
        gaps = gaps_at(values)
        for _ in range(MOST_ITERATIONS if len(nudges) else 0):
            if np.mean(np.abs(gaps).max(axis=1).reshape(rows.shape).min(axis=1) <= 1) > NEARLY_ALL:
                break
            slopes = slopes_at(values)
            curvature = slopes @ slopes.mT
            curvature += np.eye(len(nudges)) * (damping[:, None, None] * curvature + 1e-9)
            move = np.linalg.solve(curvature, slopes @ gaps[..., None])[..., 0] @ nudges
            tried = (values - move).clip(*self._bounds)
            new_gaps = gaps_at(tried)
            better = np.linalg.norm(new_gaps, axis=1) < np.linalg.norm(gaps, axis=1)
            values[better], gaps[better] = tried[better], new_gaps[better]
            damping = (damping * np.where(better, 0.1, 10)).clip(1e-8, 1e8)
        by_value = np.abs(gaps).reshape(*rows.shape, STEPS, -1).max(axis=2)
        return by_value[np.arange(CASES), by_value.max(axis=2).argmin(axis=1)]

    def _states(self, cases: np.ndarray) -> PyTree:
        """Once for each guess, so that one program serves every run."""
        return rows_of(self._pool, cases.repeat(GUESSES))

    def _run(self, states: PyTree, outputs: np.ndarray, draw: int = 0) -> np.ndarray:
        episodes = np.array(self._program(states, outputs, np.uint32(draw)), float)
        episodes[:, 1:, :-1] -= episodes[:, :1, :-1]
        return episodes

    def _quartiles(self, states: PyTree, outputs: np.ndarray) -> np.ndarray:
        """Over the draws. Unlike a mean, these are not thrown by a rare gust."""
        ordered = np.sort([self._run(states, outputs, draw) for draw in range(self._draws)], axis=0)
        return ordered[self._draws * np.arange(1, 4) // 4]


def _outside(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (rows < known.min(axis=0) - TOLERANCE) | (rows > known.max(axis=0) + TOLERANCE)


def _is_random(world: World, states: PyTree) -> bool:
    disturbed = jax.eval_shape(world.disturb, KEY_SHAPE) is not None
    return disturbed or any(leaf.dtype == np.uint32 for leaf in jax.tree.leaves(states))


def _redrawn(leaf: Array, draw: Array) -> Array:
    """Another key, if `leaf` is one, of the new kind or the old."""
    if is_key(leaf):
        return jax.random.wrap_key_data(jax.random.key_data(leaf) + draw, impl=jax.random.key_impl(leaf))
    return leaf + draw if leaf.dtype == jnp.uint32 and leaf.shape[-1:] == (2,) else leaf


def _episode(world: World, recipe: Recipe, start: PyTree, outputs: Array, draw: Array) -> Array:
    """The readings as the network sees them and the cost, before each step."""
    readings = scaled_readings(world.readings, recipe)
    scales = typical_sizes(readings)

    def step(state: PyTree, given: tuple[Array, Array]) -> tuple[PyTree, Array]:
        action, key = given
        seen = world.flatten(world.observe(state)) / scales - scaled_centres(world.readings, recipe)
        cost = total_cost(world.cost(state, action), recipe.weights)
        return world.step(state, action, world.disturb(key)), jnp.append(seen, cost)

    keys = jax.random.split(jax.random.fold_in(stream_key(Stream.SURVEY, 1), draw), STEPS)
    start = jax.tree.map(lambda leaf: _redrawn(leaf, draw), start)
    return jax.lax.scan(step, start, (squash(action_map(world.actions), outputs), keys))[1]
