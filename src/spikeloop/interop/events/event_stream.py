"""The Event Stream format, ES. It holds the time between events, which cannot run backwards."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.interop.events.layout import faery
from spikeloop.interop.events.sources import DamageError, EventSource, Sensor, decoding

MAGIC, VERSION = b"Event Stream", 2
HEADER, VERSION_AT, TYPE_AT, CHUNK = 20, 12, 15, 2**20
CLOCK_BYTES = {1: rb"\xfe\xff", 2: rb"\xfc-\xff"}
"""For the types DVS and ATIS: the bytes that stand alone and move the clock on. Events take five."""


def open_es(path: Path) -> EventSource:
    with path.open("rb") as file:
        header = file.read(HEADER)
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise SpikeloopError(f"{path} is not ES: it does not begin with '{MAGIC.decode()}'.")
    if len(header) > TYPE_AT and (header[VERSION_AT] != VERSION or header[TYPE_AT] not in CLOCK_BYTES):
        raise SpikeloopError(
            f"{path} is ES of version {header[VERSION_AT]} and type {header[TYPE_AT]}. Only the DVS and ATIS "
            f"types (1 and 2) of version {VERSION} can be read."
        )
    library = faery()
    with decoding():
        decoder = library.file_decoder.Decoder(path, file_type="es")

    def packets(_: Sensor) -> Iterator[np.ndarray]:
        with decoding():
            yield from decoder
        if loose := _loose_bytes(path, CLOCK_BYTES[header[TYPE_AT]]):
            raise DamageError(f"it ends within an event, at byte {path.stat().st_size - loose:,}")

    return EventSource(decoder.dimensions(), packets)


def _loose_bytes(path: Path, alone: bytes) -> int:
    """How many follow the last whole event. Faery drops them without a word."""
    whole, rest = re.compile(rb"(?s)(?:[%b]|[^%b]....)*+" % (alone, alone)), b""
    with path.open("rb") as file:
        file.seek(HEADER)
        for chunk in iter(partial(file.read, CHUNK), b""):
            rest = whole.sub(b"", rest + chunk, count=1)
    return len(rest)
