"""The trained numbers, the network that they make, and their mirror image."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.controller.layer import Layer
from spikeloop.controller.network import Network
from spikeloop.controller.neurons.base import Values, is_time_constant
from spikeloop.controller.signals import scaled_centres, scaled_readings, typical_sizes, value_count
from spikeloop.core.recipe import FROM_START, Recipe
from spikeloop.core.symmetry import Reflection, reflections_of
from spikeloop.core.world import World
from spikeloop.training.layer_plans import LayerPlan, layer_plans

Parameters = list[dict[str, Values]]
"""For each layer: its weights under `AFFINE`, and whatever else it learns. An encoder has nothing."""
AFFINE = "affine"
"""One matrix with the bias as its last row, so that SOAP rotates the two together."""
GAIN = "gain"
"""Of the first layer: for each row of its matrix, the logarithm of a factor."""
RECURRENT = "recurrent"
MEAN, DEVIATION = "mean", "deviation"
"""Of the first layer, with a learned gradient: those of each reading's values, which it sees standardised."""
GAIN_RATE, TAU_RATE = 3.0, 5.0
"""Gains and time constants are trained as logarithms, so many times as fast as a weight."""
RECURRENT_RATE = 0.1
"""Recurrent weights move more slowly, since the gradient through a strong loop explodes."""
FAST_BANK, SLOW_BANK = 0.5, 0.05
"""What the weights of a readout with slow banks are multiplied by, since those sum for so long."""

FLAX_GAIN = 1 / 0.87962566
"""Flax cuts its normal draws at ±2, and widens them to a variance of 1 again."""
WAKING_GAIN = 4.0
"""Only about one neuron in five fires, and the readout must still swing past the edge of a dead band."""


def initial_parameters(
    world: World, recipe: Recipe, seed: int, live_outputs: Mapping[int, np.ndarray] | None = None
) -> Parameters:
    """In NumPy, which need not compile. An action that has `live_outputs` starts among those, not at rest."""
    random, plans = np.random.default_rng([Stream.WEIGHTS, seed]), layer_plans(world, recipe)
    matrices = [_first_matrix(plan, recipe, seed, random, plan is plans[-1]) for plan in plans]
    inputs = len(matrices[-1]) - 1
    for action, live in (live_outputs or {}).items():
        edge, side = np.quantile(np.abs(live), 0.25), np.sign(live).mean()
        leak = -math.expm1(-1 / plans[-1].layer.tau[action])
        spread = WAKING_GAIN * edge * leak / math.sqrt(inputs)
        matrices[-1][:, action] = [*spread * random.normal(size=inputs), round(side) * edge * leak]
    layers = [plan.layer for plan in plans]
    parameters = symmetric(world, recipe, _encoded(world, recipe, matrices, layers))
    # The mean of two draws has half their variance.
    widening = 1.0 if recipe.symmetry == "none" else math.sqrt(2)
    return [
        {name: widening * values if name == AFFINE else values for name, values in each.items()}
        for each in parameters
    ]


def _first_matrix(
    plan: LayerPlan, recipe: Recipe, seed: int, random: np.random.Generator, readout: bool
) -> np.ndarray:
    inputs, outputs = shape = plan.layer.weight.shape
    draws = random.normal(size=shape)
    while recipe.init == "flax" and (far := np.abs(draws) > 2).any():
        draws[far] = random.normal(size=far.sum())
    # Weights follow the threshold, so that a layer fires as much whatever that is.
    gains = plan.layer.neurons.weight_gain() * _units(plan.layer) * (not readout)
    gain = FLAX_GAIN if recipe.init == "flax" else gains[:outputs]
    weight = plan.draw_weight(seed, shape) if plan.draw_weight else gain / math.sqrt(inputs) * draws
    return np.vstack([weight, plan.draw_bias(seed, (outputs,)) if plan.draw_bias else np.zeros(outputs)])


def with_unit_thresholds(start: Network) -> Network:
    """The same network with thresholds of 1, which the surrogates and the learning rates suit."""

    def scaled(layer: Layer) -> Layer:
        units, values = _units(layer), layer.neurons.parameters()
        levels: dict[str, Values] = {
            name: values[name] / units for name in ("threshold", "adaptation") if name in values
        }
        return replace(
            layer,
            weight=layer.weight / units,
            bias=layer.bias / units,
            recurrent=None if layer.recurrent is None else layer.recurrent / units,
            neurons=layer.neurons.with_parameters(levels),
        )

    return replace(start, hidden=tuple(each if each.convolution else scaled(each) for each in start.hidden))


def parameters_of(start: Network, world: World, recipe: Recipe) -> Parameters:
    """The same network in the recipe's scales and centres."""
    start = with_unit_thresholds(start)
    weights = start.weights_for(typical_sizes(scaled_readings(world.readings, recipe)))
    layers = start.shifted(input_centres(world, recipe), weights).layers
    matrices = [
        np.vstack([weight, each.bias[: weight.shape[1]]])
        for weight, each in zip(weights, layers, strict=True)
    ]
    return _encoded(world, recipe, matrices, layers)


