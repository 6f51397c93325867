"""From a sensor's events to a controller's: binned to its step, and pooled to its pixels."""

from collections.abc import Iterator

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.interop.events.layout import EVENT
from spikeloop.interop.events.reading import EventFile


class Pool:
    """Hands out a recording's events in order of time."""

    def __init__(self, file: EventFile, camera: tuple[int, int], least_share: float) -> None:
        if any(theirs < ours for theirs, ours in zip(file.sensor, camera, strict=True)):
            sizes = ["x".join(map(str, each)) for each in (file.sensor, camera)]
            raise SpikeloopError(
                f"The sensor of {file.path} is {sizes[0]}, smaller than the controller's {sizes[1]}."
            )
        self._column, self._row = (
            np.arange(theirs) * ours // theirs for theirs, ours in zip(file.sensor, camera, strict=True)
        )
        self._least = np.maximum(1, least_share * np.outer(np.bincount(self._row), np.bincount(self._column)))
        self._packets, self._waiting = file.packets(), np.zeros(0, EVENT)
        self.taken = 0

    @property
    def next_time(self) -> int | None:
        """None once the file has ended."""
        if not len(self._waiting):
            self._waiting = next(self._packets, self._waiting)
        return int(self._waiting["t"][0]) if len(self._waiting) else None

    def before(self, time: float) -> Iterator[np.ndarray]:
        while (first := self.next_time) is not None and first < time:
            count = np.count_nonzero(self._waiting["t"] < time)
            events, self._waiting = self._waiting[:count], self._waiting[count:]
            self.taken += len(events)
            yield events

    def frame(self, time: int) -> np.ndarray:
        """The events before `time`, as 1 for ON and -1 for OFF. Within a pixel, opposite ones cancel."""
        net = np.zeros(self._least.shape)
        for events in self.before(time):
            pixels = self._row[events["y"]] * net.shape[1] + self._column[events["x"]]
            net += np.bincount(pixels, 2.0 * events["on"] - 1, net.size).reshape(net.shape)
        return np.sign(net) * (np.abs(net) >= self._least)
