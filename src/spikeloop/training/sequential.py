"""Reads a user's `nn.Sequential` as the layers of a controller. What does not fit is refused by name."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from numbers import Number
from typing import Any, NoReturn, TypeGuard

import flax.linen as linen
import jax
import numpy as np
from jax import Array

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import Stream
from spikeloop.checks.own_neurons import check_neurons, takes_surrogate
from spikeloop.controller.convolution import Pair
from spikeloop.controller.layer import Layer
from spikeloop.controller.neurons.base import FORGETFUL, Neurons
from spikeloop.controller.neurons.own import Own
from spikeloop.controller.neurons.rectifier import Rectifier
from spikeloop.core.identity.code import CodeDigest
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.nn import LI, Flatten, Neuron
from spikeloop.nn.base import NeuronLayer, surrogate_of
from spikeloop.nn.encoders import Encoder
from spikeloop.surrogate import NEURON_SURROGATE
from spikeloop.training.layer_plans import Draw, GivenNetwork, LayerPlan, Shape, Stacker

FORM = "A network is pairs of an nn.Dense or nn.Conv and a layer of neurons, and ends with nn.Dense and LI."
PLAIN_CONVOLUTION = {"input_dilation": 1, "kernel_dilation": 1, "feature_group_count": 1, "mask": None}


def given_network(model: object, world: World, recipe: Recipe) -> GivenNetwork:
    """Of the recipe, only `feedback` and `learn_tau` count."""
    if type(model) is not linen.Sequential:
        raise SpikeloopError(f"The network must be a flax.linen.Sequential, not {_name(model)}. {FORM}")
    stacker, parts = Stacker(world, recipe.feedback), list(_parts(model))
    plans: list[LayerPlan] = []
    numbered = enumerate(parts, start=1)
    for number, part in numbered:
        last = plans[-1].layer if plans else None
        if isinstance(part, Encoder):
            plans.append(LayerPlan(stacker.encoder(*part.code())))
        elif type(part) in (linen.Dense, linen.Conv):
            if any(part is earlier for earlier in parts[: number - 1]):
                _refuse(number, part, "comes twice, and a controller's layers cannot share weights.")
            after = next(numbered, (0, None))[1]
            if recipe.learn_tau and isinstance(after, Neuron):
                after = after.clone(learn_tau=True)
            plans.append(
                _plan(stacker, number, part, after, len(world.actions) if number == len(parts) - 1 else 0)
            )
        elif not (last and last.convolution and _flattens(part, last)):
            _refuse(number, part, f"cannot be there. {FORM}")
    _require_readout(plans, parts, len(world.actions))
    return GivenNetwork.of(_description(parts, world), plans, model)


def _parts(model: Any) -> Iterator[Any]:
    for part in model.layers:
        yield from _parts(part) if type(part) is linen.Sequential else [part]


def _plan(stacker: Stacker, number: int, weights: Any, after: Any, actions: int) -> LayerPlan:
    """`actions` is 0 unless this is the readout."""
    neurons: Callable[[Shape], Neurons]
    if after is linen.relu:
        neurons = lambda shape: Rectifier(FORGETFUL)  # noqa: E731
    elif _is_neurons(after):
        neurons = after.neurons
    elif after is None:
        _refuse(number, weights, f"has no neurons after it. {FORM}")
    else:
        _refuse(
            number + 1, after, f"is no layer of neurons. {FORM} For your own, subclass spikeloop.nn.Neuron."
        )
    recurrent = getattr(after, "recurrent", False)
    if not isinstance(weights.features, int | np.integer):
        _refuse(number, weights, f"has {weights.features!r} features, which is not a whole number.")
    features = int(weights.features)
    if isinstance(weights, linen.Dense):
        layer, shape = stacker.dense(features, neurons, recurrent), None
    elif recurrent:
        _refuse(number + 1, after, "is recurrent after a convolution, and only a dense layer can be.")
    else:
        layer = stacker.convolution(features, *_geometry(number, weights), neurons)
        shape = *np.atleast_1d(weights.kernel_size).tolist(), -1, features
    own = layer.neurons if isinstance(layer.neurons, Own) else None
    if own:
        check_neurons(own, layer.size)
    surrogate = surrogate_of(after)
    draws = _draw(weights, "kernel_init", number, shape), _draw(weights, "bias_init", number, None)
    return LayerPlan(
        layer,
        learned=() if after is linen.relu else tuple(after.learned_names(layer.neurons)),
        surrogate=None if surrogate is NEURON_SURROGATE else surrogate,
        biased=weights.use_bias,
        draw_weight=draws[0],
        draw_bias=draws[1],
        takes_surrogate=surrogate is NEURON_SURROGATE and (not own or takes_surrogate(own, layer.size)),
        interchangeable=not any(draws) and _has_shared_constants(after, actions),
    )


def _is_neurons(part: object) -> TypeGuard[NeuronLayer]:
    """Only a `Neuron` has a say in its step, so a subclass of ours may not seem to."""
    ours = isinstance(part, NeuronLayer) and type(part).__call__ is NeuronLayer.__call__
    return ours and (isinstance(part, Neuron) or not hasattr(part, "step"))


def _has_shared_constants(neurons: Any, actions: int) -> bool:
    """Each bank of a readout may have its own."""
    values = (getattr(neurons, each.name) for each in _own_fields(neurons))
    listed = [
        np.ravel(each) for each in values if isinstance(each, list | tuple | range | np.ndarray | Array)
    ]
    banks = (
        each.reshape(-1, actions) if actions and not each.size % actions else each[None] for each in listed
    )
    return all((each == each[:, :1]).all() for each in banks)


def _geometry(number: int, conv: Any) -> tuple[Pair, Pair, str | list[Pair]]:
    """The kernel, the strides and the padding. A convolution over one axis has one row."""
    for name, plain in PLAIN_CONVOLUTION.items():
        if (value := getattr(conv, name)) is not None and np.any(np.asarray(value) != plain):
            _refuse(number, conv, f"sets {name}, which a controller's convolution does not have.")
    if (axes := np.size(conv.kernel_size)) > 2:
        _refuse(number, conv, "has more than two axes.")

    if np.size(conv.strides or 1) not in (1, axes):
        _refuse(number, conv, "has more strides than its kernel has axes.")

    def pair(sizes: Any) -> Pair:
        rows, columns = [1, *map(int, np.broadcast_to(sizes, axes))][-2:]
        return rows, columns

    padding = conv.padding
    if isinstance(padding, str) and padding.upper() not in ("SAME", "VALID"):
        _refuse(number, conv, f"has {padding} padding, and a controller's convolution pads with zeros.")
    if not isinstance(padding, str):
        by_axis: Any = [padding] * axes if np.isscalar(padding) else padding
        padding = [(0, 0), *(tuple(np.broadcast_to(each, 2)) for each in by_axis)][-2:]
    return pair(conv.kernel_size), pair(conv.strides or 1), padding


def _draw(module: Any, name: str, number: int, kernel_shape: Shape | None) -> Draw | None:
    """A layer's initialiser, if the user chose one."""
    if (initialiser := getattr(module, name)) is getattr(type(module), name):
        return None

    def draw(seed: int, shape: Shape) -> np.ndarray:
        words = np.random.SeedSequence([Stream.WEIGHTS, seed, number, len(shape)]).generate_state(1)
        flax_shape = np.empty(shape, bool).reshape(kernel_shape or shape).shape
        return np.asarray(initialiser(jax.random.key(words[0]), flax_shape, np.float32)).reshape(shape)

    return draw


