"""The trained numbers: one matrix for each layer, whose last row is the bias."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop.controller.network import Layer, Network, SpikingLayer
from spikeloop.recipe import Recipe
from spikeloop.signals import value_count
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
        lively = jax.nn.initializers.variance_scaling(LIVELY_GAIN**2, "fan_in", "normal")
        initialisers = [*[lively] * len(recipe.hidden), jax.nn.initializers.zeros]
    return [
        jnp.pad(initialise(layer_key, shape), ((0, 1), (0, 0)))
        for initialise, layer_key, shape in zip(initialisers, keys, shapes, strict=True)
    ]


def as_network(world: World, recipe: Recipe, weights: list[Any]) -> Network:
    *hidden, readout = weights
    return Network(
        world.readings,
        tuple(
            SpikingLayer(each[:-1], each[-1], np.full(size, recipe.tau), np.ones(size), "zero")
            for each, size in zip(hidden, recipe.hidden, strict=True)
        ),
        Layer(readout[:-1], readout[-1], np.full(len(world.actions), recipe.readout_tau)),
        world.actions,
    )
