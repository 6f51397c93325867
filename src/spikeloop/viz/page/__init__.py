"""A web page in which controllers run. Its script is built from `web/`."""

import hashlib
import webbrowser
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_page_name, require_writable, write_atomically
from spikeloop.controller import Source, load
from spikeloop.controller.locate import shipped
from spikeloop.viz.page.document import document
from spikeloop.viz.page.exhibits import LIVE, exhibit_of
from spikeloop.worlds.racer.circuits import TrackSource

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

__all__ = ["play"]


def play(
    controller: Source | None = None,
    out: str | PathLike[str] | None = None,
    *,
    world: "WorldSource | None" = None,
    track: TrackSource | None = None,
    scale: float | None = None,
    overwrite: bool = False,
) -> Path:
    """Open a page with `controller`, or with the shipped drone and racer. Returns the page's file.

    With `out`, write the page there and open nothing. `world` and `track` are as for `evaluate`.
    """
    if out is not None:
        require_page_name(Path(out))
        require_writable(Path(out), overwrite=overwrite)
    if controller is None and world is not None:
        raise SpikeloopError("Name the controller that is to run in that world.")
    names = LIVE if track is None else ("racer",)
    controllers = [shipped(name) for name in names] if controller is None else [load(controller)]
    content = document([exhibit_of(each, world, track, scale) for each in controllers]).encode()
    if out is not None:
        write_atomically(Path(out), content, overwrite=overwrite)
        return Path(out)
    # Named after its content, so that a tab that is still open never reloads as another controller.
    name = f"{hashlib.sha256(content).hexdigest()[:16]}.html"
    path = platformdirs.user_cache_path("spikeloop", ensure_exists=True) / "pages" / name
    path.parent.mkdir(mode=0o700, exist_ok=True)
    write_atomically(path, content, overwrite=True)
    webbrowser.open(path.resolve().as_uri())
    return path
