"""Prophesee's formats: DAT, and EVT 2, 2.1 and 3.

Faery is not used for these, as it hides time that runs backwards and reads neither EVT 2.1 nor older DAT.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.interop.events.layout import EVENT
from spikeloop.interop.events.sources import DamageError, EventSource, Sensor

LONGEST_HEADER, CHUNK = 2**16, 2**15
_TEXT = rb"[\t\r -~\x80-\xff]"
HEADER = rb"(?:(?:%%%b*\n)*%%%b{3,}\n)?" % (_TEXT, _TEXT)
"""Lines that begin with %. The last must say something, or it may be the first event."""
DAT_2D, DAT_CD, DAT_TRIGGERS = 0, 12, 14
DAT_FIELDS = {"1": (9, 8), "2": (14, 14)}
"""By version: the bits of x and of y."""
TIME_HIGH = 8
ADDRESS_Y, ADDRESS_X, VECTOR_BASE, VECTOR_12, VECTOR_8, TIME_LOW = 0, 2, 3, 4, 5, 6
"""The other types of word in EVT 3."""
FIRST_LITTLE_ENDIAN_SYSTEM = 0x37

Chunks = Iterator[np.ndarray]


def open_evt(path: Path) -> EventSource:
    fields, start = _header(path)
    if not (name := fields.get("format") or fields.get("evt")):
        raise SpikeloopError(f"{path} has no header that gives its version of EVT, such as '% evt 3.0'.")
    version = name.removeprefix("evt").replace(".", "").removesuffix("0")
    system = fields.get("system_id", "")
    old = version == "21" and system.isdecimal() and 0 < int(system) < FIRST_LITTLE_ENDIAN_SYSTEM
    order = fields.get("endianness", "legacy" if old else "little")
    decoders: dict[str, tuple[str, Callable[[Chunks], Chunks]]] = {
        "2": ("<u4", _evt2),
        "21": ("<u8", partial(_evt21, swapped=order == "legacy")),
        "3": ("<u2", _evt3),
    }
    if version not in decoders or order not in ("little", "legacy"):
        raise SpikeloopError(
            f"{path} is in the format {name.upper()[:40]}, {order[:40]}-endian. Only little-endian EVT 2, "
            "2.1 and 3 can be read, so convert it to one of them or to DAT."
        )
    return _source(path, fields, start, *decoders[version])


def open_dat(path: Path) -> EventSource:
    fields, start = _header(path)
    if (version := fields.get("version", "").removesuffix(".0")) not in DAT_FIELDS:
        raise SpikeloopError(f"{path} has no header that gives its version of DAT as '% Version 2', or 1.")
    with path.open("rb") as file:
        file.seek(start)
        if len(kind := file.read(2)) < 2:
            raise DamageError("the events' type is missing")
    if kind[0] not in (DAT_2D, DAT_CD) or kind[1] != 8:
        held = "triggers" if kind[0] == DAT_TRIGGERS else f"records of type {kind[0]} and {kind[1]} bytes"
        raise SpikeloopError(f"{path} holds {held}, not a camera's events. Give the _cd.dat or _td.dat file.")
    return _source(path, fields, start + 2, "<u8", partial(_dat, bits=DAT_FIELDS[version]))


def _header(path: Path) -> tuple[dict[str, str], int]:
    """Its fields in lower case, and its length."""
    with path.open("rb") as file:
        lines = re.match(HEADER, file.read(LONGEST_HEADER))
    header = b"".join(re.split(rb"(% end\r?\n)", lines[0] if lines else b"")[:2])
    text = header.decode("latin-1").lower()
    fields = dict(re.findall(r"(?m)(?:^% *|; *)(\w+)[ =]+([^\s;]+)", text))
    if size := re.fullmatch(r"(\d+)x(\d+)", fields.get("geometry", "")):
        fields = {"width": size[1], "height": size[2]} | fields
    return fields, len(header)


def _source(
    path: Path, fields: dict[str, str], start: int, word: str, decode: Callable[[Chunks], Chunks]
) -> EventSource:
    width, height, t0 = (
        int(text) if re.fullmatch(r"\d{1,18}", text := fields.get(name, "")) else 0
        for name in ("width", "height", "t0")
    )

    def packets(_: Sensor) -> Chunks:
        for packet in decode(_words(path, start, np.dtype(word))):
            packet["t"] += t0
            yield packet

    return EventSource((width, height) if width and height else None, packets)


def _words(path: Path, start: int, word: np.dtype) -> Chunks:
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(CHUNK * word.itemsize):
            count, loose = divmod(len(chunk), word.itemsize)
            if count:
                yield np.frombuffer(chunk, word, count)
            if loose:
                raise DamageError(f"it ends within an event, at byte {file.tell() - loose:,}")


class Clock:
    """Unwraps a counter of so many bits. It has wrapped only if it falls by three quarters of its range."""

    def __init__(self, bits: int) -> None:
        self._range = 1 << bits
        self.last: int | None = None

    def unwrap(self, counts: np.ndarray) -> np.ndarray:
        counts = counts.astype(np.int64)
        if len(counts):
            wraps, before = divmod(counts[0] if self.last is None else self.last, self._range)
            if (wrapped := np.diff(counts, prepend=before) <= -3 * self._range // 4).any():
                counts += self._range * wrapped.cumsum()
            counts += self._range * wraps
            self.last = int(counts[-1])
        return counts

    def with_previous(self, counts: np.ndarray) -> np.ndarray:
        """Unwrapped, after the count that held before them. A recording may begin just before its first."""
        before, counts = self.last, self.unwrap(counts)
        if before is None:
            before = max(counts[0] - 1, 0) if len(counts) else 0
        return np.append(before, counts)


def _dat(chunks: Chunks, bits: tuple[int, int]) -> Chunks:
    clock, (x_bits, y_bits) = Clock(32), bits
    for words in chunks:
        times, data = words.view("<u4").reshape(-1, 2).T
        x, y, on = data & (1 << x_bits) - 1, data >> x_bits & (1 << y_bits) - 1, data >> x_bits + y_bits & 15
        yield _events(clock.unwrap(times), x, y, on)


def _evt2(chunks: Chunks) -> Chunks:
    clock = Clock(28)
    for words in chunks:
        yield _evt2_events(words, clock)


def _evt2_events(words: np.ndarray, clock: Clock) -> np.ndarray:
    types = words >> 28
    highs, at = np.flatnonzero(types == TIME_HIGH), np.flatnonzero(types < 2)
    high = _held(clock.with_previous(words[highs] & 0xFFFFFFF), highs, len(words))[at]
    words = words[at]
    return _events(high << 6 | words >> 22 & 63, words >> 11 & 2047, words & 2047, words >> 28)


def _evt21(chunks: Chunks, swapped: bool) -> Chunks:
    """A word is one of EVT 2, and a mask of the 32 pixels from its x on."""
    clock = Clock(28)
    for words in chunks:
        masks, heads = words.view("<u4").reshape(-1, 2).T[:: -1 if swapped else 1]
        yield _spread(_evt2_events(heads, clock), masks[heads >> 28 < 2])


def _evt3(chunks: Chunks) -> Chunks:
    """Words set the time, the row or a vector's first pixel, and those hold until they are set again."""
    clock, low, row, base = Clock(12), np.int16(0), np.int16(-1), 0
    for words in chunks:
        types, values = words >> 12, (words & 4095).view(np.int16)
        single, vector = types == ADDRESS_X, (types == VECTOR_12) | (types == VECTOR_8)
        at = np.flatnonzero(single | vector)

        timed = np.flatnonzero((types == TIME_HIGH) | (types == TIME_LOW))
        times = _evt3_times(types[timed] == TIME_HIGH, values[timed], clock, low)
        t, low = _held(times, timed, len(words))[at], times[-1] & 4095

        addressed = np.flatnonzero(types == ADDRESS_Y)
        rows = np.append(row, values[addressed] & 2047)
        y, row = _held(rows, addressed, len(words))[at], rows[-1]

        # Each vector moves the base on by its width. Bit 11 of a base or of an x is the polarity.
        vectors, based = np.flatnonzero(vector), np.flatnonzero(types == VECTOR_BASE)
        widths = np.where(types[vectors] == VECTOR_12, 12, 8)
        moved, before = np.append(0, widths.cumsum()), vectors.searchsorted(based)
        bases = _held(np.append(base, values[based] - moved[before]), before, len(moved)) + moved
        masks = np.ones(len(words), "<u2")
        masks[vectors], values[vectors], base = values[vectors] & (1 << widths) - 1, bases[:-1], bases[-1]

        x = values[at]
        # A recording may begin in the middle of a row that it does not name.
        yield _spread(_events(t, x & 2047, y, x >> 11), masks[at] * (y >= 0))


