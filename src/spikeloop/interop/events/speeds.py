"""The times of a replay's steps, and the speed at each."""

from collections.abc import Iterator
from pathlib import Path

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.tables import open_table
from spikeloop.interop.events.event_tables import TIME_WITH_UNIT, unit_of
from spikeloop.interop.events.layout import MICROSECONDS
from spikeloop.interop.events.reading import LONGEST_PAUSE

COLUMNS = {"time_s": TIME_WITH_UNIT, "speed": "speed(_m_s|_mps)?"}
FASTEST = 200


def speeds_in(path: Path, step: int) -> Iterator[tuple[int, float]]:
    """Every `step` microseconds from the table's first row to its last, interpolated between rows."""
    with open_table(path, COLUMNS, tuple(COLUMNS)) as table:
        if not table.headings:
            raise SpikeloopError(f"{path} needs a header that names time_s and speed_m_s.")
        before: tuple[int, float] | None = None
        unit = unit_of(table.heading("time_s"))
        for line, row in table.rows(whole=() if unit > 1 else ("time_s",), times=["time_s"]):
            if not 0 <= row["time_s"] < 2**53 / unit:
                raise table.fault(line, "has a time out of range")
            if abs(row["speed"]) > FASTEST:
                raise table.fault(line, f"has a speed of over {FASTEST} m/s")
            time, speed = round(row["time_s"] * unit), row["speed"]
            if before is None:
                before, due = (time - 1, speed), time
            if not 0 <= time - before[0] <= LONGEST_PAUSE:
                raise table.fault(
                    line, f"is before the row above it, or over {LONGEST_PAUSE // MICROSECONDS} s after"
                )
            while due <= time:
                yield due, speed - (speed - before[1]) * (time - due) / (time - before[0])
                due += step
            before = time, speed
