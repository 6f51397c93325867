"""The trained numbers, the network that they make, and their mirror image."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.controller.network import Layer, Network
from spikeloop.controller.neurons import neuron_model
from spikeloop.controller.neurons.base import Neurons, Values
from spikeloop.controller.signals import scaled_centres, scaled_readings, value_count
from spikeloop.core.recipe import Recipe
from spikeloop.core.symmetry import Reflection, reflections_of
from spikeloop.core.world import World

Parameters = list[dict[str, Values]]
"""For each layer: its weights under `AFFINE`, and whatever its neuron model learns."""
AFFINE = "affine"
"""One matrix with the bias as its last row, so that SOAP rotates the two together."""

FLAX_GAIN = 1 / 0.87962566
"""Flax cuts its normal draws at ±2, and widens them to a variance of 1 again."""
WAKING_GAIN = 4.0
"""Only about one neuron in five fires, and the readout must still swing past the edge of a dead band."""


def initial_parameters(
    world: World, recipe: Recipe, seed: int, live_outputs: Mapping[int, np.ndarray] | None = None
) -> Parameters:
    """In NumPy, which need not compile. An action that has `live_outputs` starts among those, not at rest."""
    random = np.random.default_rng([Stream.WEIGHTS, seed])
    sizes = [value_count(world.readings), *recipe.hidden, len(world.actions)]
    gains = [*[neuron_model(recipe.neuron).weight_gain(recipe.tau)] * len(recipe.hidden), 0.0]
    matrices = []
    for gain, (inputs, outputs) in zip(gains, pairwise(sizes), strict=True):
        draws = random.normal(size=(inputs, outputs))
        while recipe.init == "flax" and (far := np.abs(draws) > 2).any():
            draws[far] = random.normal(size=far.sum())
        scale = (FLAX_GAIN if recipe.init == "flax" else gain) / math.sqrt(inputs)
        matrices.append(np.pad(scale * draws, ((0, 1), (0, 0))).astype(np.float32))
    for action, live in (live_outputs or {}).items():
        edge, side = np.quantile(np.abs(live), 0.25), np.sign(live).mean()
        leak = -math.expm1(-1 / recipe.readout_tau)
        spread = WAKING_GAIN * edge * leak / math.sqrt(recipe.hidden[-1])
        matrices[-1][:, action] = [*spread * random.normal(size=recipe.hidden[-1]), round(side) * edge * leak]
    parameters = [
        {AFFINE: matrix} | {name: getattr(neurons, name).astype(np.float32) for name in neurons.learned}
        for matrix, neurons in zip(matrices, _untrained_neurons(world, recipe), strict=True)
    ]
    # The mean of two draws has half their variance.
    widening = 1.0 if recipe.symmetry == "none" else math.sqrt(2)
    return [each | {AFFINE: widening * each[AFFINE]} for each in symmetric(world, recipe, parameters)]


def parameters_of(start: Network, world: World, recipe: Recipe) -> Parameters:
    """The same network in the recipe's scales and centres, and with thresholds of 1."""
    matrices, biases = start.weights_for_si, [layer.bias.astype(float) for layer in start.layers]
    matrices[0] *= replace(start, readings=scaled_readings(world.readings, recipe)).typical_sizes[:, None]
    biases[0] += scaled_centres(world.readings, recipe) @ matrices[0]
    units = [*(layer.threshold for layer in start.hidden), 1.0]
    return [
        {AFFINE: (np.vstack([matrix, bias]) / unit).astype(np.float32)}
        for matrix, bias, unit in zip(matrices, biases, units, strict=True)
    ]


def as_network(world: World, recipe: Recipe, parameters: Parameters) -> Network:
    layers = [
        Layer(
            each[AFFINE][:-1],
            each[AFFINE][-1],
            replace(neurons, **{name: each[name] for name in neurons.learned}),
        )
        for each, neurons in zip(parameters, _untrained_neurons(world, recipe), strict=True)
    ]
    if recipe.centres:
        # The bias takes the centres in, so that whatever runs a controller needs to know none.
        first = layers[0]
        layers[0] = replace(first, bias=first.bias - scaled_centres(world.readings, recipe) @ first.weight)
    return Network(scaled_readings(world.readings, recipe), tuple(layers[:-1]), layers[-1], world.actions)


def symmetric(world: World, recipe: Recipe, parameters: Parameters) -> Parameters:
    """The mean of parameters, or of their gradient, and their mirror image."""
    if recipe.symmetry == "none" or not (ends := reflections_of(world)):
        return parameters
    sides = [ends[0], *map(_in_pairs, recipe.hidden), ends[1]]

    def image(name: str, values: Values, inputs: Reflection, neurons: Reflection) -> Values:
        if name != AFFINE:
            return values[neurons.source]
        signs = np.outer([*inputs.sign, 1], neurons.sign).astype(np.float32)
        return signs * values[np.append(inputs.source, len(inputs.source))][:, neurons.source]

    return [
        {name: (values + image(name, values, *around)) / 2 for name, values in layer.items()}
        for layer, around in zip(parameters, pairwise(sides), strict=True)
    ]


def _in_pairs(neurons: int) -> Reflection:
    """The first half mirrors the second. An odd one out is its own image."""
    source, half = np.arange(neurons), neurons // 2
    source[: 2 * half] = np.roll(source[: 2 * half], half)
    return Reflection(source, np.ones(neurons))


def _untrained_neurons(world: World, recipe: Recipe) -> list[Neurons]:
    kinds, sizes = [*[recipe.neuron] * len(recipe.hidden), "li"], [*recipe.hidden, len(world.actions)]
    taus = recipe.neuron_taus or [*[recipe.tau] * len(recipe.hidden), recipe.readout_tau]
    return [
        neuron_model(kind).untrained(np.full(size, tau))
        for kind, size, tau in zip(kinds, sizes, taus, strict=True)
    ]
