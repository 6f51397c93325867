"""A run's log, thinned to what a figure can show."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikeloop._util.errors import SpikeloopError

MOST_POINTS = 300


@dataclass(frozen=True)
class Curves:
    """Each point is the mean of a stretch of updates, and NaN where none was finite."""

    update: np.ndarray
    """The last of each stretch."""
    loss: np.ndarray
    cost: dict[str, np.ndarray]
    gauges: dict[str, np.ndarray]
    gradient_norm: np.ndarray
    """The median, since one explosion would swamp a mean."""
    largest_gradient_norm: np.ndarray
    skipped_updates: int


def read_curves(log: Path) -> Curves | None:
    """None if there is no log, or nothing in it."""
    rows = []
    for number, line in enumerate(log.read_bytes().splitlines() if log.is_file() else (), start=1):
        try:
            rows += [_row(json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError, AttributeError):
            raise SpikeloopError(
                f"Line {number} of {log} is not as training wrote it. For a report with no learning curves, "
                "name the controller's file in place of its folder."
            ) from None
    if not rows:
        return None

    def thinned(key: tuple[str, str], summary: Callable[[np.ndarray], float] = np.ma.mean) -> np.ndarray:
        values = np.ma.masked_invalid([row.get(key, np.nan) for row in rows])
        stretches = np.array_split(values, min(len(rows), MOST_POINTS))
        return np.array([summary(each) if np.ma.count(each) else np.nan for each in stretches])

    def group(name: str) -> dict[str, np.ndarray]:
        return {key[1]: thinned(key) for key in rows[-1] if key[0] == name}

    return Curves(
        update=thinned(("", "update"), np.ma.max),
        loss=thinned(("", "loss")),
        cost=group("cost"),
        gauges=group("gauges"),
        gradient_norm=thinned(("", "gradient_norm"), np.ma.median),
        largest_gradient_norm=thinned(("", "gradient_norm"), np.ma.max),
        skipped_updates=int(rows[-1]["", "skipped_updates"]),
    )


def _row(line: dict[str, Any]) -> dict[tuple[str, str], float]:
    """By group and name. Release 0.1 logged no gauges."""
    plain = {name: line[name] for name in ("update", "loss", "gradient_norm", "skipped_updates")}
    groups = {"": plain, "cost": line["cost"], "gauges": line.get("gauges", {})}
    return {
        (group, name): np.nan if value is None else float(value)
        for group, values in groups.items()
        for name, value in values.items()
    }
