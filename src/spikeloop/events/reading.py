"""Any event file, packet by packet, with its sensor's size. It is never held whole."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikeloop.errors import SpikeloopError
from spikeloop.events.event_tables import packets_of_table, sensor_of_table
from spikeloop.events.layout import MICROSECONDS, faery
from spikeloop.events.truncation import header_of, loose_bytes

KINDS = {".aedat4": "aedat", ".aedat": "aedat", ".raw": "evt", ".evt": "evt", ".dat": "dat", ".es": "es"}
TABLES = ".csv", ".tsv", ".txt"
UNSTATED = 2047, 2039
"""What faery is told to fall back on: no sensor has this size."""
VERSIONS = {"evt": rb"(?im)^% *(?:evt|format) +\S", "dat": rb"(?im)^% *version +\d"}
LONGEST_PAUSE = 600 * MICROSECONDS


@dataclass(frozen=True)
class EventFile:
    path: Path
    sensor: tuple[int, int]

    def packets(self) -> Iterator[np.ndarray]:
        """In order of time, which is checked."""
        count, last = 0, None
        for packet in self._unchecked():
            if not len(packet):
                continue
            times = packet["t"].astype(np.int64)
            gaps = np.diff(times, prepend=times[0] if last is None else last)
            if (wrong := (gaps < 0) | (gaps > LONGEST_PAUSE)).any():
                at = int(wrong.argmax())
                raise SpikeloopError(
                    f"In {self.path}, the time jumps by {gaps[at] / MICROSECONDS:+g} s at event "
                    f"{count + at + 1:,}. Events must be in order, and at most "
                    f"{LONGEST_PAUSE // MICROSECONDS} s apart."
                )
            count, last = count + len(packet), int(times[-1])
            yield packet

    def _unchecked(self) -> Iterator[np.ndarray]:
        if self.path.suffix.lower() in TABLES:
            yield from packets_of_table(self.path, self.sensor)
            return
        count, last = 0, 0

        def where() -> str:
            return (
                f"after {count:,} events, the last at {last / MICROSECONDS:.6f} s"
                if count
                else "before its first event"
            )

        try:
            for packet in _decoder(self.path, self.sensor):
                count, last = count + len(packet), int(packet["t"][-1]) if len(packet) else last
                yield packet
        except RuntimeError as error:
            if "overflow" in str(error):
                size = "x".join(map(str, self.sensor))
                raise SpikeloopError(
                    f"{self.path} has an event outside a sensor of {size}: {error}."
                ) from None
            raise SpikeloopError(
                f"{self.path} is truncated or damaged: it breaks {where()} ({error})."
            ) from None
        if loose := loose_bytes(self.path, KINDS[self.path.suffix.lower()]):
            byte = self.path.stat().st_size - loose
            raise SpikeloopError(
                f"{self.path} is truncated: it breaks within an event at byte {byte:,}, {where()}."
            )


def open_events(path: Path, sensor: tuple[int, int] | None) -> EventFile:
    """`sensor` is for a file that does not state its own."""
    if not path.is_file():
        raise SpikeloopError(f"There is no event file at {path}.")
    if (suffix := path.suffix.lower()) not in (*KINDS, *TABLES):
        raise SpikeloopError(
            f"{path} is of no known kind. Its name must end in {', '.join([*KINDS, *TABLES])}."
        )
    stated = sensor_of_table(path) if suffix in TABLES else _stated_sensor(path, KINDS[suffix])
    if stated and sensor and stated != sensor:
        raise SpikeloopError(f"{path} states a sensor of {stated[0]}x{stated[1]}. Leave out --sensor.")
    if not (size := stated or sensor):
        raise SpikeloopError(f"{path} does not state its sensor's size. Give it, as in --sensor 640x480.")
    return EventFile(path, size)


def _stated_sensor(path: Path, kind: str) -> tuple[int, int] | None:
    # Faery would assume a version too, and another's events decode as noise.
    if kind in VERSIONS and not re.search(VERSIONS[kind], header_of(path)):
        raise SpikeloopError(
            f"{path} is truncated or not {kind.upper()}: it has no header that gives its version."
        )
    faery()
    try:
        width, height = _decoder(path, UNSTATED).dimensions()
    except Exception as error:  # Faery raises the base class.
        raise SpikeloopError(
            f"{path} is truncated or not {kind.upper()}: it breaks in its header ({error})."
        ) from None
    return None if (width, height) == UNSTATED else (width, height)


def _decoder(path: Path, sensor: tuple[int, int]) -> Any:
    return faery().file_decoder.Decoder(
        path, dimensions_fallback=sensor, file_type=KINDS[path.suffix.lower()]
    )
