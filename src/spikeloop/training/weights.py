"""The trained numbers: one matrix for each layer, whose last row is the bias."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.controller.network import Layer, Network, RectifierLayer, SpikingLayer
from spikeloop.controller.signals import scaled_centres, scaled_readings, value_count
from spikeloop.core.recipe import Recipe
from spikeloop.core.symmetry import symmetric
from spikeloop.core.world import World

LIVELY_GAIN = 2.0
"""Large enough that every layer fires from the first step, and so passes a gradient on."""
WAKING_GAIN = 4.0
"""Only about one neuron in five fires, and the readout must still swing past the edge of a dead band."""
FLAX_GAIN = 1 / 0.87962566
"""Flax cuts its normal draws at ±2, and widens them to a variance of 1 again."""


def weight_shapes(world: World, recipe: Recipe) -> list[tuple[int, int]]:
    sizes = [value_count(world.readings), *recipe.hidden, len(world.actions)]
    return [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]


def first_weights(
    world: World, recipe: Recipe, seed: int, live_outputs: Mapping[int, np.ndarray] | None = None
) -> list[np.ndarray]:
    """In NumPy, which need not compile. An action that has `live_outputs` starts among those, not at rest."""
    random = np.random.default_rng([Stream.WEIGHTS, seed])
    # Nothing resets a rectifier, so its membrane grows to its input over the leak.
    lively = LIVELY_GAIN if recipe.neuron == "lif" else math.sqrt(2) * -math.expm1(-1 / recipe.tau)
    gains = [*[lively] * len(recipe.hidden), 0.0]
    weights = []
    for gain, (rows, columns) in zip(gains, weight_shapes(world, recipe), strict=True):
        draws = random.normal(size=(rows - 1, columns))
        while recipe.init == "flax" and (far := np.abs(draws) > 2).any():
            draws[far] = random.normal(size=far.sum())
        scale = (FLAX_GAIN if recipe.init == "flax" else gain) / math.sqrt(rows - 1)
        weights.append(np.pad(scale * draws, ((0, 1), (0, 0))).astype(np.float32))
    for action, live in (live_outputs or {}).items():
        edge, side = np.quantile(np.abs(live), 0.25), np.sign(live).mean()
        leak = -math.expm1(-1 / recipe.readout_tau)
        spread = WAKING_GAIN * edge * leak / math.sqrt(recipe.hidden[-1])
        weights[-1][:, action] = [*spread * random.normal(size=recipe.hidden[-1]), round(side) * edge * leak]
    # The mean of two draws has half their variance.
    widening = 1.0 if recipe.symmetry == "none" else math.sqrt(2)
    return [widening * each for each in symmetric(world, recipe, weights)]


def as_network(world: World, recipe: Recipe, weights: list[Any]) -> Network:
    matrices, biases = [each[:-1] for each in weights], [each[-1] for each in weights]
    if recipe.centres:
        # Folded into the bias, so that whatever runs a controller needs to know no centres.
        biases[0] = biases[0] - scaled_centres(world.readings, recipe) @ matrices[0]
    taus = recipe.neuron_taus or [*[recipe.tau] * len(recipe.hidden), recipe.readout_tau]
    return Network(
        scaled_readings(world.readings, recipe),
        tuple(
            SpikingLayer(matrix, bias, np.full(size, tau), np.ones(size), "zero")
            if recipe.neuron == "lif"
            else RectifierLayer(matrix, bias, np.full(size, tau))
            for matrix, bias, tau, size in zip(matrices, biases, taus, recipe.hidden, strict=False)
        ),
        Layer(matrices[-1], biases[-1], np.full(len(world.actions), taus[-1])),
        world.actions,
    )
