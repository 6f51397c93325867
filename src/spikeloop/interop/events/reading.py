"""Any event file, packet by packet, with its sensor's size. It is never held whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.interop.events.aedat4 import open_aedat
from spikeloop.interop.events.event_stream import open_es
from spikeloop.interop.events.event_tables import open_event_table
from spikeloop.interop.events.layout import EVENT, MICROSECONDS
from spikeloop.interop.events.prophesee import open_dat, open_evt
from spikeloop.interop.events.sources import DamageError, EventSource, Sensor

AEDAT = ".aedat4", ".aedat"
READERS = {".raw": open_evt, ".evt": open_evt, ".dat": open_dat, ".es": open_es} | dict.fromkeys(
    (".csv", ".tsv", ".txt"), open_event_table
)
LONGEST_PAUSE = 600 * MICROSECONDS
MOST_HELD = 2**18
"""So many events may wait for a late one."""
_BYTES = np.dtype((np.void, EVENT.itemsize))
"""NumPy joins these several times faster than it does records."""


@dataclass(frozen=True)
class EventFile:
    path: Path
    sensor: Sensor
    source: EventSource

    def packets(self) -> Iterator[np.ndarray]:
        """In order of time. A packet waits until no late event can belong in it."""
        held: list[np.ndarray] = []
        for packet, ordered in self._checked():
            held.append(packet)
            if not ordered:
                events = np.concatenate([each.view(_BYTES) for each in held]).view(EVENT)
                events = events.take(events["t"].argsort(kind="stable"))
                held = np.array_split(events, min(len(held), len(events)))
            settled = int(held[-1]["t"][-1]) - self.source.jitter
            while held and (int(held[0]["t"][-1]) <= settled or sum(map(len, held[1:])) > MOST_HELD):
                yield held.pop(0)
        yield from held

    def _checked(self) -> Iterator[tuple[np.ndarray, bool]]:
        """Each packet, and whether all its events are in order."""
        count, latest = 0, 0
        try:
            for packet in filter(len, self.source.packets(self.sensor)):
                self._require_on_sensor(packet, count)
                times = packet["t"].astype(np.int64)
                reached = np.maximum.accumulate(np.append(latest if count else times[0], times))
                gaps = times - reached[:-1]
                if (wrong := (gaps < -self.source.jitter) | (gaps > LONGEST_PAUSE) | (times < 0)).any():
                    at = int(wrong.argmax())
                    raise SpikeloopError(
                        f"In {self.path}, the time jumps {'back' if gaps[at] < 0 else 'on'} from "
                        f"{reached[at] / MICROSECONDS:.6f} to {times[at] / MICROSECONDS:.6f} s at event "
                        f"{count + at + 1:,}. Events must be in order, from 0 s on and at most "
                        f"{LONGEST_PAUSE // MICROSECONDS} s apart. Sort them, or split the file there."
                    )
                count, latest = count + len(packet), int(reached[-1])
                yield packet, gaps.min() >= 0
        except DamageError as error:
            after = f"after {count:,} events, the last at {latest / MICROSECONDS:.6f} s"
            raise _damaged(self.path, after if count else "before its first event", error) from None

    def _require_on_sensor(self, packet: np.ndarray, count: int) -> None:
        width, height = self.sensor
        if (outside := (packet["x"] >= width) | (packet["y"] >= height)).any():
            event = packet[at := int(outside.argmax())]
            raise SpikeloopError(
                f"{self.path} has an event outside a sensor of {width}x{height}: event {count + at + 1:,} is "
                f"at x = {event['x']}, y = {event['y']}. The size is wrong, or the file is damaged."
            )


def open_events(path: Path, sensor: Sensor | None, stream: str | None = None) -> EventFile:
    """`sensor` is for a file that does not state its own, and `stream` for one with several cameras."""
    if not path.is_file():
        raise SpikeloopError(f"There is no event file at {path}.")
    if (suffix := path.suffix.lower()) not in (*AEDAT, *READERS):
        raise SpikeloopError(
            f"{path} is of no known kind. Its name must end in {', '.join([*AEDAT, *READERS])}."
        )
    if stream is not None and suffix not in AEDAT:
        raise SpikeloopError(f"{path} holds one camera, as only AEDAT4 has streams. Leave out --stream.")
    try:
        source = open_aedat(path, stream) if suffix in AEDAT else READERS[suffix](path)
    except DamageError as error:
        raise _damaged(path, "in its header", error) from None
    stated = source.sensor
    if stated and max(stated) >= 2**16:
        raise SpikeloopError(f"{path} states a sensor of {stated[0]}x{stated[1]}, which no camera has.")
    if stated and sensor and stated != sensor:
        raise SpikeloopError(f"{path} states a sensor of {stated[0]}x{stated[1]}. Leave out --sensor.")
    if not (size := stated or sensor):
        raise SpikeloopError(f"{path} does not state its sensor's size. Give it, as in --sensor 640x480.")
    return EventFile(path, size, source)


def _damaged(path: Path, where: str, error: DamageError) -> SpikeloopError:
    cause = " ".join(str(error).split())[:200]
    return SpikeloopError(f"{path} is truncated or damaged: it breaks {where} ({cause}).")
