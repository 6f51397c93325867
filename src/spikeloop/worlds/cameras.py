"""Sizes of cameras, and how a controller's readings form an image. Nothing here needs JAX."""

import re
from numbers import Integral

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller
from spikeloop.controller.signals import summarise

RESOLUTION = 24, 12
"""The racer's, unless it is given another."""
MOST_PIXELS = 128 * 128

Size = tuple[int, int] | str


def checked_size(size: object, what: str) -> tuple[int, int]:
    """From a pair, or from text such as 48x24."""
    sizes = size if isinstance(size, tuple | list) else ()
    if isinstance(size, str) and (
        found := re.fullmatch(r"\(?(\d{1,9})\s*[x×,]\s*(\d{1,9})\)?", size.strip(), re.I)
    ):
        sizes = [int(each) for each in found.groups()]
    if not (len(sizes) == 2 and all(isinstance(each, Integral) and 2 <= int(each) < 2**16 for each in sizes)):
        raise SpikeloopError(
            f"The {what} is columns by rows, from 2 to 65,535 of each, as in --{what} 48x24. "
            f"It cannot be {size}."
        )
    return int(sizes[0]), int(sizes[1])


def checked_resolution(size: object) -> tuple[int, int]:
    columns, rows = checked_size(size, "resolution")
    if columns * rows > MOST_PIXELS:
        raise SpikeloopError(f"The camera can have {MOST_PIXELS:,} pixels, and {columns} by {rows} is more.")
    return columns, rows


def resolution_of(controller: Controller) -> tuple[int, int]:
    """That of the racer which a controller trained in."""
    return checked_resolution(controller.origin.parameters.get("resolution", RESOLUTION))


def camera_of(controller: Controller) -> tuple[int, int]:
    """The columns and rows of a controller that reads as the racer does."""
    columns, rows = resolution_of(controller)
    found = [(each.name, each.count) for each in controller.network.readings]
    if found != [("on", columns * rows), ("off", columns * rows), ("speed", 1)]:
        raise SpikeloopError(
            "Event files need a controller with the racer's readings, and this one reads "
            f"{summarise(controller.network.readings)}."
        )
    return columns, rows


def turned(images: np.ndarray) -> np.ndarray:
    """An image counts from the far left, and the readings from the near right. It turns either way."""
    return images[..., ::-1, ::-1]
