"""The controller file. `docs/controller-file.md` describes it for other readers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

from spikeloop._util.archive import Format
from spikeloop._util.errors import SpikeloopError, first_problem, require_known
from spikeloop.controller.controller import Controller, Origin, Recording
from spikeloop.controller.convolution import Convolution, image_of
from spikeloop.controller.guard import Ranges
from spikeloop.controller.layer import Layer
from spikeloop.controller.network import Network
from spikeloop.controller.neurons import NEURON_MODELS, neuron_model
from spikeloop.controller.neurons.base import Neurons, is_time_constant
from spikeloop.controller.neurons.own import PREFIX, Own, OwnModel
from spikeloop.controller.signals import Action, Reading, value_count

FORMAT = Format("controller", version=4)

Model = dict[str, str | bool | float]
"""The `kind` of a layer's neurons, and their options."""
MODELS_BY_RESET: dict[str | None, Model] = {
    "zero": {"kind": "lif", "reset": "zero"},
    "subtract": {"kind": "lif", "reset": "subtract"},
    None: {"kind": "relu"},
}
"""Version 2 names a model by its reset. It is still written wherever it serves, as more readers know it."""
READOUT: Model = {"kind": "li"}


class Contents(pydantic.BaseModel, extra="forbid"):
    """All that is not a tensor."""

    dt: float = pydantic.Field(gt=0, allow_inf_nan=False)
    readings: tuple[Reading, ...] = pydantic.Field(min_length=1)
    actions: tuple[Action, ...] = pydantic.Field(min_length=1)
    resets: tuple[Literal["zero", "subtract"] | None, ...] = ()
    neurons: tuple[Model, ...] = ()
    feedback: bool = False
    convolutions: tuple[Convolution, ...] = ()
    origin: Origin


