"""Atomic writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def drafting(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """A file to write in place of `path`, which is left as it was or whole, whenever the process dies."""
    require_writable(path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    with drafting(path, overwrite=overwrite) as draft:
        draft.write_bytes(content)


def discard_drafts(path: Path) -> None:
    """Remove what killed processes left while they wrote `path`."""
    for draft in path.parent.glob(f".{path.name}.*.part"):
        draft.unlink()
