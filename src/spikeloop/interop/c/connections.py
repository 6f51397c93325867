"""What each layer reads, as pointers in C with the weights for each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikeloop.controller import Network
from spikeloop.controller.convolution import Convolution, image_of
from spikeloop.controller.fixed.numbers import LayerNumbers
from spikeloop.controller.signals import value_count
from spikeloop.interop.c.state import part, shifted
from spikeloop.interop.c.text import braced, listed


class Source(NamedTuple):
    """Inputs that lie side by side in memory."""

    title: str
    pointer: str
    size: int
    spiking: bool = False
    channels: int = 0
    """Of an image."""


class Connection(NamedTuple):
    source: Source
    weight: np.ndarray
    convolution: Convolution | None = None

    def table(self, suffix: str) -> str:
        """Its constants, whose names end in `suffix`."""
        rows, columns = self.weight.shape
        text = f"static const synapse weights_{suffix}[] = {{\n"
        text += f"    /* From {self.source.title}: {rows} rows of {columns} */\n"
        text += "\n".join(map(listed, self.weight)) + "\n};\n"
        if shape := self.convolution:
            before = [padding[0] for padding in shape.padding]
            axes = zip(shape.image[:2], shape.positions, shape.kernel, shape.strides, before, strict=True)
            fields = [f"weights_{suffix}", shape.image[2], columns, *(braced(*axis) for axis in axes)]
            text += f"\nstatic const convolution kernel_{suffix} = {{\n{listed(fields)}\n}};\n"
        return text

    def call(self, suffix: str, to: str) -> str:
        """The statement that adds the weighted inputs to the array `to`."""
        _, pointer, size, spiking, _ = self.source
        if not self.convolution:
            function = "add_spikes" if spiking else "add_values"
            return f"    {function}({to}, {self.weight.shape[1]}, weights_{suffix}, {pointer}, {size});"
        array, _, start = pointer.partition(" + ")
        value = f"{array}[{shifted('i', int(start or 0))}]"
        return (
            f"    for (int i = 0; i < {size}; i++)\n        if ({value} != 0)\n"
            f"            convolve({to}, &kernel_{suffix}, i, {'SPIKE' if spiking else f'limited({value})'});"
        )


def connections(network: Network, index: int, numbers: LayerNumbers) -> list[Connection]:
    """All that add to the current of layer `index`."""
    shape, sources = network.layers[index].convolution, _sources(network, index)
    if shape:
        # Each image has the kernel's rows for its own channels.
        by_channel = numbers.weight.reshape(-1, shape.image[2], numbers.weight.shape[1])
        parts = np.split(by_channel, np.cumsum([each.channels for each in sources])[:-1], axis=1)
        forward = [
            Connection(each, np.vstack(list(rows)), replace(shape, image=(*shape.image[:2], each.channels)))
            for each, rows in zip(sources, parts, strict=True)
        ]
    else:
        parts = np.split(numbers.weight, np.cumsum([each.size for each in sources])[:-1])
        forward = list(map(Connection, sources, parts))
    if numbers.recurrent is None:
        return forward
    return [*forward, Connection(_output(network, index, "its own last step"), numbers.recurrent)]


def _sources(network: Network, index: int) -> list[Source]:
    """In the order of the rows of the layer's weights."""
    before = [_output(network, index - 1, f"layer {index}")] if index else []
    if index < network.convolutions:
        return before or _readings(network, images=True)
    if index > network.convolutions:
        return before
    last_actions = Source("the last actions", "last_actions", len(network.actions))
    return before + _readings(network, images=False) + [last_actions] * network.feedback


def _output(network: Network, index: int, title: str) -> Source:
    layer = network.layers[index]
    pointer = part(network, "spikes" if layer.neurons.spiking else "outputs", index)
    return Source(title, pointer, layer.size, layer.neurons.spiking, layer.weight.shape[1])


def _readings(network: Network, *, images: bool) -> list[Source]:
    """Each that has a shape, or else each run of those that have none."""
    sources: list[Source] = []
    for number, reading in enumerate(network.readings):
        if bool(reading.shape) != images:
            continue
        if sources and not (images or network.readings[number - 1].shape):
            sources[-1] = sources[-1]._replace(size=sources[-1].size + reading.count)
        else:
            pointer = shifted("readings", value_count(network.readings[:number]))
            sources.append(
                Source(pointer, pointer, reading.count, channels=image_of([reading])[2] if images else 0)
            )
    return sources
