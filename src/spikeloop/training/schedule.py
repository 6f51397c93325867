"""The settings that are a program's inputs, so that runs which differ only in these share their programs."""

import math
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.streams import Stream
from spikeloop.core.recipe import Recipe
from spikeloop.training.loss import LossWeights

_NOT_COMPILED_IN = {
    *("measure", "init", "updates", "validations", "window", "learning_rate", "warmup", "ramp"),
    *("beta1", "beta2", "clip", "weights", "cost_scale", "rate_weight", "rate_band", "sparsity"),
    *("cost_power", "smoothness", "exploration", "guide", "final_rate", "hold", "patience", "action_noise"),
}
EXPLORING = 0.6
"""The share of a run that explores. In the second half of it the exploration fades."""
FINAL_NOISE = 0.1
"""The share of the noise on the actions that is left when the learning rate has fallen."""


class Draws(NamedTuple):
    """The whole numbers of one update."""

    start_key: Array
    step_key: Array
    update: Array
    windows: Array
    """In an episode."""

    @classmethod
    def from_vector(cls, vector: Array) -> Self:
        return cls(vector[:2], vector[2:4], vector[4], vector[5])


class Hyperparameters(NamedTuple):
    """The real numbers of one update."""

    ramped: ArrayLike
    exploration: ArrayLike
    action_noise: ArrayLike
    learning_rate: ArrayLike
    rate_share: ArrayLike
    """Of the peak learning rate, leaving out the warm-up."""
    clip: ArrayLike
    beta1: ArrayLike
    beta2: ArrayLike
    loss_weights: LossWeights

    @classmethod
    def at(cls, recipe: Recipe, update: int) -> Self:
        # An Optax schedule would compile the run's length in, or cost a call of JAX at every update.
        warmup = int(recipe.warmup * recipe.updates)
        held = max(warmup, int(recipe.hold * recipe.updates))
        left = (1 + math.cos(math.pi * max(0, update - held) / (recipe.updates - held))) / 2
        share, noise = left + recipe.final_rate * (1 - left), FINAL_NOISE ** (1 - left)
        rate = recipe.learning_rate * ((update + 1) / (warmup + 1) if update < warmup else share)
        ramped = min(1.0, update / (recipe.ramp * recipe.updates))
        exploration = recipe.exploration * np.clip(2 - 2 * update / (EXPLORING * recipe.updates), 0, 1)
        weights = LossWeights.of(recipe, ramped)
        if recipe.gradient == "learned":
            # Paid from the start, smoothness would keep a runner from ever finding its gait.
            weights = weights._replace(smoothness=(1 - left) * recipe.smoothness)
        optimiser = rate, share, recipe.clip, recipe.beta1, recipe.beta2
        return cls(ramped, exploration, noise * recipe.action_noise, *optimiser, weights)

    @classmethod
    def from_vector(cls, recipe: Recipe, vector: Array) -> Self:
        return jax.tree.unflatten(jax.tree.structure(cls.at(recipe, 0)), list(vector))


class Schedule(NamedTuple):
    recipe: Recipe
    seed: int

    def at(self, update: int) -> tuple[np.ndarray, np.ndarray]:
        """The draws and the hyperparameters as two vectors, since each array that is passed takes time."""
        keys = np.random.SeedSequence([Stream.TRAINING, self.seed, update]).generate_state(4)
        draws = [*keys, update, math.ceil(self.recipe.episode / self.recipe.window)]
        return np.array(draws, np.uint32), np.array(
            jax.tree.leaves(Hyperparameters.at(self.recipe, update)), np.float32
        )


def compiled_part(recipe: Recipe) -> str:
    """Equal for recipes that can share a `TrainStep`."""
    used = sorted((name, bool(weight)) for name, weight in recipe.weights.items())
    parts = used, recipe.concave, bool(recipe.exploration), bool(recipe.guide) and recipe.weights
    return f"{recipe.model_dump_json(exclude=_NOT_COMPILED_IN)} {parts}"
