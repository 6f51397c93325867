"""Writes a first world for a user to change."""

import json
from os import PathLike
from pathlib import Path
from string import Template

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically

TEMPLATE = Path(__file__).with_name("starter.py.txt")


def new(path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a small world that trains as it stands.

    Args:
        path: The Python file to write, after which the world is named.
        overwrite: Replace the file if it exists.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".py":
        raise SpikeloopError(f"A world is a Python file, so its name must end in .py, and {path} does not.")
    # A JSON string is a Python one too, so the name stays text whatever is in it.
    name = json.dumps(path.stem, ensure_ascii=False)
    text = Template(TEMPLATE.read_text(encoding="utf-8")).substitute(name=name)
    write_atomically(path, text.encode(errors="replace"), overwrite=overwrite)
