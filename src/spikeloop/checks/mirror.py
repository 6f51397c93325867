"""Tests a world's mirror against its physics.

Where it can, it searches for mirrored states. A state too large for that, such as a camera's, gets a rougher
test of the survey's episodes as a whole.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.checks.finding import Finding
from spikeloop.checks.mirror_search import MirrorVerdict, as_seen, search_for_images
from spikeloop.checks.survey import EPISODES, Survey
from spikeloop.core.recipe import Recipe
from spikeloop.core.symmetry import Reflection, reflections_of
from spikeloop.core.world import World

STEPS = 30
"""Later, an episode says more about where it has drifted than about its actions."""
SHUFFLES = 20_000
CERTAIN, LIKELY = 1e-4, 0.01
"""How seldom chance alone may give a result."""
ALIKE, OPPOSITE = 0.9, -0.3
"""Cosines between a response and its mirror image."""


def untrue_mirror(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """`recipe` has the scales and centres of training, since the network mirrors what it sees."""
    if recipe.symmetry == "none" or not (reflections := reflections_of(world)):
        return
    with np.errstate(all="ignore"):
        verdict = search_for_images(world, recipe, survey, *reflections)
        if not verdict.conclusive:
            verdict = _compare_episodes(world, recipe, survey, *reflections)
    owner = f"{type(world).__name__}.mirror"
    if verdict.culprit:
        yield Finding(
            f"{owner} does not agree with the physics: from mirrored readings and under mirrored actions, "
            f"{verdict.culprit} is not the mirror image. Look for a forgotten sign, or for what pulls one "
            "way, such as gravity, a goal off the middle or a fitted value. Correct the mirror, or train "
            "with --symmetry none."
        )
    elif not verdict.conclusive:
        yield Finding(
            f"{owner} could not be confirmed: the episodes lean to one side, and no mirrored states were "
            "found. Unless the starts explain that, train with --symmetry none.",
            fatal=False,
        )


def _compare_episodes(
    world: World, recipe: Recipe, survey: Survey, of_readings: Reflection, of_actions: Reflection
) -> MirrorVerdict:
    """Each start is held under opposite actions. The difference is their doing, and the sum is the drift."""
    pushes = np.random.default_rng(Stream.SURVEY).choice([-1.0, 1.0], (EPISODES, 1, len(world.actions)))
    runs = [survey.run_from(survey.starts, side * pushes - survey.outputs) for side in (1, -1)]
    running = (runs[0].running & runs[1].running)[:, :STEPS, None]
    one, other = (
        np.nan_to_num(as_seen(world, recipe, each.readings)[:, :STEPS]).clip(-10, 10) * running
        for each in runs
    )
    start, drift = (each - of_readings.of(each) for each in (one[:, 0], (one + other).sum(axis=1)))
    even_start, even_drift = _chance_of(start), _chance_of(drift)
    # One-sided starts may make a response differ from its image, but do not reverse it.
    least_cosine = ALIKE if min(even_start, even_drift) > LIKELY else OPPOSITE
    effect = (one - other).sum(axis=1, keepdims=True)
    responses, images = pushes.mT @ effect, of_actions.of(pushes).mT @ of_readings.of(effect)
    owners = np.repeat([each.name for each in world.readings], [each.count for each in world.readings])
    for action, reading in product(range(len(world.actions)), world.readings):
        response, image = (each[:, action, owners == reading.name] for each in (responses, images))
        if _cosine(response, image) < least_cosine and _chance_of(response - image) < CERTAIN:
            return MirrorVerdict(True, f"the reading {reading.name!r}")
    # An event camera sees nothing at the start, so its starts may be one-sided for all that it shows.
    if start.any() and even_start > LIKELY and even_drift < CERTAIN:
        return MirrorVerdict(True, f"the reading {str(owners[np.abs(drift.mean(axis=0)).argmax()])!r}")
    return MirrorVerdict(even_drift > CERTAIN)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Between the means of two equally large sets of rows, from products in which no noise meets itself."""
    first, second = _directions(first), _directions(second)
    return float(_cross_products(first, second).sum() / _cross_products(first, first).sum())


def _chance_of(differences: np.ndarray) -> float:
    """How often rows with random signs agree with each other as well as these do."""
    directions = _directions(differences)
    products = _cross_products(directions, directions)
    signs = np.random.default_rng(Stream.SURVEY).choice([-1.0, 1.0], (SHUFFLES, len(products)))
    return float(np.mean((signs @ products * signs).sum(axis=1) >= products.sum()))


def _directions(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)


def _cross_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first @ second.T * (1 - np.eye(len(first)))
