"""The controller file. `docs/controller-file.md` describes it for other readers."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pydantic

from spikeloop._util.archive import Format
from spikeloop._util.errors import SpikeloopError, first_problem
from spikeloop.controller.controller import Controller, Origin, Recording
from spikeloop.controller.network import Layer, Network, RectifierLayer, Reset, SpikingLayer
from spikeloop.controller.signals import Action, Reading, value_count

FORMAT = Format("controller", version=3)


class Contents(pydantic.BaseModel, extra="forbid"):
    """All that is not a tensor."""

    dt: float = pydantic.Field(gt=0, allow_inf_nan=False)
    readings: tuple[Reading, ...] = pydantic.Field(min_length=1)
    actions: tuple[Action, ...] = pydantic.Field(min_length=1)
    resets: tuple[Reset | None, ...] = pydantic.Field(min_length=1)
    """None for a layer that does not spike."""
    origin: Origin


def save(controller: Controller, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `controller` to `path`, atomically."""
    network = controller.network
    contents = Contents(
        dt=controller.dt,
        readings=network.readings,
        actions=network.actions,
        resets=tuple(layer.reset if isinstance(layer, SpikingLayer) else None for layer in network.hidden),
        origin=controller.origin,
    )
    parts: dict[str, object] = {f"hidden.{index}": layer for index, layer in enumerate(network.hidden)}
    parts |= {"readout": network.readout, "recording": controller.recording}
    tensors = {
        f"{prefix}.{name}": np.asarray(value)
        for prefix, part in parts.items()
        for name, value in vars(part).items()
        if name != "reset" and value is not None
    }
    _assemble(contents, tensors)  # Never write what could not be read back.
    # Earlier releases can open whatever needs nothing from version 3.
    written = FORMAT if network.foreign else replace(FORMAT, version=2)
    written.write(Path(path), contents.model_dump(mode="json"), tensors, overwrite=overwrite)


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

    def take_layer(prefix: str, inputs: int, size: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weight = take(f"{prefix}.weight", inputs, size)
        tau = take(f"{prefix}.tau", weight.shape[1])
        if (tau <= 0).any():
            raise SpikeloopError(f"The tensor {prefix}.tau is not positive.")
        return weight, take(f"{prefix}.bias", tau.size), tau

    def take_initial(prefix: str, size: int) -> np.ndarray | None:
        return take(f"{prefix}.initial", size) if f"{prefix}.initial" in tensors else None

    sizes = [value_count(contents.readings)]
    hidden: list[SpikingLayer | RectifierLayer] = []
    for index, reset in enumerate(contents.resets):
        weight, bias, tau = take_layer(f"hidden.{index}", sizes[-1], None)
        if reset is None:
            hidden.append(RectifierLayer(weight, bias, tau))
        else:
            threshold = take(f"hidden.{index}.threshold", tau.size)
            initial = take_initial(f"hidden.{index}", tau.size)
            hidden.append(SpikingLayer(weight, bias, tau, threshold, reset, initial=initial))
        sizes.append(tau.size)
    outputs = len(contents.actions)
    readout = Layer(*take_layer("readout", sizes[-1], outputs), initial=take_initial("readout", outputs))
    readings = take("recording.readings", None, sizes[0])
    recording = Recording(
        readings,
        take("recording.spikes", len(readings), sum(sizes[1:])),
        take("recording.actions", len(readings), len(contents.actions)),
    )
    network = Network(contents.readings, tuple(hidden), readout, contents.actions)
    return Controller(network, contents.dt, recording, contents.origin)
