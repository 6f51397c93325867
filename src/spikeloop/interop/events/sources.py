"""What the reader of each format hands over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

Sensor = tuple[int, int]


class EventSource(NamedTuple):
    sensor: Sensor | None
    """None if the file does not state it."""
    packets: Callable[[Sensor], Iterator[np.ndarray]]
    """Given the sensor, it yields the events with the times that the file holds, in order or not."""
    jitter: int = 1000
    """A camera may deliver an event so many microseconds late."""


class DamageError(Exception):
    """The file cannot be decoded any further. The text says why."""


@contextmanager
def decoding() -> Iterator[None]:
    """Goes round calls of the decoders that are written in Rust."""
    try:
        yield
    except BaseException as error:
        # A panic is no Exception, and its class cannot be imported.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise DamageError(str(error)) from None
        raise
