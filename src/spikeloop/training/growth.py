"""How the gradient grows with the window."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from spikeloop._util.compiling import in_threads
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.schedule import Schedule
from spikeloop.training.step import TrainStep
from spikeloop.training.weights import first_weights
from spikeloop.training.window import WINDOWS

WARM_UP, SAMPLES = 30, 8


class Growth(NamedTuple):
    window: int
    norm: float
    """The median over some batches, before clipping."""
    agreement: float
    """The mean cosine between the gradients of two batches. Near 0, a gradient is mostly noise."""


def gradient_growth(world: World, recipe: Recipe, live_outputs: Mapping[int, np.ndarray]) -> list[Growth]:
    """Of a network that has had a few updates: an untrained one has a zero readout, and closes no loop."""
    recipe = recipe.changed(optimiser="adam", window=WINDOWS[0], updates=WARM_UP)
    updater, schedule = TrainStep(world, recipe), Schedule(recipe, 0)
    updater.compile(*WINDOWS)
    first = learner = updater.first_learner(first_weights(world, recipe, 0, live_outputs))
    for index in range(WARM_UP):
        learner, _ = updater.update(schedule, learner, index)

    def measure(window: int) -> Growth:
        # Every world starts afresh, and the seed decides where.
        afresh, longer = first._replace(weights=learner.weights), recipe.changed(window=window)
        gradients = [updater.gradient(Schedule(longer, seed), afresh, 0)[0] for seed in range(SAMPLES)]
        rows = np.array([np.concatenate(each, axis=None) for each in jax.device_get(gradients)], float)
        with np.errstate(all="ignore"):
            norms = np.nan_to_num(np.linalg.norm(rows, axis=1), nan=np.inf, posinf=np.inf)
            directions = rows / norms[:, None]
            cosines = (directions @ directions.T)[np.triu_indices(SAMPLES, 1)]
        return Growth(window, float(np.median(norms)), float(cosines.mean()))

    return in_threads(measure, WINDOWS)
