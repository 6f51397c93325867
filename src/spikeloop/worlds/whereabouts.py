"""Remembers, for this user, which world file each controller was trained from.

The note is not kept in the controller or its folder: those get shared, and a file from someone else
must never decide what code runs.
"""

import contextlib
import hashlib
import json
import warnings
from pathlib import Path
from typing import NamedTuple

import platformdirs

from spikeloop.controller import Controller
from spikeloop.errors import WorldNotFound
from spikeloop.files import write_atomically
from spikeloop.worlds import WorldSource, file_of
from spikeloop.worlds.file import split_reference

HOW_TO_NAME = "Name it with --world FILE.py, or in Python with world=YourWorld()."


class Whereabouts(NamedTuple):
    reference: str
    """As WORLD, with the whole path."""
    sha256: str


def whereabouts_of(world: WorldSource) -> Whereabouts | None:
    """None unless `world` names a file."""
    if not (reference := file_of(world)):
        return None
    path, name = split_reference(reference)
    whole = f"{path.resolve()}:{name}" if name else str(path.resolve())
    return Whereabouts(whole, hashlib.sha256(path.read_bytes()).hexdigest())


def remember(controller: Controller, whereabouts: Whereabouts) -> None:
    # Without the note the user names the world, so a home that cannot be written must not fail a run.
    with contextlib.suppress(OSError):
        write_atomically(_note_path(controller), json.dumps(whereabouts._asdict()).encode(), overwrite=True)


def recall(controller: Controller) -> str | None:
    """The world's file, as WORLD, if there is a note of it."""
    try:
        then = Whereabouts(**json.loads(_note_path(controller).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    if not (path := split_reference(then.reference)[0]).is_file():
        raise WorldNotFound(f"This controller trained in {path}, which is no longer there. {HOW_TO_NAME}")
    if whereabouts_of(then.reference) != then:
        warnings.warn(f"{then.reference} has changed since this controller trained in it.", stacklevel=4)
    return then.reference


def _note_path(controller: Controller) -> Path:
    """Named after the weights, so that a controller may be moved or copied."""
    weights = b"".join(layer.weight.tobytes() + layer.bias.tobytes() for layer in controller.network.layers)
    return (
        platformdirs.user_state_path("spikeloop") / "worlds" / f"{hashlib.sha256(weights).hexdigest()}.json"
    )
