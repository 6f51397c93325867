"""What recording and replaying agree on: the events, and the table beside them."""

from pathlib import Path
from types import ModuleType

import numpy as np

from spikeloop._util.errors import import_needing
from spikeloop.controller import Controller

EVENT = np.dtype([("t", "=u8"), ("x", "=u2"), ("y", "=u2"), (("p", "on"), "?")])
"""As in faery: microseconds, the column from the left, the row from the top, and the polarity."""
MICROSECONDS = 1_000_000


def faery() -> ModuleType:
    return import_needing("faery", "faery", "events")


def step_of(controller: Controller) -> int:
    """In microseconds."""
    return round(controller.dt * MICROSECONDS)


def table_beside(events: Path) -> Path:
    return events.with_name(f"{events.stem}-drive.csv")


def table_header(controller: Controller) -> list[str]:
    def heading(name: str, unit: str) -> str:
        # A spreadsheet must not take a user's name for a formula.
        return "".join(each if each.isalnum() else "_" for each in f"{name} {unit}".strip())

    return ["time_s", "speed_m_s", *(heading(each.name, each.unit) for each in controller.network.actions)]


def table_row(time: int, speed: float, actions: np.ndarray) -> list[object]:
    """With every digit, so that the numbers read back are the same."""
    return [f"{time // MICROSECONDS}.{time % MICROSECONDS:06}", float(speed), *actions.tolist()]
