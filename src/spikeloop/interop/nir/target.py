"""The export targets that are one NIR file."""

import os
from os import PathLike
from pathlib import Path

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable, write_atomically
from spikeloop.controller import Controller
from spikeloop.controller.file import FORMAT
from spikeloop.interop.export import Export
from spikeloop.interop.nir.export import nir_bytes


def write_nir(controller: Controller, to: str, out: str | PathLike[str], overwrite: bool) -> Export:
    if os.fspath(out).endswith(("/", os.sep, ".safetensors")) or FORMAT.wrote(Path(out)):
        raise SpikeloopError(f"{out} names a folder or a controller. Give a file such as graph.nir.")
    require_writable(Path(out), overwrite=overwrite)
    write_atomically(Path(out), nir_bytes(controller, to), overwrite=overwrite)
    check = "Read back, it gives the same spikes in the recorded episode."
    unguarded = " The graph has no guard: it does not limit the readings, and raises no alarm."
    return Export([Path(out)], check + unguarded * bool(controller.network.ranges))