def _evt3_times(is_high: np.ndarray, values: np.ndarray, clock: Clock, low: np.integer) -> np.ndarray:
    """The time before some words of time, and after each."""
    high = _held(clock.with_previous(values[is_high]), np.flatnonzero(is_high) + 1, len(values) + 1)
    # A new high part starts the low part again. Cameras also repeat the present one.
    sets_low = np.flatnonzero(~is_high | (np.diff(high) != 0))
    return high << 12 | _held(np.append(low, (values * ~is_high)[sets_low]), sets_low + 1, len(high))


def _held(values: np.ndarray, changes: np.ndarray, length: int) -> np.ndarray:
    """The first value up to the first of the indices `changes`, then the second, and so on."""
    return np.repeat(values, np.diff(changes, prepend=0, append=length))


def _spread(firsts: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """An event for each set bit, so many pixels to the right of its vector's first."""
    wide = np.flatnonzero(masks != 1)
    bits = np.flatnonzero(np.unpackbits(masks[wide].view(np.uint8), bitorder="little").view(bool))
    counts = np.bitwise_count(masks)
    events = firsts.repeat(counts)
    events["x"][(masks != 1).repeat(counts)] += (bits & 8 * masks.itemsize - 1).astype(np.uint16)
    return events


def _events(t: np.ndarray, x: np.ndarray, y: np.ndarray, on: np.ndarray) -> np.ndarray:
    events = np.empty(len(t), EVENT)
    events["t"], events["x"], events["y"], events["on"] = t, x, y, on
    return events
