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
from spikeloop.controller.signals import scaled_centres, scaled_readings, typical_sizes
from spikeloop.core.recipe import Recipe
from spikeloop.core.symmetry import Reflection, reflections_of
from spikeloop.core.world import World

Parameters = list[dict[str, Values]]
"""For each layer: its weights under `AFFINE`, and whatever else it learns."""
AFFINE = "affine"
"""One matrix with the bias as its last row, so that SOAP rotates the two together."""
GAIN = "gain"
"""Of the first layer: for each row of its matrix, the logarithm of a factor."""
RATES = {GAIN: 3.0, "tau": 5.0, "synapse_tau": 5.0}
"""These are trained as logarithms, so many times as fast as a weight."""
BANK_GAINS = np.array([0.5, 0.05], np.float32)
"""What the weights of a readout with a slow bank are multiplied by, since that bank sums for so long."""

FLAX_GAIN = 1 / 0.87962566
"""Flax cuts its normal draws at ±2, and widens them to a variance of 1 again."""
WAKING_GAIN = 4.0
"""Only about one neuron in five fires, and the readout must still swing past the edge of a dead band."""


def initial_parameters(
    world: World, recipe: Recipe, seed: int, live_outputs: Mapping[int, np.ndarray] | None = None
) -> Parameters:
    """In NumPy, which need not compile. An action that has `live_outputs` starts among those, not at rest."""
    random, neurons = np.random.default_rng([Stream.WEIGHTS, seed]), _untrained_neurons(world, recipe)
    sizes = [len(_input_centres(world, recipe)), *(len(each.tau) for each in neurons)]
    gains = [*[neuron_model(recipe.neuron).weight_gain(recipe.tau)] * len(recipe.hidden), 0.0]
    matrices = []
    for gain, (inputs, outputs) in zip(gains, pairwise(sizes), strict=True):
        draws = random.normal(size=(inputs, outputs))
        while recipe.init == "flax" and (far := np.abs(draws) > 2).any():
            draws[far] = random.normal(size=far.sum())
        scale = (FLAX_GAIN if recipe.init == "flax" else gain) / math.sqrt(inputs)
        matrices.append(np.pad(scale * draws, ((0, 1), (0, 0))))
    for action, live in (live_outputs or {}).items():
        edge, side = np.quantile(np.abs(live), 0.25), np.sign(live).mean()
        leak = -math.expm1(-1 / recipe.readout_tau)
        spread = WAKING_GAIN * edge * leak / math.sqrt(recipe.hidden[-1])
        matrices[-1][:, action] = [*spread * random.normal(size=recipe.hidden[-1]), round(side) * edge * leak]
    parameters = symmetric(world, recipe, _encoded(recipe, matrices, neurons))
    # The mean of two draws has half their variance.
    widening = 1.0 if recipe.symmetry == "none" else math.sqrt(2)
    return [each | {AFFINE: widening * each[AFFINE]} for each in parameters]


def parameters_of(start: Network, world: World, recipe: Recipe) -> Parameters:
    """The same network in the recipe's scales and centres, and with thresholds of 1."""
    weights, biases = start.weights_for_si, [layer.bias.astype(float) for layer in start.layers]
    sizes = typical_sizes(scaled_readings(world.readings, recipe))
    weights[0][: len(sizes)] *= sizes[:, None]
    biases[0] += _input_centres(world, recipe) @ weights[0]
    units = [*(layer.threshold for layer in start.hidden), 1.0]
    matrices = [np.vstack(each) / unit for *each, unit in zip(weights, biases, units, strict=True)]
    return _encoded(recipe, matrices, [layer.neurons for layer in start.layers])


