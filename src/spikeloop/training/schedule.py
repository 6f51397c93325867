"""The settings that are a program's inputs, so that runs which differ only in these share their programs."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from spikeloop._util.streams import Stream
from spikeloop.core.recipe import Recipe
from spikeloop.training.loss import LossWeights

_INPUTS = {
    *("measure", "init", "updates", "validations", "learning_rate", "warmup", "ramp"),
    *("beta1", "beta2", "clip", "weights", "cost_scale", "rate_weight", "rate_band", "sparsity"),
}


class Draws(NamedTuple):
    """The whole numbers of one update."""

    start_key: Any
    step_key: Any
    index: Any
    windows: Any
    """In an episode."""


class Hyperparameters(NamedTuple):
    """The real numbers of one update."""

    ramped: Any
    learning_rate: Any
    clip: Any
    beta1: Any
    beta2: Any
    loss_weights: LossWeights


class Schedule(NamedTuple):
    recipe: Recipe
    seed: int

    def at(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """For the update of that number, from 0. As two vectors, since each array passed takes time."""
        recipe = self.recipe
        keys = np.random.SeedSequence([Stream.TRAINING, self.seed, index]).generate_state(4)
        draws = [*keys, index, math.ceil(recipe.episode / recipe.window)]
        return np.array(draws, np.uint32), np.array(
            jax.tree.leaves(_hyperparameters(recipe, index)), np.float32
        )


def as_draws(vector: Array) -> Draws:
    return Draws(vector[:2], vector[2:4], vector[4], vector[5])


def as_hyperparameters(recipe: Recipe, vector: Array) -> Hyperparameters:
    return jax.tree.unflatten(jax.tree.structure(_hyperparameters(recipe, 0)), list(vector))


def compiled_part(recipe: Recipe) -> str:
    """Equal for recipes that can share an `TrainStep`."""
    used = sorted((name, bool(weight)) for name, weight in recipe.weights.items())
    return f"{recipe.model_dump_json(exclude=_INPUTS)} {used}"


def _hyperparameters(recipe: Recipe, index: int) -> Hyperparameters:
    warmup = int(recipe.warmup * recipe.updates)
    share = (1 + math.cos(math.pi * (index - warmup) / (recipe.updates - warmup))) / 2
    rate = recipe.learning_rate * ((index + 1) / (warmup + 1) if index < warmup else share)
    ramped = min(1.0, index / (recipe.ramp * recipe.updates))
    return Hyperparameters(ramped, rate, recipe.clip, recipe.beta1, recipe.beta2, LossWeights.of(recipe))
