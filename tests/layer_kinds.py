"""Untrained controllers with every kind of layer, and a world that all of them fit."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from toys import Slider

from spikeloop import Controller, Reading, Recipe
from spikeloop.controller import Origin, Recording
from spikeloop.controller.neurons.late_lif import LateLIF
from spikeloop.controller.neurons.li import LI
from spikeloop.nn import Neuron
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


class Burster(Neuron):
    """A user's own model, which fires on two steps in a row."""

    decay: float = 0.7

    def rest(self, zeros):
        return {"membrane": zeros, "again": zeros}

    def step(self, state, current):
        charged = self.decay * state["membrane"] + current
        fired = jnp.where(charged >= 1, 1.0, 0.0)
        return {"membrane": charged * (1 - fired), "again": fired}, jnp.maximum(fired, state["again"])


def with_neurons(controller, *models):
    """With other neurons in its first hidden layers. Each model is made from its layer."""
    hidden = controller.network.hidden
    changed = [replace(layer, neurons=model(layer)) for layer, model in zip(hidden, models, strict=False)]
    return replace(
        controller, network=replace(controller.network, hidden=(*changed, *hidden[len(changed) :]))
    )


def mixed(world):
    """Leaky integrators, neurons that reset late in each way and with a synapse, and LIF neurons."""
    return with_neurons(
        untrained(world, hidden=(8, 8, 8, 7, 5, 6), recurrent=True),
        lambda layer: LI(layer.tau / 4, initial=layer.bias),
        lambda layer: LateLIF(layer.tau, layer.threshold, True, initial=9 * layer.bias),
        lambda layer: LateLIF(layer.tau, layer.threshold, False),
        lambda layer: LateLIF(layer.tau, layer.threshold, False, "zero", layer.tau / 2),
        # This reset differs from a plain one only after an input of more than the threshold.
        lambda layer: LateLIF(layer.tau, layer.threshold / 3, False, "subtract-at-once"),
    )


def with_own_neurons(controller):
    return with_neurons(controller, lambda layer: Burster().neurons((layer.size,)))


def of_kind(world, kind):
    """`kind` is one of `KINDS`, or "mixed", or "own"."""
    if kind in KINDS:
        return untrained(world, **KINDS[kind])
    return mixed(world) if kind == "mixed" else with_own_neurons(untrained(world))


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
