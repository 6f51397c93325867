"""Events in a table of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from spikeloop.errors import SpikeloopError
from spikeloop.events.layout import EVENT, MICROSECONDS
from spikeloop.tables import Table, open_table

COLUMNS = {
    "t": r"(t|ts|time|timestamps?)(_(s|ms|us|µs|μs))?",
    "x": r"x(_\d+)?",
    "y": r"y(_\d+)?",
    "p": "on|p|pol|polarity",
}
UNITS = {"s": MICROSECONDS, "ms": 1000}
PACKET = 8192


def sensor_of_table(path: Path) -> tuple[int, int] | None:
    """Faery's header states it, as in t,x@640,y@480,on."""
    with _opened(path) as table:
        width, height = (table.headings[table.columns[name]].partition("_")[2] for name in "xy")
    stated = all(each and 2 <= int(each) < 2**16 for each in (width, height))
    return (int(width), int(height)) if stated else None


def packets_of_table(path: Path, sensor: tuple[int, int]) -> Iterator[np.ndarray]:
    with _opened(path) as table:
        unit, rows = UNITS.get(table.headings[table.columns["t"]].partition("_")[2], 1), table.rows()
        while part := list(islice(rows, PACKET)):
            t, x, y, p = np.array([[row[name] for name in COLUMNS] for _, row in part]).T
            faults = {
                "has a time that is not whole microseconds. Name a column of seconds time_s": (t % 1 > 0)
                & (unit == 1),
                "has a time out of range": (t < 0) | (t * unit >= 2**53),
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