def save(controller: Controller, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a controller file, atomically.

    Args:
        controller: What to write.
        path: The file. Its folder is made if need be.
        overwrite: Replace the file if it exists.
    """
    network = controller.network
    tensors = {f"recording.{name}": values for name, values in vars(controller.recording).items()}
    for prefix, layer in zip(_prefixes(len(network.hidden)), network.layers, strict=True):
        named = {"weight": layer.weight, "bias": layer.bias, "recurrent": layer.recurrent}
        named |= layer.neurons.parameters()
        tensors |= {f"{prefix}.{name}": np.asarray(each) for name, each in named.items() if each is not None}
    if network.ranges:
        tensors |= {f"ranges.{name}": values for name, values in vars(network.ranges).items()}
    contents = Contents(
        dt=controller.dt,
        readings=network.readings,
        actions=network.actions,
        origin=controller.origin,
        **(layers := _layer_contents(network)),
    )
    # What could not be read back is never written.
    own = [layer.neurons.model for layer in network.hidden if isinstance(layer.neurons, Own)]
    _assemble(contents, _Tensors(tensors), own)
    header = contents.model_dump(mode="json", include=contents.model_fields_set)
    for reading in header["readings"]:
        if not reading["shape"]:
            del reading["shape"]
    for action in header["actions"]:
        if action["safe"] is None:
            del action["safe"]
    version = 4 if _is_guarded(network) else 2 if "resets" in layers else 3
    replace(FORMAT, version=version).write(Path(path), header, tensors, overwrite=overwrite)


def _is_guarded(network: Network) -> bool:
    """Such a file needs version 4, so that a reader which would run it with no guard refuses it."""
    return bool(network.ranges) or any(action.safe is not None for action in network.actions)


def _layer_contents(network: Network) -> dict[str, Any]:
    """The fields of `Contents` that describe the layers: those of version 2, wherever they serve."""
    models = [{"kind": layer.neurons.kind, **layer.neurons.options()} for layer in network.hidden]
    resets = [reset for model in models for reset, known in MODELS_BY_RESET.items() if model == known]
    plain = all(layer.neurons.initial is None and layer.recurrent is None for layer in network.layers)
    if (
        plain
        and len(resets) == len(models)
        and not (network.has_memory or network.convolutions or _is_guarded(network))
    ):
        return {"resets": resets}
    convolutions = [layer.convolution for layer in network.hidden[: network.convolutions]]
    return {"neurons": models, "feedback": network.feedback} | (
        {"convolutions": convolutions} if convolutions else {}
    )


def read(path: Path, own: Sequence[OwnModel] = ()) -> Controller:
    """`own` has the code of the user's own neuron models, in the order of their layers."""
    header, tensors = FORMAT.read(path)
    for tensor in tensors.values():
        tensor.flags.writeable = False
    with _valid(path):
        contents = Contents.model_validate(header)
    _require_code(
        path, [str(model.get("name")) for model in contents.neurons if model.get("kind") == Own.kind], own
    )
    with _valid(path):
        controller = replace(_assemble(contents, _Tensors(tensors), own), path=path.absolute())
    if own and (step := controller.first_departure()) is not None:
        raise SpikeloopError(
            f"With this network, {path} departs from its recorded episode at step {step}. Give "
            f"{own[0].name} the code and the constants that it was trained with."
        )
    return controller


@contextmanager
def _valid(path: Path) -> Iterator[None]:
    try:
        yield
    except pydantic.ValidationError as error:
        raise SpikeloopError(f"{path} is not a valid controller. {first_problem(error)}") from None
    except SpikeloopError as error:
        raise SpikeloopError(f"{path} is not a valid controller. {error}") from None


def _require_code(path: Path, needed: list[str], own: Sequence[OwnModel]) -> None:
    if needed and not own:
        raise SpikeloopError(
            f"{path} has your own {needed[0]} neurons, and a file holds no code. Open it in Python with "
            "spikeloop.load(path, network=...), and pass on the controller."
        )
    if (given := [model.name for model in own]) != needed:
        raise SpikeloopError(
            f"The network given has your own neurons {', '.join(given)}, but {path} was trained with "
            f"{', '.join(needed) or 'none'}."
        )


class _Tensors(dict[str, np.ndarray]):
    def take(self, name: str, *shape: int | None) -> np.ndarray:
        """It must be there, be finite, and have this shape, in which None is any size."""
        if name not in self:
            raise SpikeloopError(f"The tensor {name} is missing.")
        tensor = self[name]
        if tensor.ndim != len(shape) or any(
            want not in (None, n) for want, n in zip(shape, tensor.shape, strict=True)
        ):
            raise SpikeloopError(
                f"The tensor {name} has the shape {tensor.shape}, which does not fit the others."
            )
        if not np.isfinite(tensor).all():
            raise SpikeloopError(f"The tensor {name} is not finite.")
        if is_time_constant(name) and (tensor <= 0).any():
            raise SpikeloopError(f"The tensor {name} is not positive.")
        return tensor


def _assemble(contents: Contents, tensors: _Tensors, own: Sequence[OwnModel]) -> Controller:
    models = contents.neurons or [MODELS_BY_RESET[reset] for reset in contents.resets]
    if len(models) < max(1, len(contents.convolutions)):
        raise SpikeloopError("It has no hidden layer, or fewer than convolutions.")
    values, actions, code = value_count(contents.readings), len(contents.actions), iter(own)
    image = image_of(contents.readings) if contents.convolutions else (0, 0, 0)
    others, width = values + actions * contents.feedback - math.prod(image), 0
    layers = []
    for prefix, model, convolution in zip_longest(
        _prefixes(len(models)), [*models, READOUT], contents.convolutions
    ):
        if convolution is None:
            weight, others = tensors.take(f"{prefix}.weight", width + others, None), 0
            width = weight.shape[1]
        elif convolution.image == image:
            weight = tensors.take(f"{prefix}.weight", convolution.fan_in, None)
            width = math.prod(image := (*convolution.positions, weight.shape[1]))
        else:
            raise SpikeloopError(f"The convolution of {prefix} does not fit its input.")
        bias, name = tensors.take(f"{prefix}.bias", width), f"{prefix}.recurrent"
        recurrent = tensors.take(name, width, width) if name in tensors else None
        neurons = _neurons(tensors, prefix, model, width, code)
        layers.append(Layer(weight, bias, neurons, recurrent, convolution))
    *hidden, readout = layers
    if readout.size % actions or not readout.size:
        raise SpikeloopError(f"The tensor readout.weight has {readout.size} columns, for {actions} actions.")
    ranges = _ranges(tensors, values) if any(name.startswith("ranges.") for name in tensors) else None
    network = Network(contents.readings, tuple(hidden), readout, contents.actions, contents.feedback, ranges)
    readings = tensors.take("recording.readings", None, values)
    recording = Recording(
        readings,
        tensors.take("recording.spikes", len(readings), sum(network.hidden_sizes)),
        tensors.take("recording.actions", len(readings), actions),
    )
    return Controller(network, contents.dt, recording, contents.origin)


def _ranges(tensors: _Tensors, values: int) -> Ranges:
    ranges = Ranges(*(tensors.take(f"ranges.{each.name}", 2, values) for each in fields(Ranges)))
    for name, (low, high) in {"trained": ranges.trained, "steady": ranges.steady}.items():
        if (np.diff([ranges.limits[0], low, high, ranges.limits[1]], axis=0) < 0).any():
            raise SpikeloopError(f"The tensor ranges.{name} is not a range within ranges.limits.")
    return ranges


def _neurons(tensors: _Tensors, prefix: str, model: Model, size: int, code: Iterator[OwnModel]) -> Neurons:
    options = dict(model)
    require_known([kind := str(options.pop("kind", None))], NEURON_MODELS, "neuron model")
    if kind == Own.kind:
        start = f"{prefix}.{PREFIX}"
        learned = {
            name.removeprefix(start): tensors.take(name, size) for name in tensors if name.startswith(start)
        }
        return Own(learned, next(code))
    parameters = {
        each.name: tensors.take(f"{prefix}.{each.name}", size)
        for each in neuron_model(kind).parameter_fields()
        if each.default is not None or f"{prefix}.{each.name}" in tensors
    }
    try:
        return neuron_model(kind)(**parameters | options)
    except TypeError:
        raise SpikeloopError(f"The options of {prefix} are not those of a {kind} layer.") from None


def _prefixes(hidden_layers: int) -> list[str]:
    return [*(f"hidden.{index}" for index in range(hidden_layers)), "readout"]
