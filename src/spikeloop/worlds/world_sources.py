"""Remembers, for this user, which world file or Gymnasium id each controller was trained from.

The note is not kept in the controller or its folder: those get shared, and a file from someone else
must never decide what code runs.
"""

import contextlib
import hashlib
import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import platformdirs

from spikeloop import migrations
from spikeloop._util.errors import SpikeloopError, WorldNotFound
from spikeloop._util.files import write_atomically
from spikeloop.checks.contract import check_contract
from spikeloop.controller import Controller, Origin
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.world import World
from spikeloop.worlds import BUILT_IN, WorldSource, file_of, find_world
from spikeloop.worlds.file import split_reference
from spikeloop.worlds.registry import GYMNASIUM_ID

HOW_TO_NAME = "Name it with --world FILE.py, or in Python with world=YourWorld()."


class WorldFile(NamedTuple):
    reference: str
    """As WORLD, with the whole path."""
    identity: WorldIdentity
    """Of the world as the file gives it, before any option."""


def world_file(source: WorldSource, identify: Callable[[], WorldIdentity]) -> WorldFile | None:
    """None unless `source` names a file or a Gymnasium environment."""
    if not (reference := file_of(source)):
        return WorldFile(source, identify()) if isinstance(source, str) and source not in BUILT_IN else None
    path, name = split_reference(reference)
    return WorldFile(f"{path.resolve()}:{name}" if name else str(path.resolve()), identify())


def remember(controller: Controller, file: WorldFile, saved_at: Path | None) -> None:
    # Without the note the user names the world, so a home that cannot be written must not fail a run.
    with contextlib.suppress(OSError, SpikeloopError):
        note = json.dumps({"reference": file.reference, "identity": file.identity.as_text()}).encode()
        write_atomically(_note_path(controller, saved_at), note, overwrite=True)


def recall(controller: Controller) -> World | None:
    """The world that there is a note of, with a warning if it has changed."""
    own = _note_path(controller, controller.path)
    # A controller that was moved or copied has only the notes of its equals to go by.
    paths = [own] if controller.path and own.exists() else own.parent.glob(f"{_digest(controller)}*.json")
    notes = {note["reference"]: note for note in map(_read_note, paths) if note}
    if not notes:
        return _registered(controller.origin)
    present = sorted(each for each in notes if not file_of(each) or split_reference(each)[0].is_file())
    if not present:
        gone = split_reference(min(notes))[0]
        raise WorldNotFound(f"This controller trained in {gone}, which is no longer there. {HOW_TO_NAME}")
    if len(present) > 1:
        # Files that still hold the world of the controller's identity are all as good as each other.
        for reference in present if controller.origin.world_identity else ():
            with contextlib.suppress(SpikeloopError):
                if not _change(world := _open(reference), notes[reference]):
                    return world
        raise WorldNotFound(f"Equal controllers trained in {' and in '.join(present)}. {HOW_TO_NAME}")
    world = _open(reference := present[0])
    if change := _change(world, notes[reference]):
        warnings.warn(
            f"{reference} has changed since this controller trained in it, in its {change}.", stacklevel=4
        )
    return world


def _open(reference: str) -> World:
    try:
        return find_world(reference)
    except SpikeloopError as error:
        if file_of(reference):
            raise
        # A script may have registered the id, or its extra may be missing.
        raise WorldNotFound(f"This controller trained in {reference}. {error} {HOW_TO_NAME}") from error


def _registered(origin: Origin) -> World | None:
    """The Gymnasium environment of the world's name, if it is the same. The name can import no module."""
    identity, name = origin.world_identity, origin.world
    if not identity or ":" in name or file_of(name) or not GYMNASIUM_ID.fullmatch(name):
        return None
    if change := _change(world := _open(name), {"identity": identity}):
        raise WorldNotFound(
            f"This controller trained in a {name} that differs in its {change} from the one that is "
            f"registered here. {HOW_TO_NAME} To use that one anyway, give --world {name}."
        )
    return world


def _change(world: World, note: dict[str, str]) -> str | None:
    if identity := note.get("identity"):
        check_contract(world)
        return WorldIdentity.of(world, probe_scores=True).change_since(WorldIdentity.from_text(identity))
    return migrations.note_change(note, split_reference(note["reference"])[0])


def _read_note(path: Path) -> dict[str, str] | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        if isinstance((note := json.loads(path.read_bytes()))["reference"], str):
            return note
    return None


def _digest(controller: Controller) -> str:
    arrays = (
        each for layer in controller.network.layers for each in (layer.weight, layer.bias, layer.recurrent)
    )
    weights = b"".join(each.tobytes() for each in arrays if each is not None)
    return hashlib.sha256(weights + (controller.origin.world_identity or "").encode()).hexdigest()


def _note_path(controller: Controller, saved_at: Path | None) -> Path:
    place = hashlib.sha256(os.fsencode(saved_at.resolve() if saved_at else "")).hexdigest()[:16]
    return platformdirs.user_state_path("spikeloop") / "worlds" / f"{_digest(controller)}-{place}.json"
