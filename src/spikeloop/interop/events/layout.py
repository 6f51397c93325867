"""What recording and replaying agree on: the controller's camera, the events, and the table beside them."""

from pathlib import Path
from types import ModuleType

import numpy as np

from spikeloop._util.errors import SpikeloopError, import_needing
from spikeloop.controller import Controller
from spikeloop.controller.signals import summarise
from spikeloop.worlds.racer.resolution import resolution_of

EVENT = np.dtype([("t", "=u8"), ("x", "=u2"), ("y", "=u2"), (("p", "on"), "?")])
"""As in faery: microseconds, the column from the left, the row from the top, and the polarity."""
MICROSECONDS = 1_000_000


def faery() -> ModuleType:
    return import_needing("faery", "faery", "events")


def camera_of(controller: Controller) -> tuple[int, int]:
    """The columns and rows of a controller that reads as the racer does."""
    columns, rows = resolution_of(controller)
    found = [(each.name, each.count) for each in controller.network.readings]
    if found != [("on", columns * rows), ("off", columns * rows), ("speed", 1)]:
        raise SpikeloopError(
            "Event files need a controller with the racer's readings, and this one reads "
            f"{summarise(controller.network.readings)}."
        )
    return columns, rows


def turned(images: np.ndarray) -> np.ndarray:
    """An image counts from the far left, and the readings from the near right. It turns either way."""
    return images[..., ::-1, ::-1]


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
