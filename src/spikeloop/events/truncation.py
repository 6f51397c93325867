"""Finds the part of an event at the end of a file, which faery drops without a word."""

import re
from functools import partial
from pathlib import Path

LONGEST_HEADER, CHUNK = 2**16, 2**20
ES_HEADER, ES_TYPE_AT, ES_DVS = 20, 15, 1


def header_of(path: Path) -> bytes:
    """The lines that begin an EVT or a DAT file."""
    with path.open("rb") as file:
        lines = re.match(rb"(?:%[\t\r -~\x80-\xff]*\n)*", file.read(LONGEST_HEADER))
    before, end, _ = (lines[0] if lines else b"").partition(b"% end\n")
    return before + end


def loose_bytes(path: Path, kind: str) -> int:
    """How many follow the last whole event."""
    if kind == "aedat":
        return 0
    if kind == "es":
        return _loose_in_stream(path)
    header = header_of(path)
    body = path.stat().st_size - len(header)
    if kind == "dat":
        # Two bytes give the events' type and size.
        return (body - 2) % 8
    return body % (
        8 if re.search(rb"(?i)evt ?2\.?1", header) else 4 if re.search(rb"(?i)evt ?2", header) else 2
    )


def _loose_in_stream(path: Path) -> int:
    with path.open("rb") as file:
        # Events take five bytes. The highest values stand alone, and move the clock on.
        alone = rb"\xfe\xff" if file.read(ES_HEADER)[ES_TYPE_AT] == ES_DVS else rb"\xfc-\xff"
        whole, rest = re.compile(rb"(?s)(?:[%b]|[^%b]....)*+" % (alone, alone)), b""
        for chunk in iter(partial(file.read, CHUNK), b""):
            rest = whole.sub(b"", rest + chunk, count=1)
    return len(rest)
