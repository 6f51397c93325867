"""The geometry of a convolution, and how readings that have a shape become its image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller.neurons.base import Values
from spikeloop.controller.signals import Reading, summarise

Pair = tuple[int, int]
Image = tuple[int, int, int]
"""Rows, columns and channels. As a vector, an image is in that order, with its channels innermost."""


@dataclass(frozen=True)
class Convolution:
    """A layer's weights have a row for each row, column and channel of the kernel, in that order."""

    image: Image
    kernel: Pair
    strides: Pair
    padding: tuple[Pair, Pair]
    """The zeros before and after the rows, and before and after the columns."""

    def __post_init__(self) -> None:
        if min(*self.image, *self.kernel, *self.strides) < 1 or np.min(self.padding) < 0:
            raise SpikeloopError("A convolution needs positive sizes and strides, and no negative padding.")
        if min(self.positions) < 1:
            raise SpikeloopError(f"The kernel {self.kernel} is larger than its image, {self.image[:2]}.")

    @property
    def positions(self) -> Pair:
        """The rows and the columns of its output."""
        rows, columns = (
            (size + sum(padding) - kernel) // stride + 1
            for size, padding, kernel, stride in zip(
                self.image[:2], self.padding, self.kernel, self.strides, strict=True
            )
        )
        return rows, columns

    @property
    def fan_in(self) -> int:
        return math.prod(self.kernel) * self.image[2]

    def patches(self, signal: Values, xp: ModuleType = np) -> Values:
        """From an image as a vector to `[position, fan_in]`."""
        padded = xp.pad(signal.reshape(self.image), (*self.padding, (0, 0)))
        (rows, columns), (down, across) = self.positions, self.strides
        shifted = [
            padded[row : row + rows * down : down, column : column + columns * across : across]
            for row, column in np.ndindex(*self.kernel)
        ]
        return xp.concatenate(shifted, axis=-1).reshape(rows * columns, -1)

    def sources(self) -> np.ndarray:
        """Which value of the image each entry of `patches` is, or −1 in the padding."""
        return self.patches(np.arange(1, 1 + math.prod(self.image))) - 1


def image_of(readings: Sequence[Reading]) -> Image:
    """The readings that have a shape, one behind the other as channels."""
    shapes = {each.name: _as_image(each.shape) for each in readings if each.shape}
    if not shapes:
        raise SpikeloopError(
            f"A convolution needs a reading that has a shape, and none of these has: {summarise(readings)}. "
            "Declare one as in Reading('image', shape=(rows, columns))."
        )
    (rows, columns), *others = {shape[:2] for shape in shapes.values()}
    if others:
        raise SpikeloopError(
            f"For a convolution, the readings {', '.join(shapes)} need the same rows and columns."
        )
    return rows, columns, sum(shape[2] for shape in shapes.values())


def image_and_others(readings: Sequence[Reading], inputs: Values, xp: ModuleType) -> tuple[Values, Values]:
    """Split a network's inputs. What follows the readings in them goes with the others."""
    *parts, beyond = xp.split(inputs, np.cumsum([each.count for each in readings]))
    pairs = list(zip(readings, parts, strict=True))
    channels = [part.reshape(_as_image(each.shape)) for each, part in pairs if each.shape]
    others = [part for each, part in pairs if not each.shape]
    return xp.concatenate(channels, axis=-1).ravel(), xp.concatenate([*others, beyond])


def _as_image(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A line of values, such as a lidar's, is one row."""
    return {1: (1, *shape, 1), 2: (*shape, 1)}.get(len(shape), shape)
