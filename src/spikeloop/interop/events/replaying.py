"""Feeds a recording to a controller, in open loop."""

import csv
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import drafting_together, naming, require_writable
from spikeloop.controller import Source, load
from spikeloop.interop.events.layout import (
    MICROSECONDS,
    step_of,
    table_beside,
    table_header,
    table_row,
)
from spikeloop.interop.events.picture import Album, Moment
from spikeloop.interop.events.pooling import Pool
from spikeloop.interop.events.reading import open_events
from spikeloop.interop.events.speeds import speeds_in
from spikeloop.worlds.cameras import Size, camera_of, checked_size, turned

LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Replayed:
    """What `replay` wrote.

    Attributes:
        actions: The CSV file.
        picture: The PNG file.
        steps: How many steps were replayed.
        events: How many of the file's events fell within a step.
    """

    actions: Path
    picture: Path
    steps: int
    events: int


def replay(
    controller: Source,
    events: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    speed: float | None = None,
    sensor: Size | None = None,
    stream: str | int | None = None,
    least_share: float = LEAST_SHARE,
    overwrite: bool = False,
) -> Replayed:
    """Feed a recording to a controller in open loop, and write its actions and a picture of what it saw.

    Args:
        controller: As for `evaluate`. It must read an event camera and a speed.
        events: An AEDAT4, EVT, DAT, ES or CSV file.
        out: The CSV file of actions, by default NAME-actions.csv here. The picture gets its name, with .png.
        speed: A steady speed in m/s, in place of the table NAME-drive.csv beside the recording.
        sensor: The sensor's columns and rows, if the file does not state them.
        stream: The name or number of the camera, in an AEDAT4 file that has several.
        least_share: A pixel fires on net events from this share of the sensor's pixels in it.
        overwrite: Replace files that exist.
    """
    controller, path = load(controller), Path(events)
    out = Path(f"{path.stem}-actions.csv" if out is None else out)
    camera, step, table = camera_of(controller), step_of(controller), table_beside(path)
    if speed is not None and not 0 <= speed < math.inf:
        raise SpikeloopError(f"The speed is in m/s from 0 up, not {speed}.")
    if not 0 <= least_share < math.inf:
        raise SpikeloopError(f"The least share must be 0 or more, not {least_share}.")
    size = None if sensor is None else checked_size(sensor, "sensor")
    file = open_events(path, size, None if stream is None else str(stream))
    if speed is None and not table.is_file():
        raise SpikeloopError(
            f"The controller reads the car's speed, and there is no {table}. Give --speed, in m/s."
        )
    picture = _check_outputs(out, (path, table), overwrite)
    pool = Pool(file, camera, least_share)
    if (first_event := pool.next_time) is None and speed is not None:
        raise SpikeloopError(f"{path} holds no events.")

    schedule = speeds_in(table, step) if speed is None else _steady(pool, step, speed)
    pilot, album, steps, start, early = controller.start(), Album(), 0, 0, 0
    with drafting_together([out, picture], overwrite=overwrite) as (draft, picture_draft):
        with naming(out), draft.open("w", newline="", encoding="utf-8") as text:
            writer = csv.writer(text)
            writer.writerow(table_header(controller))
            for steps, (time, speed_now) in enumerate(schedule, start=1):
                if steps == 1:
                    start, early = time, sum(map(len, pool.before(time - step)))
                frame = pool.frame(time)
                seen = turned(frame).ravel()
                actions = pilot.step(np.concatenate([seen > 0, seen < 0, [speed_now]]))
                writer.writerow(table_row(time, speed_now, actions))
                album.offer(Moment((time - start) / MICROSECONDS, frame, actions))
        used, late = pool.taken - early, sum(map(len, pool.before(math.inf)))
        if not steps:
            raise SpikeloopError(f"{table} has no rows.")
        if first_event is not None and not used:
            raise SpikeloopError(
                f"No event falls within the times of {table}: it begins at {start / MICROSECONDS:.6f} s, "
                f"and the events at {first_event / MICROSECONDS:.6f} s. Use one clock, or give --speed."
            )
        if early or late:
            warnings.warn(
                f"{early + late:,} events are outside the times of {table}, and were left out.", stacklevel=2
            )
        with naming(picture):
            picture_draft.write_bytes(album.picture(path.name, controller.network.actions))
    return Replayed(out, picture, steps, used)


def _check_outputs(out: Path, inputs: tuple[Path, Path], overwrite: bool) -> Path:
    """The picture's path."""
    if out.suffix.lower() != ".csv":
        raise SpikeloopError(f"The actions are written as CSV, so {out} must end in .csv.")
    if out.resolve() in [each.resolve() for each in inputs]:
        raise SpikeloopError(f"{out} is part of the recording. Choose another --out.")
    require_writable(out, picture := out.with_suffix(".png"), overwrite=overwrite)
    return picture


def _steady(pool: Pool, step: int, speed: float) -> Iterator[tuple[int, float]]:
    """From the last whole step before the first event, until none is left."""
    time = (pool.next_time or 0) // step * step
    while pool.next_time is not None:
        time += step
        yield time, speed
