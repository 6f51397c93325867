"""Controllers for microcontrollers and other spiking tools. Each export checks itself."""

import os
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.files import require_writable, write_atomically, write_together
from spikeloop.controller import Controller, Source, load
from spikeloop.controller.file import FORMAT
from spikeloop.core.trial import Score
from spikeloop.interop.c.sources import FILES, fixed_sources, float_sources
from spikeloop.interop.c.text import checked_prefix
from spikeloop.interop.nir.export import ENCODINGS, nir_bytes

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

__all__ = ["Export", "export"]

C_FORMS = ("c", "c-fixed")


@dataclass(frozen=True)
class Export:
    files: list[Path]
    check: str
    """What was checked, in words."""
    scores: dict[str, Score] = field(default_factory=dict)
    """Of `c-fixed`: each trial in float and in fixed point."""


def export(
    controller: Source,
    to: str,
    out: str | PathLike[str],
    *,
    name: str | None = None,
    world: "WorldSource | None" = None,
    overwrite: bool = False,
) -> Export:
    """Write `controller` in the format `to`: as a NIR file, or as C into the folder `out`.

    `name` begins the C names, in place of `controller`. `world` is where `c-fixed` is scored.
    """
    require_known([to], [*ENCODINGS, *C_FORMS], "format")
    if name is not None and to not in C_FORMS:
        raise SpikeloopError("--name is the prefix of names in C, so it goes with --to c or c-fixed.")
    if world is not None and to != "c-fixed":
        raise SpikeloopError("Only --to c-fixed is scored in a world. Leave out --world.")
    controller = load(controller)
    if to in C_FORMS:
        prefix = "controller" if name is None else checked_prefix(name)
        return _export_c(controller, to, Path(out), prefix, world, overwrite)
    if os.fspath(out).endswith(("/", os.sep, ".safetensors")) or FORMAT.wrote(Path(out)):
        raise SpikeloopError(f"{out} names a folder or a controller. Give a file such as graph.nir.")
    require_writable(Path(out), overwrite=overwrite)
    write_atomically(Path(out), nir_bytes(controller, to), overwrite=overwrite)
    return Export([Path(out)], "Read back, it gives the same spikes in the recorded episode.")


def _export_c(
    controller: Controller, form: str, folder: Path, name: str, world: "WorldSource | None", overwrite: bool
) -> Export:
    if folder.is_file() or folder.suffix.lower() in (".c", ".h"):
        raise SpikeloopError(f"{folder} names a file. Give a folder, for {', '.join(FILES)}.")
    paths = [folder / file for file in FILES]
    require_writable(*paths, overwrite=overwrite)
    scores: dict[str, Score] = {}
    if form == "c":
        texts, check = float_sources(controller, name)
    else:
        texts, check, scores = fixed_sources(controller, name, world)
    write_together(
        {path: text.encode() for path, text in zip(paths, texts, strict=True)}, overwrite=overwrite
    )
    return Export(paths, f"{check} Build and run selftest.c on the target.", scores)
