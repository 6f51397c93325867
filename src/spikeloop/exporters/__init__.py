"""Controllers for other tools. Nothing here needs JAX."""

from os import PathLike
from pathlib import Path

from spikeloop.controller import Source, load
from spikeloop.errors import require_known
from spikeloop.exporters.nir_graph import nir_bytes
from spikeloop.files import write_atomically

__all__ = ["export"]

ENCODERS = {"nir": nir_bytes}


def export(controller: Source, to: str, out: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `controller` to the file `out`, in the format named by `to`."""
    require_known([to], ENCODERS, "format")
    write_atomically(Path(out), ENCODERS[to](load(controller)), overwrite=overwrite)
