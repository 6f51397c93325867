"""The controller file. `docs/controller-file.md` describes it for other readers."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from spikeloop._util.archive import Format
from spikeloop._util.errors import SpikeloopError, first_problem, require_known
from spikeloop.controller.controller import Controller, Origin, Recording
from spikeloop.controller.network import Layer, Network
from spikeloop.controller.neurons import NEURON_MODELS, neuron_model
from spikeloop.controller.signals import Action, Reading, value_count

FORMAT = Format("controller", version=3)

Model = dict[str, str | bool | float]
"""The `kind` of a layer's neurons, and their options."""
MODELS_BY_RESET: dict[str | None, Model] = {
    "zero": {"kind": "lif", "reset": "zero"},
    "subtract": {"kind": "lif", "reset": "subtract"},
    None: {"kind": "relu"},
}
"""Version 2 names a model by its reset. It is still written wherever it serves, as more readers know it."""


class Contents(pydantic.BaseModel, extra="forbid"):
    """All that is not a tensor."""

    dt: float = pydantic.Field(gt=0, allow_inf_nan=False)
    readings: tuple[Reading, ...] = pydantic.Field(min_length=1)
    actions: tuple[Action, ...] = pydantic.Field(min_length=1)
    resets: tuple[Literal["zero", "subtract"] | None, ...] = ()
    neurons: tuple[Model, ...] = ()
    feedback: bool = False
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
        named = {"weight": layer.weight, "bias": layer.bias, **layer.neurons.parameters()}
        tensors |= {f"{prefix}.{name}": np.asarray(values) for name, values in named.items()}
    models = [{"kind": layer.neurons.kind, **layer.neurons.options()} for layer in network.hidden]
    resets = [reset for model in models for reset, known in MODELS_BY_RESET.items() if model == known]
    plain = len(resets) == len(models) and all(layer.neurons.initial is None for layer in network.layers)
    plain = plain and not network.feedback and network.banks == 1
    contents = Contents.model_validate(
        {
            "dt": controller.dt,
            "readings": network.readings,
            "actions": network.actions,
            "origin": controller.origin,
        }
        | ({"resets": resets} if plain else {"neurons": models, "feedback": network.feedback})
    )
    _assemble(contents, tensors)  # What could not be read back is never written.
    header = contents.model_dump(mode="json", exclude={"neurons", "feedback"} if plain else {"resets"})
    replace(FORMAT, version=2 if plain else FORMAT.version).write(
        Path(path), header, tensors, overwrite=overwrite
    )


def read(path: Path) -> Controller:
    contents, tensors = FORMAT.read(path)
    for tensor in tensors.values():
        tensor.flags.writeable = False
    try:
        return replace(_assemble(Contents.model_validate(contents), tensors), path=path.absolute())
    except pydantic.ValidationError as error:
        raise SpikeloopError(f"{path} is not a valid controller. {first_problem(error)}") from None
    except SpikeloopError as error:
        raise SpikeloopError(f"{path} is not a valid controller. {error}") from None


def _assemble(contents: Contents, tensors: Mapping[str, np.ndarray]) -> Controller:
    def take(name: str, *shape: int | None) -> np.ndarray:
        if name not in tensors:
            raise SpikeloopError(f"The tensor {name} is missing.")
        tensor = tensors[name]
        if tensor.ndim != len(shape) or any(
            want not in (None, n) for want, n in zip(shape, tensor.shape, strict=True)
        ):
            raise SpikeloopError(
                f"The tensor {name} has the shape {tensor.shape}, which does not fit the others."
            )
        if not np.isfinite(tensor).all():
            raise SpikeloopError(f"The tensor {name} is not finite.")
        return tensor

    def take_layer(prefix: str, model: Model, inputs: int, size: int | None) -> Layer:
        options, weight = dict(model), take(f"{prefix}.weight", inputs, size)
        require_known([kind := str(options.pop("kind", None))], NEURON_MODELS, "neuron model")
        parameters = {
            each.name: take(f"{prefix}.{each.name}", weight.shape[1])
            for each in neuron_model(kind).parameter_fields()
            if each.default is not None or f"{prefix}.{each.name}" in tensors
        }
        for name, values in parameters.items():
            if name.endswith("tau") and (values <= 0).any():
                raise SpikeloopError(f"The tensor {prefix}.{name} is not positive.")
        try:
            neurons = neuron_model(kind)(**parameters | options)
        except TypeError:
            raise SpikeloopError(f"The options of {prefix} are not those of a {kind} layer.") from None
        return Layer(weight, take(f"{prefix}.bias", weight.shape[1]), neurons)

    if not (models := contents.neurons or [MODELS_BY_RESET[reset] for reset in contents.resets]):
        raise SpikeloopError("It has no hidden layer.")
    values, actions = value_count(contents.readings), len(contents.actions)
    sizes, hidden = [values + actions * contents.feedback], []
    for prefix, model in zip(_prefixes(len(models)), models, strict=False):
        hidden.append(take_layer(prefix, model, sizes[-1], None))
        sizes.append(hidden[-1].size)
    readout = take_layer("readout", {"kind": "li"}, sizes[-1], None)
    if readout.size % actions or not readout.size:
        raise SpikeloopError(f"The tensor readout.weight has {readout.size} columns, for {actions} actions.")
    readings = take("recording.readings", None, values)
    recording = Recording(
        readings,
        take("recording.spikes", len(readings), sum(sizes[1:])),
        take("recording.actions", len(readings), actions),
    )
    network = Network(contents.readings, tuple(hidden), readout, contents.actions, contents.feedback)
    return Controller(network, contents.dt, recording, contents.origin)


def _prefixes(hidden_layers: int) -> list[str]:
    return [*(f"hidden.{index}" for index in range(hidden_layers)), "readout"]
