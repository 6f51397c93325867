"""The export targets that are a folder of C."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable, write_together
from spikeloop.controller import Controller
from spikeloop.core.trial import Score
from spikeloop.interop.c.sources import FILES, fixed_sources, float_sources
from spikeloop.interop.c.text import checked_prefix
from spikeloop.interop.export import Export

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource


def write_c(
    controller: Controller,
    to: str,
    out: str | PathLike[str],
    overwrite: bool,
    name: str | None = None,
    world: "WorldSource | None" = None,
) -> Export:
    folder, name = Path(out), "controller" if name is None else checked_prefix(name)
    if folder.is_file() or folder.suffix.lower() in (".c", ".h"):
        raise SpikeloopError(f"{folder} names a file. Give a folder, for {', '.join(FILES)}.")
    paths = [folder / file for file in FILES]
    require_writable(*paths, overwrite=overwrite)
    scores: dict[str, Score] = {}
    if to == "c":
        texts, check = float_sources(controller, name)
    else:
        texts, check, scores = fixed_sources(controller, name, world)
    write_together(
        {path: text.encode() for path, text in zip(paths, texts, strict=True)}, overwrite=overwrite
    )
    return Export(paths, f"{check} Build and run selftest.c on the target.", scores)
