"""The layers that a run trains: those of its recipe's fields, or of a network that it was given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import jax
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.convolution import Convolution, Image, Pair, image_of
from spikeloop.controller.layer import Layer
from spikeloop.controller.neurons import encoders, neuron_model
from spikeloop.controller.neurons.base import LEAKLESS, Leaky, Neurons
from spikeloop.controller.neurons.cuba import mixed_taus
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF
from spikeloop.controller.signals import value_count
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.surrogate import SURROGATES, Surrogate

MOST_ENCODING, MOST_NEURONS, MOST_WEIGHTS = 4096, 2**17, 2**25
"""In one layer."""

Shape = tuple[int, ...]
Draw = Callable[[int, Shape], np.ndarray]
"""From a seed to first values of that shape."""


@dataclass(frozen=True, eq=False)
class LayerPlan:
    layer: Layer
    """An encoder stays as it is. Of another layer the weights only give their shapes."""
    learned: tuple[str, ...] = ()
    """The parameters of its neurons that are trained."""
    surrogate: Surrogate | None = None
    """None for the recipe's."""
    biased: bool = True
    draw_weight: Draw | None = None
    """None for the recipe's `init`."""
    draw_bias: Draw | None = None
    takes_surrogate: bool = True
    """Whether the recipe's surrogate would be that of its spikes, if it has any."""
    interchangeable: bool = True
    """Whether its neurons differ only in what they learn, so that a mirror may pair them."""


class GivenNetwork(str):
    """A recipe is stored as text, and this is its text for layers that its fields cannot describe."""

    plans: tuple[LayerPlan, ...]
    model: object
    """The user's `nn.Sequential`, if that is what was given."""

    @classmethod
    def of(cls, text: str, plans: Sequence[LayerPlan], model: object = None) -> Self:
        given = cls(text)
        given.plans, given.model = tuple(plans), model
        return given


class Stacker:
    """Makes layers from input to output, and keeps track of the shape between them."""

    def __init__(self, world: World, feedback: bool) -> None:
        self._readings, self._count = world.readings, 0
        self._width = value_count(world.readings) + feedback * len(world.actions)
        self._image: Image | None = None
        self._others = 0

    def encoder(self, code: encoders.Code, neurons: Neurons) -> Layer:
        if self._count:
            raise SpikeloopError("An encoder must be the first layer.")
        if (size := self._width * len(code.gains)) > MOST_ENCODING:
            raise SpikeloopError(
                f"To encode {self._width} values would take {size:,} neurons, and the limit is "
                f"{MOST_ENCODING:,}. Give so many, such as a camera's, directly."
            )
        layer = Layer.encoder(self._width, code, _spread(neurons, (size,)))
        self._width, self._count = size, 1
        return replace(layer, weight=layer.weight.astype(np.float32), bias=layer.bias.astype(np.float32))

    def convolution(
        self,
        channels: int,
        kernel: Pair,
        strides: Pair,
        padding: str | Sequence[Pair],
        neurons: Callable[[Shape], Neurons],
    ) -> Layer:
        if not self._count:
            self._image = image_of(self._readings)
            self._others = self._width - math.prod(self._image)
        if self._image is None:
            raise SpikeloopError("A convolution cannot follow a dense layer or an encoder.")
        if isinstance(padding, str):
            padding = jax.lax.padtype_to_pads(self._image[:2], kernel, strides, padding)
        rows, columns = ((int(before), int(after)) for before, after in padding)
        convolution = Convolution(self._image, kernel, strides, (rows, columns))
        self._image = *convolution.positions, channels
        return replace(self._layer(convolution.fan_in, self._image, neurons), convolution=convolution)

    def dense(self, size: int, neurons: Callable[[Shape], Neurons], recurrent: bool = False) -> Layer:
        inputs, self._others, self._image = self._width + self._others, 0, None
        layer = self._layer(inputs, (size,), neurons)
        return replace(layer, recurrent=_zeros(size, size)) if recurrent else layer

    def _layer(self, inputs: int, shape: Shape, neurons: Callable[[Shape], Neurons]) -> Layer:
        self._width, self._count = math.prod(shape), self._count + 1
        if not 1 <= self._width <= MOST_NEURONS or inputs * shape[-1] > MOST_WEIGHTS:
            raise SpikeloopError(
                f"Layer {self._count} would have {self._width:,} neurons and {inputs * shape[-1]:,} weights. "
                f"A layer has from 1 to {MOST_NEURONS:,} neurons, and at most {MOST_WEIGHTS:,} weights."
            )
        return Layer(_zeros(inputs, shape[-1]), _zeros(self._width), _spread(neurons(shape), shape))


