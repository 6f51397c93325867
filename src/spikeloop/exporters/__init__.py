"""Controllers for other tools. Nothing here needs JAX."""

import os
from os import PathLike
from pathlib import Path

from spikeloop.controller import Source, load
from spikeloop.errors import SpikeloopError, require_known
from spikeloop.exporters.nir_graph import nir_bytes
from spikeloop.files import write_atomically

__all__ = ["export"]

ENCODERS = {"nir": nir_bytes}


def export(controller: Source, to: str, out: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `controller` to the file `out`, in the format named by `to`."""
    require_known([to], ENCODERS, "format")
    if os.fspath(out).endswith(("/", os.sep, ".safetensors")):
        raise SpikeloopError(f"{out} names a folder or a controller. Give a file such as graph.nir.")
    write_atomically(Path(out), ENCODERS[to](load(controller)), overwrite=overwrite)