def as_network(world: World, recipe: Recipe, parameters: Parameters) -> Network:
    xp = parameters[0][AFFINE].__array_namespace__()
    matrices = [each[AFFINE] for each in parameters]
    if recipe.learn_gain:
        matrices[0] = xp.sinh(matrices[0]) * xp.exp(RATES[GAIN] * parameters[0][GAIN])[:, None]
    matrices[-1] = matrices[-1] * _bank_gains(recipe, matrices[-1])
    layers = []
    for matrix, each, neurons in zip(matrices, parameters, _untrained_neurons(world, recipe), strict=True):
        learned = {name: each[name] for name in neurons.learned}
        learned |= {name: xp.exp(RATES[name] * each[name]) for name in _learned_taus(recipe, neurons)}
        layers.append(Layer(matrix[:-1], matrix[-1], replace(neurons, **learned)))
    if recipe.centres:
        # The bias takes the centres in, so that whatever runs a controller needs to know none.
        first = layers[0]
        layers[0] = replace(first, bias=first.bias - _input_centres(world, recipe) @ first.weight)
    readings = scaled_readings(world.readings, recipe)
    return Network(readings, tuple(layers[:-1]), layers[-1], world.actions, recipe.feedback)


def _encoded(recipe: Recipe, matrices: list[np.ndarray], neurons: list[Neurons]) -> Parameters:
    """What `as_network` turns into these matrices and neurons."""
    parameters = [
        {AFFINE: matrix}
        | {name: getattr(each, name) for name in each.learned}
        | {name: np.log(getattr(each, name)) / RATES[name] for name in _learned_taus(recipe, each)}
        for matrix, each in zip(matrices, neurons, strict=True)
    ]
    parameters[-1][AFFINE] = matrices[-1] / _bank_gains(recipe, matrices[-1])
    if recipe.learn_gain:
        # Precision takes weights in the hundreds, which steps of the learning rate would never reach.
        parameters[0] |= {AFFINE: np.arcsinh(matrices[0]), GAIN: np.zeros(len(matrices[0]))}
    return [{name: values.astype(np.float32) for name, values in each.items()} for each in parameters]


def _learned_taus(recipe: Recipe, neurons: Neurons) -> list[str]:
    """A surrogate gradient would shorten a spiking membrane's until the neuron is a mere switch."""
    taus = [name for name in neurons.parameters() if name.endswith("tau") and recipe.learn_tau]
    return [name for name in taus if name != "tau" or not neurons.spiking]


def _bank_gains(recipe: Recipe, readout: Values) -> np.ndarray | float:
    if not recipe.integral_tau:
        return 1.0
    return np.repeat(BANK_GAINS, readout.shape[1] // 2)[None].astype(readout.dtype)


def _input_centres(world: World, recipe: Recipe) -> np.ndarray:
    """For each input of the first layer, in typical sizes."""
    return np.pad(scaled_centres(world.readings, recipe), (0, recipe.feedback * len(world.actions)))


def symmetric(world: World, recipe: Recipe, parameters: Parameters) -> Parameters:
    """The mean of parameters, or of their gradient, and their mirror image."""
    if recipe.symmetry == "none" or not (ends := reflections_of(world)):
        return parameters
    readings, actions = ends
    inputs = readings.beside(actions) if recipe.feedback else readings
    sides = [
        inputs,
        *map(_in_pairs, recipe.hidden),
        actions.beside(actions) if recipe.integral_tau else actions,
    ]

    def image(name: str, values: Values, inputs: Reflection, neurons: Reflection) -> Values:
        rows = inputs.beside(_in_pairs(1))
        if name != AFFINE:
            return values[(rows if name == GAIN else neurons).source]
        return np.outer(rows.sign, neurons.sign).astype(np.float32) * values[rows.source][:, neurons.source]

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
    readout = np.repeat([recipe.readout_tau, *filter(None, [recipe.integral_tau])], len(world.actions))
    taus = recipe.neuron_taus or [*(np.full(size, recipe.tau) for size in recipe.hidden), readout]
    kinds = [*[recipe.neuron] * len(recipe.hidden), "li"]
    return [neuron_model(kind).untrained(np.array(tau, float)) for kind, tau in zip(kinds, taus, strict=True)]
