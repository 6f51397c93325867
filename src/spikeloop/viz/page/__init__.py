"""A web page in which controllers run, as one file. Its script is built from `web/`."""

import hashlib
import html
import json
import webbrowser
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Unpack

import platformdirs

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_page_name, require_writable, write_atomically
from spikeloop.controller import Source, load
from spikeloop.controller.locate import shipped
from spikeloop.viz.page.views import shipped_views, view_of
from spikeloop.worlds.options import TaskOptions

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

__all__ = ["play"]

STATIC = Path(__file__).parent / "static"


def play(
    controller: Source | None = None,
    out: str | PathLike[str] | None = None,
    *,
    world: "WorldSource | None" = None,
    overwrite: bool = False,
    **options: Unpack[TaskOptions],
) -> Path:
    """Open a web page in which a controller runs.

    Args:
        controller: As for `evaluate`. By default the page has the shipped drone and racer.
        out: Write the page to this file, and open nothing.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        overwrite: Replace files that exist.
        **options: The world's options, such as the racer's `track` and `scale`.

    Returns:
        The page's file.
    """
    if out is not None:
        require_page_name(Path(out))
        require_writable(Path(out), overwrite=overwrite)
    if controller is None and world is not None:
        raise SpikeloopError("Name the controller that is to run in that world.")
    controllers = list(map(shipped, shipped_views(options))) if controller is None else [load(controller)]
    content = document([view_of(each, world, options) for each in controllers]).encode()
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


def document(views: Sequence[Mapping[str, object]]) -> str:
    template, style, script = (
        (STATIC / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=html.escape(" and ".join(str(view["name"]) for view in views)),
        style=style,
        script=script,
        # With no "<", no name can close the element that holds the data.
        exhibits=json.dumps(views, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
