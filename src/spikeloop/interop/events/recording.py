"""One drive, as an event file with a table beside it."""

import csv
import warnings
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import drafting_together, naming, require_writable
from spikeloop._util.streams import checked_seed
from spikeloop.controller import Source, load
from spikeloop.core.imperfections import SENSOR_FLAWS, Imperfections
from spikeloop.evaluation.setup import Setup, SetupKeywords
from spikeloop.interop.events.layout import (
    EVENT,
    faery,
    step_of,
    table_beside,
    table_header,
    table_row,
)
from spikeloop.worlds import WorldSource
from spikeloop.worlds.cameras import camera_of, turned
from spikeloop.worlds.options import OPTIONS

AFTER_THE_CAMERA = {"reading_delay", "outlier_size", *SENSOR_FLAWS, *SENSOR_FLAWS.values()}
"""These imperfections change readings in ways that an event file cannot hold."""


@dataclass(frozen=True)
class Recorded:
    """What `record` wrote.

    Attributes:
        events_file: The AEDAT4 file.
        table: The CSV file of speeds and actions.
        steps: How many steps the drive took.
        events: How many events it made.
        lost: Whether it ended off the road.
    """

    events_file: Path
    table: Path
    steps: int
    events: int
    lost: bool


def record(
    controller: Source,
    out: str | PathLike[str],
    *,
    trial: str | None = None,
    seed: int = 0,
    world: WorldSource | None = None,
    perfect: bool = False,
    overwrite: bool = False,
    **keywords: Unpack[SetupKeywords],
) -> Recorded:
    """Write the first drive that `evaluate` would score as an event file, with a table beside it.

    Args:
        controller: As for `evaluate`. It must read an event camera and a speed.
        out: The AEDAT4 file. The speed and the actions go into NAME-drive.csv.
        trial: The name of the trial. By default it is the first.
        seed: Draws other cases. The benchmark's are those of seed 0.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        perfect: Leave out the imperfections that the controller trained with.
        overwrite: Replace files that exist.
        **keywords: The world's options, such as the racer's `track` and `scale`, and imperfections, as in
            `action_delay=0.02`.
    """
    controller, out, seed = load(controller), Path(out), checked_seed(seed)
    if out.suffix.lower() != ".aedat4":
        raise SpikeloopError(f"Recordings are written as AEDAT4, so {out} must end in .aedat4.")
    for name, given in keywords.items():
        if name in OPTIONS and isinstance(given, str | PathLike) and Path(given).is_dir():
            raise SpikeloopError(f"A recording is of one drive, so give one of the files in {given}.")
    library, (columns, rows), table = faery(), camera_of(controller), table_beside(out)
    require_writable(out, table, overwrite=overwrite)
    setup = Setup.of(controller, world, keywords, perfect=perfect)
    flaws = setup.imperfections.present()
    if left_out := sorted(AFTER_THE_CAMERA & set(flaws)):
        warnings.warn(f"An event file cannot hold {' or '.join(left_out)}, so it is left out.", stacklevel=2)
    flaws = {name: amount for name, amount in flaws.items() if name not in left_out}
    setup = replace(setup, imperfections=Imperfections(**flaws))
    chosen = replace(setup.trials(trial)[0], float64=True)
    (drive,) = setup.episode_recorder.trace(
        controller.network, chosen, [0], chosen.steps(controller.dt), seed=seed
    )

    images = turned(drive.readings[:, :-1].reshape(-1, 2, rows, columns))
    steps, off, y, x = np.nonzero(images)
    events, step = np.zeros(len(steps), EVENT), step_of(controller)
    # A step reads what happened since the one before.
    events["t"], events["x"], events["y"], events["on"] = (steps * step - step // 2).clip(0), x, y, off == 0
    with drafting_together([out, table], overwrite=overwrite) as (events_draft, table_draft), naming(out):
        packets = np.split(events, np.flatnonzero(np.diff(steps)) + 1) if len(events) else []
        library.file_encoder.events_to_file(
            packets, events_draft, (columns, rows), zero_t0=False, file_type="aedat", use_write_suffix=False
        )
        with table_draft.open("w", newline="", encoding="utf-8") as file:
            lines = map(table_row, range(0, len(images) * step, step), drive.readings[:, -1], drive.actions)
            csv.writer(file).writerows([table_header(controller), *lines])
    return Recorded(out, table, len(images), len(events), drive.ending == "lost")
