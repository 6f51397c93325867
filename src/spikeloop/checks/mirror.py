"""Tests a world's mirror against its physics.

A mirror says nothing of the state. So for a short episode from each of some states, the test searches for a
state from which the mirrored actions give the mirrored readings, at the same cost. Where that search does not
work, as for a camera, it tests whether the survey's episodes look alike in the mirror.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit_once
from spikeloop._util.state_values import StateValues
from spikeloop._util.streams import Stream, is_key, stream_key
from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import EPISODES, PUSH, Survey
from spikeloop.controller.signals import action_map, scaled_centres, scaled_readings, value_names
from spikeloop.core.recipe import Recipe
from spikeloop.core.rollout import squash
from spikeloop.core.symmetry import Reflection, reflections_of
from spikeloop.core.world import World, total_cost

CASES, GUESSES, STEPS, LATEST_START = 32, 6, 8, 60
DRAWS = 64
"""A world with randomness is compared by its mean over so many."""
MOST_VALUES, MOST_ITERATIONS = 40, 20
TOLERANCE = 0.01
"""As a share of how much a reading changes over the steps, or of the cost."""
MOST, CLEARLY_FEWER = 0.75, 0.3
SIGNIFICANT = 5
"""In standard errors."""


def untrue_mirror(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """`recipe` has the scales and centres of training, since the network mirrors what it sees."""
    if recipe.symmetry == "none" or not (reflections := reflections_of(world)):
        return
    owner, seen = f"{type(world).__name__}.mirror", _as_seen(world, recipe, survey)
    with np.errstate(all="ignore"):
        searched, culprit = _search(world, recipe, survey, seen, *reflections)
        culprit = culprit if searched else _lopsided(world, survey, seen, *reflections)
    if culprit:
        yield Finding(
            f"{owner} does not agree with the physics: from mirrored readings and under mirrored actions, "
            f"{culprit} is not the mirror image. Look for a forgotten sign, or for what pulls one way, such "
            "as gravity or a goal off the middle. Correct the mirror, or train with --symmetry none."
        )
    elif not searched:
        yield Finding(f"{owner} could be tested only roughly, as no mirrored states were found.", fatal=False)


def _as_seen(world: World, recipe: Recipe, survey: Survey) -> np.ndarray:
    """The survey's readings as the network sees them, `[episode, step, value]`."""
    readings = scaled_readings(world.readings, recipe)
    parts = [survey.readings[each.name].reshape(*survey.running.shape, -1) / each.scale for each in readings]
    return np.concatenate(parts, axis=-1) - scaled_centres(world.readings, recipe)