def layer_plans(world: World, recipe: Recipe) -> list[LayerPlan]:
    """From input to readout, each with its surrogate and all that it learns."""
    given = recipe.network
    plans = given.plans if isinstance(given, GivenNetwork) else map(LayerPlan, _layers_of(world, recipe))
    surrogate = SURROGATES[recipe.surrogate]
    if recipe.surrogate_alpha:
        surrogate = replace(surrogate, alpha=recipe.surrogate_alpha)
    return [
        replace(
            plan,
            learned=tuple(dict.fromkeys([*plan.learned, *_learned_taus(recipe, plan.layer.neurons)])),
            surrogate=plan.surrogate or surrogate,
        )
        for plan in plans
    ]


def hidden_sizes(world: World, recipe: Recipe) -> list[int]:
    return [plan.layer.size for plan in layer_plans(world, recipe)[:-1]]


def _layers_of(world: World, recipe: Recipe) -> list[Layer]:
    def neurons(shape: Shape) -> Neurons:
        # Rectifiers have no other memory, and a time constant that starts short is slow to grow.
        mixed = recipe.learn_tau and not recipe.spiking
        tau = mixed_taus(shape[-1], recipe.tau) if mixed else np.full(shape[-1], recipe.tau)
        untrained = cast(type[Leaky], neuron_model(recipe.neuron)).untrained(tau)
        return replace(untrained, reset=recipe.reset) if isinstance(untrained, LIF) else untrained

    stacker, layers = Stacker(world, recipe.feedback), []
    if recipe.encoding == "population":
        layers.append(stacker.encoder(encoders.population_code(), encoders.Tuned()))
    if recipe.encoding == "delta":
        layers.append(stacker.encoder(encoders.delta_code(), encoders.Delta(encoders.LEVEL_TAU)))
    for channels in recipe.conv:
        # A line of values has one row, and gets a kernel of one row.
        flat = image_of(world.readings)[0] == 1
        kernel, strides = ((1 if flat else size, size) for size in (recipe.kernel, recipe.stride))
        layers.append(stacker.convolution(channels, kernel, strides, "SAME", neurons))
    layers += [stacker.dense(size, neurons, recipe.recurrent) for size in recipe.hidden]
    taus = np.repeat([recipe.readout_tau, *filter(None, [recipe.integral_tau])], len(world.actions))
    return [*layers, stacker.dense(len(taus), lambda shape: LI(taus))]


def _learned_taus(recipe: Recipe, neurons: Neurons) -> list[str]:
    if neurons.encodes or not (recipe.learn_tau or recipe.learn_synapse_tau):
        return []
    return [
        name for name in neurons.time_constants() if recipe.learn_tau or name != "tau" or not neurons.spiking
    ]


def _spread(neurons: Neurons, shape: Shape) -> Neurons:
    """With a value of every parameter for each neuron, in the order of a vector."""
    values = {name: np.broadcast_to(each, shape).ravel() for name, each in neurons.parameters().items()}
    return neurons.with_parameters(
        {name: np.minimum(each, LEAKLESS, dtype=float) for name, each in values.items()}
    )


def _zeros(*shape: int) -> np.ndarray:
    """They take no memory."""
    return np.broadcast_to(np.float32(0), shape)
