"""One drive, as an event file with a table beside it."""

import csv
import warnings
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import drafting_together, naming, require_writable
from spikeloop._util.streams import checked_seed
from spikeloop.controller import Source, load
from spikeloop.core.imperfections import imperfections_for
from spikeloop.evaluation.setup import machine_for, trials_for, world_for
from spikeloop.evaluation.tracing import Tracer
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.interop.events.layout import (
    EVENT,
    camera_of,
    faery,
    step_of,
    table_beside,
    table_header,
    table_row,
    turned,
)
from spikeloop.worlds import WorldSource, fitted
from spikeloop.worlds.racer.circuits import TrackSource

AFTER_THE_CAMERA = {"noise", "relative_noise", "reading_delay"}
"""These imperfections change readings in ways that an event file cannot hold."""


@dataclass(frozen=True)
class Recorded:
    events_file: Path
    table: Path
    steps: int
    events: int
    lost: bool
    """Whether the drive ended off the road."""


def record(
    controller: Source,
    out: str | PathLike[str],
    *,
    track: TrackSource | None = None,
    scale: float | None = None,
    trial: str | None = None,
    seed: int = 0,
    world: WorldSource | None = None,
    perfect: bool = False,
    overwrite: bool = False,
    **imperfections: Any,
) -> Recorded:
    """Write the first drive that `evaluate` would score with these arguments, as AEDAT4."""
    controller, out, seed = load(controller), Path(out), checked_seed(seed)
    if out.suffix.lower() != ".aedat4":
        raise SpikeloopError(f"Recordings are written as AEDAT4, so {out} must end in .aedat4.")
    if track is not None and Path(track).is_dir():
        raise SpikeloopError(f"A recording is of one drive, so give one of the files in {track}.")
    library, (columns, rows), table = faery(), camera_of(controller), table_beside(out)
    require_writable(out, table, overwrite=overwrite)
    flaws = imperfections_for({} if perfect else controller.origin.recipe, imperfections).present()
    if left_out := sorted(AFTER_THE_CAMERA & set(flaws)):
        warnings.warn(f"An event file cannot hold {' or '.join(left_out)}, so it is left out.", stacklevel=2)
    flaws = {name: amount for name, amount in flaws.items() if name not in left_out}
    machine = machine_for(controller, fitted(world_for(controller, world), track, scale), True, flaws)
    chosen = replace(trials_for(controller, machine, trial or (), None)[0], float64=True)
    (drive,) = Tracer(TrialRunner(machine)).trace(
        controller.network, chosen, [0], chosen.steps(machine.dt), seed=seed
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