def _flattens(part: Any, layer: Layer) -> bool:
    """Whether it only joins the axes of a convolution's output, as the next dense layer does in any case."""
    if isinstance(part, linen.Module):
        return isinstance(part, Flatten)
    assert layer.convolution
    numbers, (rows, columns) = np.arange(layer.size, dtype=np.float32), layer.convolution.positions
    # One row may have come from a convolution over one axis.
    for image in [(rows, columns), *[(columns,)] * (rows == 1)]:
        with contextlib.suppress(TypeError, ValueError, IndexError):
            if np.array_equal(part(numbers.reshape(1, 1, *image, -1)), [[numbers]]):
                return True
    return False


def _require_readout(plans: list[LayerPlan], parts: list[Any], actions: int) -> None:
    readout = plans[-1].layer if plans else None
    if not readout or not isinstance(parts[-1], LI) or readout.convolution or readout.recurrent is not None:
        raise SpikeloopError(
            f"The network must end with nn.Dense({actions}) and an LI that is not recurrent."
        )
    if readout.size % actions:
        raise SpikeloopError(
            f"The network ends with nn.Dense({readout.size}), but the world has {actions} actions. Give one "
            "neuron for each, or a whole multiple."
        )
    if all(plan.layer.neurons.encodes for plan in plans[:-1]):
        raise SpikeloopError("The network needs a hidden layer of neurons before its readout.")


def _description(parts: list[Any], world: World) -> str:
    """It ends in a digest of all settings and code, so that a changed network cannot resume a run."""
    return (
        f"{', '.join(map(_summary, parts))} [{CodeDigest(list(map(_settings, parts)), world).exact()[:12]}]"
    )


def _summary(part: Any) -> str:
    """With the numbers and the switches that are not the default."""
    shown = [
        f"{each.name}={value}"
        for each in _own_fields(part)
        if isinstance(value := getattr(part, each.name), Number | str) and value != each.default
    ]
    return f"{_name(part)}({', '.join(shown)})"


def _settings(part: Any) -> object:
    """Without the identity that Flax gives each module."""
    if not isinstance(part, linen.Module):
        return part
    settings = _name(part), [(each.name, getattr(part, each.name)) for each in _own_fields(part)]
    if not isinstance(part, Neuron):
        return settings
    return settings, type(part), type(part).step, type(part).rest, part.learned, part.spiking


def _own_fields(part: Any) -> list[dataclasses.Field[Any]]:
    """A module's, without the two that place it in a Flax model. A function has none."""
    fields = dataclasses.fields(part) if isinstance(part, linen.Module) else ()
    return [each for each in fields if each.name not in ("parent", "name")]


def _name(part: object) -> str:
    return getattr(part, "__name__", type(part).__name__)


def _refuse(number: int, part: object, reason: str) -> NoReturn:
    raise SpikeloopError(f"Part {number} of the network, {_name(part)}, {reason}")
