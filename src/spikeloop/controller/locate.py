"""From what a user names to a controller."""

import warnings
from os import PathLike
from pathlib import Path

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.controller import Controller
from spikeloop.controller.file import read
from spikeloop.controller.neurons.own import own_models

FILE_NAME = "controller.safetensors"
CHECKPOINT_NAME = "checkpoint.safetensors"
SHIPPED = Path(__file__).parent.parent / "shipped"

Source = Controller | str | PathLike[str]


def shipped(name: str) -> Controller:
    return read(SHIPPED / f"{name}.safetensors")


def load(source: Source, *, network: object = None) -> Controller:
    """Open a controller. This never runs code from the file, and needs no JAX.

    Args:
        source: A controller file, a run's folder, the name of a built-in world for the shipped controller,
            or a controller, which is returned as it is.
        network: The `nn.Sequential` that it was trained with. Only a neuron model of your own needs it.
    """
    if isinstance(source, Controller):
        return source
    path = Path(source)
    names = sorted(file.stem for file in SHIPPED.glob("*.safetensors"))
    if isinstance(source, str) and source in names:
        if path.is_file() or (path / FILE_NAME).exists():
            raise SpikeloopError(
                f"{source!r} is both a shipped controller and yours in this folder. Write ./{source} for "
                "yours, or rename it."
            )
        return shipped(source)
    if path.is_dir():
        if not (path / FILE_NAME).exists():
            raise SpikeloopError(
                f"The folder {path} holds no {FILE_NAME}. If its run was stopped, repeat the train command."
            )
        if (path / CHECKPOINT_NAME).exists():
            warnings.warn(
                f"The run in {path} is unfinished, so this is the controller that it will replace.",
                stacklevel=2,
            )
        return read(path / FILE_NAME, own_models(network))
    if path.suffix.lower() == ".py":
        raise SpikeloopError(
            f"{path} is a world, not a controller. Give the folder of its run, such as runs/{path.stem}-0."
        )
    if not path.is_file():
        raise SpikeloopError(
            f"There is no controller at {path}. Give a file, a run's folder, or one of: {', '.join(names)}."
        )
    return read(path, own_models(network))