def _search(
    world: World,
    recipe: Recipe,
    survey: Survey,
    seen: np.ndarray,
    of_readings: Reflection,
    of_actions: Reflection,
) -> tuple[bool, str | None]:
    """Whether the search could tell, and what it could not match."""
    values = StateValues(survey.states, batch_axes=2).matrix
    usable = survey.running & np.isfinite(values).all(axis=-1) & np.isfinite(seen).all(axis=-1)
    usable[:, LATEST_START:] = False
    if values.shape[-1] > MOST_VALUES or usable.sum() < CASES * GUESSES:
        return False, None
    random = np.random.default_rng(Stream.SURVEY)
    pool, values, seen = jax.tree.map(lambda leaf: leaf[usable], survey.states), values[usable], seen[usable]
    cases, episodes = random.choice(len(values), CASES, replace=False), np.nonzero(usable)[0]
    outputs = PUSH * random.normal(size=(CASES, STEPS, len(world.actions)))
    matcher = _Matcher(world, recipe, pool, values.std(axis=0) * (np.ptp(values, axis=0) > 0))
    target, slack = matcher.episodes(cases, outputs)

    def nearest(readings: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(readings[:, None] - seen, axis=-1)
        distances[episodes[cases, None] == episodes] = np.inf
        return distances.argsort(axis=1)[:, :GUESSES]

    # The guesses are states that read alike, the state with every sign changed, and a linear fit's.
    image = of_readings.of(seen[cases])
    guesses = nearest(image)
    guesses[:, :2] = cases[:, None]
    first = values[guesses]
    first[:, 0] *= np.where(matcher.spread > 0, -1, 1)
    first[:, 1] += (image - seen[cases]) @ np.linalg.lstsq(
        seen - seen.mean(axis=0), values - values.mean(axis=0), 1e-4
    )[0]
    with_cost = Reflection(np.append(of_readings.source, seen.shape[1]), np.append(of_readings.sign, 1))
    misses = matcher.misses(
        guesses, first, of_actions.of(outputs), with_cost.of(target), slack[..., with_cost.source]
    )
    if (matched := misses.max(axis=1) <= 1).mean() >= 1 - CLEARLY_FEWER:
        return True, None
    # The search proves something only if it can find the episodes that are not mirrored.
    guesses = nearest(seen[cases])
    control = (matcher.misses(guesses, values[guesses], outputs, target, slack).max(axis=1) <= 1).mean()
    if control < max(MOST, matched.mean() + CLEARLY_FEWER):
        return bool(matched.mean() >= 0.5), None
    names = [*(f"the reading {name!r}" for name in value_names(world.readings)), "the cost"]
    return True, names[np.median(misses[~matched], axis=0).argmax()]


class _Matcher:
    """An episode is `[step, value]`: the first readings and their changes since, with the cost last."""

    def __init__(self, world: World, recipe: Recipe, pool: Any, spread: np.ndarray) -> None:
        """`spread` is of each real value of the states in `pool`. One that never varies is not moved."""
        self._pool, self.spread = pool, spread
        self._run = jit_once(jax.vmap(partial(_episode, world, recipe)))

    def episodes(self, rows: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From these states of the pool, with how far from each number a match may be."""
        states = jax.tree.map(lambda leaf: leaf[rows.repeat(GUESSES)], self._pool)
        means, errors, rounding = (
            np.asarray(each)[::GUESSES] for each in self._run(states, outputs.repeat(GUESSES, axis=0))
        )
        sizes = np.broadcast_to(np.nanmedian(np.abs(means[:, -1]), axis=0), means.shape).copy()
        sizes[:, 0], sizes[..., -1] = 1, np.abs(means[..., -1]) + np.nanmedian(np.abs(means[..., -1]))
        return means, TOLERANCE * sizes + SIGNIFICANT * errors + rounding + 1e-30

    def misses(
        self, rows: np.ndarray, first: np.ndarray, outputs: np.ndarray, target: np.ndarray, slack: np.ndarray
    ) -> np.ndarray:
        """For each case and value, in slacks, at the best state that Levenberg-Marquardt finds."""
        states = StateValues(jax.tree.map(lambda leaf: leaf[rows.ravel()], self._pool))
        outputs, target, slack = (each.repeat(GUESSES, axis=0) for each in (outputs, target, slack))

        def residuals(values: np.ndarray) -> np.ndarray:
            found = np.asarray(self._run(states.with_values(values), outputs)[0], float)
            gaps = np.where(np.isfinite(target), (found - target) / slack, 0)
            return np.nan_to_num(gaps, nan=1e9).clip(-1e9, 1e9).reshape(len(values), -1)

        nudges = 0.003 * np.diag(self.spread)[self.spread > 0]
        values, damping = first.reshape(rows.size, -1).astype(float), np.full(rows.size, 1e-3)
        gaps = residuals(values)
        for _ in range(MOST_ITERATIONS * bool(len(nudges))):
            if (np.abs(gaps).max(axis=1).reshape(rows.shape).min(axis=1) <= 1).mean() > 0.9:
                break
            slopes = np.stack([residuals(values + nudge) - gaps for nudge in nudges], axis=1)
            curvature = slopes @ slopes.mT
            curvature += np.eye(len(nudges)) * (damping[:, None, None] * curvature + 1e-9)
            tried = values - np.linalg.solve(curvature, slopes @ gaps[..., None])[..., 0] @ nudges
            better = np.linalg.norm(new_gaps := residuals(tried), axis=1) < np.linalg.norm(gaps, axis=1)
            values[better], gaps[better] = tried[better], new_gaps[better]
            damping = (damping * np.where(better, 0.1, 10)).clip(1e-8, 1e8)
        by_value = np.abs(gaps).reshape(*rows.shape, *target.shape[1:]).max(axis=2)
        return by_value[np.arange(len(rows)), by_value.max(axis=2).argmin(axis=1)]


def _episode(world: World, recipe: Recipe, start: Any, outputs: Array) -> tuple[Array, Array, Array]:
    """Its mean over the draws, the standard error of a mismatch between two means, and its rounding."""
    readings = scaled_readings(world.readings, recipe)
    scales = np.repeat([each.scale for each in readings], [each.count for each in readings])

    def holds_key(leaf: Array) -> bool:
        return is_key(leaf) or (leaf.dtype == jnp.uint32 and leaf.shape[-1:] == (2,))

    def redrawn(leaf: Array, draw: Array) -> Array:
        if is_key(leaf):
            return jax.random.wrap_key_data(jax.random.key_data(leaf) + draw, impl=jax.random.key_impl(leaf))
        return leaf + draw if holds_key(leaf) else leaf

    def step(state: Any, given: tuple[Array, Array]) -> tuple[Any, Array]:
        after = world.step(state, given[0], world.disturb(given[1]))
        cost = total_cost(world.cost(after, given[0]), recipe.weights)
        return after, jnp.append(world.flatten(world.observe(state)) / scales, cost)

    def one(draw: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, draw), STEPS)
        state = jax.tree.map(lambda leaf: redrawn(leaf, draw), start)
        return jax.lax.scan(step, state, (squash(action_map(world.actions), outputs), keys))[1]

    key = stream_key(Stream.SURVEY, 1)
    random = world.disturb(key) is not None or any(map(holds_key, jax.tree.leaves(start)))
    rows = jax.vmap(one)(jnp.arange(DRAWS if random else 1, dtype=jnp.uint32))
    rounding = 1e-6 * jnp.abs(rows).mean(axis=0)
    rows = (
        rows.at[:, 1:, :-1].add(-rows[:, :1, :-1]).at[:, 0, :-1].add(-scaled_centres(world.readings, recipe))
    )
    return rows.mean(axis=0), 2 * rows.std(axis=0) / np.sqrt(len(rows)), rounding


def _lopsided(
    world: World, survey: Survey, seen: np.ndarray, of_readings: Reflection, of_actions: Reflection
) -> str | None:
    """If the starts look alike in the mirror, so must the readings and how they go with the actions."""
    seen = np.nan_to_num(seen, posinf=0, neginf=0).clip(-10, 10) * survey.running[..., None]

    def moments(readings: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """`[episode, value, moment]`"""
        return readings.mT @ np.dstack([outputs, np.ones(survey.running.shape)])

    def significant(differences: np.ndarray) -> bool:
        """One half of the episodes gives the direction in which the other is tested."""
        rows = differences.reshape(EPISODES, -1)
        along = rows[1::2] @ rows[::2].mean(axis=0)
        return bool(along.mean() > SIGNIFICANT * along.std() / np.sqrt(len(along)))

    if significant(seen[:, 0] - of_readings.of(seen[:, 0])):
        return None
    differences = moments(seen, survey.outputs) - moments(of_readings.of(seen), of_actions.of(survey.outputs))
    differences /= np.linalg.norm(differences, axis=(1, 2), keepdims=True) + 1e-30
    worst = np.abs(differences.mean(axis=0)).max(axis=1).argmax()
    return f"the reading {value_names(world.readings)[worst]!r}" if significant(differences) else None
