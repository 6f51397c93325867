"""The built-in worlds, which use nothing that a user's own cannot, and the way from a name to any world."""

import os
from os import PathLike

from spikeloop.errors import SpikeloopError
from spikeloop.world import World
from spikeloop.worlds.drone import Drone
from spikeloop.worlds.file import read_world, split_reference
from spikeloop.worlds.quadrotor import Quadrotor
from spikeloop.worlds.racer import Racer

__all__ = ["Drone", "Quadrotor", "Racer", "WorldSource", "file_of", "find_world"]

BUILT_IN: dict[str, World] = {world.name: world for world in (Drone(), Racer(), Quadrotor())}

WorldSource = World | str | PathLike[str]


def find_world(world: WorldSource) -> World:
    """The built-in world of that name, the one in that Python file, or the world itself."""
    if isinstance(world, World):
        return world
    if isinstance(world, type):
        raise SpikeloopError(f"Give a world, not its class: {world.__name__}().")
    if reference := file_of(world):
        return read_world(reference)
    if world not in BUILT_IN:
        raise SpikeloopError(f"Unknown world {world!r}. Choose from: {', '.join(BUILT_IN)}, or a .py file.")
    return BUILT_IN[str(world)]


def file_of(world: WorldSource) -> str | None:
    """`world` as text, if it names a Python file."""
    if isinstance(world, str | PathLike) and split_reference(os.fspath(world))[0].suffix.lower() == ".py":
        return os.fspath(world)
    return None
