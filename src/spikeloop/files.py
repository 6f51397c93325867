"""Atomic writes."""

import os
import uuid
from pathlib import Path

from spikeloop.errors import SpikeloopError


def require_writable(path: Path, *, overwrite: bool) -> None:
    if path.is_dir():
        raise SpikeloopError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise SpikeloopError(f"{path} already exists. Choose another name, or replace it with --overwrite.")


def require_page_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SpikeloopError(f"A browser would not open {path} as a page. Give a name that ends in .html.")


def write_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Leave `path` either as it was or holding all of `content`, whenever the process dies."""
    require_writable(path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def discard_drafts(path: Path) -> None:
    """Remove what killed processes left while they wrote `path`."""
    for draft in path.parent.glob(f".{path.name}.*.part"):
        draft.unlink()
