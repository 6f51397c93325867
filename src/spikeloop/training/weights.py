"""The trained numbers: one matrix for each layer, whose last row is the bias."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.controller.network import Layer, Network, RectifierLayer, SpikingLayer
from spikeloop.recipe import Recipe
from spikeloop.signals import Reading, value_count
from spikeloop.world import World

LIVELY_GAIN = 2.0
"""Large enough that every layer fires from the first step, and so passes a gradient on."""


def first_weights(world: World, recipe: Recipe, key: Array) -> list[Array]:
    sizes = [value_count(world.readings), *recipe.hidden, len(world.actions)]
    shapes = list(pairwise(sizes))
    keys = jax.random.split(key, len(shapes))
    if recipe.init == "flax":
        initialisers = [jax.nn.initializers.lecun_normal()] * len(shapes)
    else:
        # Nothing resets a rectifier, so its membrane grows to its input over the leak.
        gain = LIVELY_GAIN if recipe.neuron == "lif" else math.sqrt(2) * -math.expm1(-1 / recipe.tau)
        lively = jax.nn.initializers.variance_scaling(gain**2, "fan_in", "normal")
        initialisers = [*[lively] * len(recipe.hidden), jax.nn.initializers.zeros]
    return [
        jnp.pad(initialise(layer_key, shape), ((0, 1), (0, 0)))
        for initialise, layer_key, shape in zip(initialisers, keys, shapes, strict=True)
    ]


def as_network(world: World, recipe: Recipe, weights: list[Any]) -> Network:
    matrices, biases = [each[:-1] for each in weights], [each[-1] for each in weights]
    if recipe.centres:
        # Folded into the bias, so that whatever runs a controller needs to know no centres.
        biases[0] = biases[0] - scaled_centres(world, recipe) @ matrices[0]
    taus = recipe.neuron_taus or [*[recipe.tau] * len(recipe.hidden), recipe.readout_tau]
    return Network(
        scaled_readings(world, recipe),
        tuple(
            SpikingLayer(matrix, bias, np.full(size, tau), np.ones(size), "zero")
            if recipe.neuron == "lif"
            else RectifierLayer(matrix, bias, np.full(size, tau))
            for matrix, bias, tau, size in zip(matrices, biases, taus, recipe.hidden, strict=False)
        ),
        Layer(matrices[-1], biases[-1], np.full(len(world.actions), taus[-1])),
        world.actions,
    )


def scaled_readings(world: World, recipe: Recipe) -> tuple[Reading, ...]:
    return tuple(replace(each, typical=recipe.scales.get(each.name, each.typical)) for each in world.readings)


def scaled_centres(world: World, recipe: Recipe) -> np.ndarray:
    """For each value of the readings, in typical sizes."""
    readings = scaled_readings(world, recipe)
    centres = [recipe.centres.get(each.name, 0) / each.typical for each in readings]
    return np.repeat(np.array(centres, np.float32), [each.count for each in readings])