def as_network(world: World, recipe: Recipe, parameters: Parameters) -> Network:
    xp, plans, layers = parameters[-1][AFFINE].__array_namespace__(), layer_plans(world, recipe), []
    for plan, each in zip(plans, parameters, strict=True):
        if plan.layer.neurons.encodes:
            layers.append(plan.layer)
            continue
        matrix = each[AFFINE]
        if GAIN in each:
            matrix = xp.sinh(matrix) * xp.exp(GAIN_RATE * each[GAIN])[:, None]
        if plan is plans[-1]:
            matrix = matrix * _bank_gains(world, matrix)
        learned = {
            name: xp.exp(rate * each[name]) if rate else each[name] for name, rate in _log_rates(plan).items()
        }
        bias = matrix[-1] if plan.biased else xp.zeros_like(matrix[-1])
        if plan.layer.convolution:
            bias = xp.tile(bias, plan.layer.size // len(bias)) + plan.layer.bias
        recurrent = RECURRENT_RATE * each[RECURRENT] if RECURRENT in each else None
        neurons = plan.layer.neurons.with_parameters(learned)
        layers.append(Layer(matrix[:-1], bias, neurons, recurrent, plan.layer.convolution))
    if MEAN in parameters[0]:
        layers[0] = _standardising(layers[0], parameters[0][MEAN], parameters[0][DEVIATION])
    readings = scaled_readings(world.readings, recipe)
    network = Network(readings, tuple(layers[:-1]), layers[-1], world.actions, recipe.feedback)
    if not recipe.centres or MEAN in parameters[0]:
        return network
    # The biases take the centres in, so that whatever runs a controller needs to know none.
    return network.shifted(-input_centres(world, recipe), [layer.weight for layer in layers], xp)


def with_input_moments(parameters: Parameters, mean: Values, deviation: Values) -> Parameters:
    """They are measured, not trained. A network that does not standardise its readings stays as it is."""
    first, *rest = parameters
    return [first | {MEAN: mean, DEVIATION: deviation}, *rest] if MEAN in first else parameters


def _standardising(layer: Layer, mean: Values, deviation: Values) -> Layer:
    xp, fed_back = mean.__array_namespace__(), (0, len(layer.weight) - len(mean))
    weight = layer.weight / xp.pad(deviation, fed_back, constant_values=1)[:, None]
    return replace(layer, weight=weight, bias=layer.bias - xp.pad(mean, fed_back) @ weight)


def _encoded(world: World, recipe: Recipe, matrices: list[np.ndarray], layers: Sequence[Layer]) -> Parameters:
    """What `as_network` turns into these matrices, and into the rest of these layers."""
    parameters: Parameters = []
    for plan, matrix, layer in zip(layer_plans(world, recipe), matrices, layers, strict=True):
        values = layer.neurons.parameters()
        each = {
            name: np.log(values[name]) / rate if rate else values[name]
            for name, rate in _log_rates(plan).items()
        }
        if layer.recurrent is not None:
            each[RECURRENT] = layer.recurrent / RECURRENT_RATE
        parameters.append({} if layer.neurons.encodes else {AFFINE: matrix} | each)
    parameters[-1][AFFINE] = matrices[-1] / _bank_gains(world, matrices[-1])
    if recipe.learn_gain and not layers[0].neurons.encodes:
        # Precision takes weights in the hundreds, which steps of the learning rate would never reach.
        parameters[0] |= {AFFINE: np.arcsinh(matrices[0]), GAIN: np.zeros(len(matrices[0]))}
    if _standardises(layer_plans(world, recipe)[0], recipe):
        count = value_count(world.readings)
        parameters[0] |= {MEAN: input_centres(world, recipe)[:count], DEVIATION: np.ones(count)}
    return [{name: values.astype(np.float32) for name, values in each.items()} for each in parameters]


def _standardises(first: LayerPlan, recipe: Recipe) -> bool:
    """A start's weights are made for plain readings, a convolution's are shared, and a mean needs a bias."""
    able = recipe.network != FROM_START and not first.layer.convolution and first.biased
    return recipe.gradient == "learned" and able


def _log_rates(plan: LayerPlan) -> dict[str, float]:
    """What starts positive is learned as a logarithm, so that its unit does not matter. The rest have 0."""
    first = plan.layer.neurons.parameters()
    return {
        name: TAU_RATE if is_time_constant(name) else float((first[name] > 0).all()) for name in plan.learned
    }


def _units(layer: Layer) -> np.ndarray:
    """Each neuron's threshold, or 1."""
    return np.where(layer.threshold > 0, layer.threshold, 1)


def _bank_gains(world: World, readout: Values) -> np.ndarray | float:
    if readout.shape[1] == (actions := len(world.actions)):
        return 1.0
    gains = np.where(np.arange(readout.shape[1]) < actions, FAST_BANK, SLOW_BANK).astype(np.float32)
    return gains[None].astype(readout.dtype)


def input_centres(owner: World | Network, recipe: Recipe) -> np.ndarray:
    """For each input of the network, in typical sizes."""
    return np.pad(scaled_centres(owner.readings, recipe), (0, recipe.feedback * len(owner.actions)))


def symmetric(world: World, recipe: Recipe, parameters: Parameters) -> Parameters:
    """The mean of parameters, or of their gradient, and their mirror image."""
    if recipe.symmetry == "none" or not (ends := reflections_of(world)):
        return parameters
    readings, actions = ends
    *hidden, readout = (plan.layer for plan in layer_plans(world, recipe))
    sides = [readings.beside(actions) if recipe.feedback else readings]
    for layer in hidden:
        sides.append(_of_code(sides[0], layer.size) if layer.neurons.encodes else _in_pairs(layer.size))
    sides.append(reduce(Reflection.beside, [actions] * (readout.size // len(world.actions))))

    def image(name: str, values: Values, inputs: Reflection, neurons: Reflection) -> Values:
        rows = neurons if name == RECURRENT else inputs.beside(_in_pairs(1))
        if values.ndim == 1:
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


def _of_code(inputs: Reflection, neurons: int) -> Reflection:
    """A value that changes its sign drives its neurons in reverse order."""
    by_value = np.arange(neurons).reshape(len(inputs.source), -1)[inputs.source]
    return Reflection(
        np.where(inputs.sign[:, None] < 0, by_value[:, ::-1], by_value).ravel(), np.ones(neurons)
    )
