"""iniVation's AEDAT4, which may hold several cameras.

The package aedat reads it, as faery hides time that runs backwards.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from spikeloop._util.errors import SpikeloopError, import_needing
from spikeloop.interop.events.sources import DamageError, EventSource, Sensor, decoding

MAGIC = b"#!AER-DAT4.0\r\n"
LONGEST_HEADER = 2**24


def open_aedat(path: Path, stream: str | None) -> EventSource:
    """`stream` is a camera's name or number."""
    names = _camera_names(_header(path))
    aedat = import_needing("aedat", "aedat", "events")
    with decoding():
        streams = aedat.Decoder(path).id_to_stream()
    if not (cameras := sorted(number for number, each in streams.items() if each["type"] == "events")):
        raise SpikeloopError(f"{path} has no stream of events. Record the camera's events output too.")
    chosen = [each for each in cameras if stream in (None, str(each), names.get(str(each)))]
    if len(chosen) != 1:
        listed = ", ".join(f"{each} ({names.get(str(each)) or 'unnamed'})" for each in cameras)
        cause = f"holds {len(chosen)} streams of events" if chosen else f"has no stream of events {stream!r}"
        raise SpikeloopError(f"{path} {cause}. Choose one with --stream, by number or name: {listed}.")
    (number,) = chosen

    def packets(_: Sensor) -> Iterator[np.ndarray]:
        with decoding():
            for packet in aedat.Decoder(path):
                if packet["stream_id"] == number:
                    yield packet["events"]

    return EventSource((streams[number]["width"], streams[number]["height"]), packets)


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        start, length = file.read(len(MAGIC)), int.from_bytes(file.read(4), "little")
        header = file.read(min(length, LONGEST_HEADER))
    if older := re.match(rb"#!AER-DAT([1-3]\.\d)", start):
        raise SpikeloopError(
            f"{path} is AEDAT {older[1].decode()}, and only AEDAT4 can be read. Convert it to that or to CSV."
        )
    if not MAGIC.startswith(start):
        raise SpikeloopError(f"{path} is not AEDAT4: it does not begin with {MAGIC.decode().strip()}.")
    if not 0 < length == len(header):
        raise DamageError("the file ends first")
    return header


def _camera_names(header: bytes) -> dict[str, str | None]:
    """By stream. This also checks the header's offsets, which aedat follows blindly."""

    def number(kind: str, at: int) -> int:
        return struct.unpack(f"<{kind}", header[at : at + struct.calcsize(kind)] if at >= 0 else b"")[0]

    try:
        # It is a FlatBuffers table of the compression, the position of the index, and a description in XML.
        table = number("I", 0)
        layout = table - number("i", table)
        compression, index, description = (table + number("H", layout + at) for at in (4, 6, 8))
        number("i", compression), number("q", index)
        text = description + number("I", description)
        (xml,) = struct.unpack_from(f"{number('I', text)}s", header, text + 4)
        streams = ElementTree.fromstring(xml.decode()).iterfind("node[@name='outInfo']/node")
    except (struct.error, UnicodeError, ElementTree.ParseError):
        raise DamageError("the description of its streams cannot be read") from None
    return {each.get("name", ""): each.findtext("node/attr[@key='source']") for each in streams}
