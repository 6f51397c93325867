"""Events in a table of text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.tables import Table, open_table
from spikeloop.interop.events.layout import EVENT, MICROSECONDS
from spikeloop.interop.events.sources import EventSource, Sensor

TIME = "(t|ts|time|time_?stamps?)"
_SECONDS = "(s|secs?|seconds?)"
UNITS = {
    _SECONDS: MICROSECONDS,
    f"(m|milli){_SECONDS}": 1000,
    f"(u|µ|μ|micro){_SECONDS}": 1,
    f"(n|nano){_SECONDS}": 0.001,
}
"""In microseconds."""
TIME_WITH_UNIT = f"{TIME}(_in)?_?({'|'.join(UNITS)})"
_PIXEL = r"(_(\d{1,9}|px|pixels?))?"
COLUMNS = {"t": f"{TIME}|{TIME_WITH_UNIT}", "x": f"x{_PIXEL}", "y": f"y{_PIXEL}", "p": "on|p|pol|polarity"}
PACKET = 8192


def open_event_table(path: Path) -> EventSource:
    with _opened(path) as table:
        # Faery's header states the size, as in t,x@640,y@480,on.
        width, height = (table.heading(name).partition("_")[2] for name in "xy")
    stated = all(each.isdecimal() and 2 <= int(each) < 2**16 for each in (width, height))
    return EventSource((int(width), int(height)) if stated else None, partial(_packets, path), jitter=0)


def unit_of(heading: str) -> float:
    """Of a column of times, in microseconds. It is 1 if the heading names none."""
    # The plural in "timestamps" and the s of "ts" are no seconds.
    if re.fullmatch(TIME, heading):
        return 1
    return next(size for unit, size in UNITS.items() if re.fullmatch(f"{TIME}(_in)?_?{unit}", heading))


def _packets(path: Path, sensor: Sensor) -> Iterator[np.ndarray]:
    with _opened(path) as table:
        unit = unit_of(table.heading("t"))
        rows = table.rows(whole=("x", "y") if unit > 1 else ("t", "x", "y"), times=["t"])
        while part := list(islice(rows, PACKET)):
            t, x, y, p = np.array([[row[name] for name in COLUMNS] for _, row in part]).T
            faults = {
                "has a time that is not whole microseconds. Name the column for its unit, as in time_s or "
                "time_ms": (t % 1 > 0) & (unit == 1),
                "has a time out of range. Times are from 0 up, and a column of nanoseconds is named "
                "time_ns": (t < 0) | (t >= 2**53 / unit),
                f"is no pixel of a sensor of {sensor[0]}x{sensor[1]}": _outside(x, sensor[0])
                | _outside(y, sensor[1]),
                "has a polarity other than 1, 0 or -1": ~np.isin(p, (1, 0, -1)),
            }
            for text, wrong in faults.items():
                if wrong.any():
                    raise table.fault(part[wrong.argmax()][0], text)
            packet = np.zeros(len(part), EVENT)
            packet["t"], packet["x"], packet["y"], packet["on"] = (t * unit).round(), x, y, p > 0
            yield packet


@contextmanager
def _opened(path: Path) -> Iterator[Table]:
    with open_table(path, COLUMNS, tuple(COLUMNS)) as table:
        if not table.headings:
            raise SpikeloopError(
                f"{path} needs a header that names its columns, such as t,x,y,p: their order varies."
            )
        yield table


def _outside(values: np.ndarray, size: int) -> np.ndarray:
    return (values % 1 > 0) | (values < 0) | (values >= size)
