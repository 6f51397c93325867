"""Untrained controllers with every kind of layer, and a world that all of them fit."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from toys import Slider

from spikeloop import Controller, Reading, Recipe
from spikeloop.controller import Origin, Recording
from spikeloop.training.parameters import as_network, initial_parameters

KINDS = {
    "adaptive": {"neuron": "alif", "reset": "subtract", "recurrent": True},
    "rectifiers": {"neuron": "relu", "recurrent": True},
    "population": {"encoding": "population", "feedback": True},
    "delta": {"encoding": "delta", "neuron": "cuba"},
    "convolution": {"conv": (3, 2), "kernel": 3, "stride": 2, "feedback": True, "recurrent": True},
}


@dataclass(frozen=True)
class Lookout(Slider):
    """Also sees its position as stripes, between two readings that have no shape."""

    readings = (Reading("position", "m"), Reading("eye", shape=(4, 5, 2)), Reading("level", typical=0.5))

    def observe(self, state):
        stripes = jnp.round(jnp.sin(jnp.arange(40.0) + 9 * state)).reshape(4, 5, 2)
        return {"position": state, "eye": stripes, "level": 1 + state**2}


def untrained(world, pruned=0.0, **recipe):
    """Every weight and every neuron is disturbed, and the share `pruned` of the weights is 0."""
    recipe, random = Recipe(**{"hidden": (12, 6)} | recipe), np.random.default_rng(0)
    network = as_network(world, recipe, initial_parameters(world, recipe, 0))

    def matrix(weight):
        noise = random.normal(0, 0.5 / np.sqrt(len(weight)), weight.shape)
        return (weight + noise) * (random.random(weight.shape) >= pruned)

    def disturbed(layer):
        if layer.neurons.encodes:
            return layer
        parameters = layer.neurons.parameters().items()
        return replace(
            layer,
            weight=matrix(layer.weight),
            bias=random.normal(0.15, 0.1, layer.size),
            recurrent=None if layer.recurrent is None else matrix(layer.recurrent),
            neurons=layer.neurons.with_parameters(
                {name: each * random.uniform(0.8, 1.2, layer.size) for name, each in parameters}
            ),
        )

    network = replace(
        network, hidden=tuple(map(disturbed, network.hidden)), readout=disturbed(network.readout)
    )
    recording = Recording.of(network, np.zeros((1, len(network.typical_sizes))))
    return Controller(network, world.dt, recording, Origin(world.name))
