"""The built-in worlds, which use nothing that a user's own cannot, and the way from a name to any world."""

import os
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from spikeloop._util.errors import SpikeloopError
from spikeloop.core.world import World
from spikeloop.worlds.drone import Drone
from spikeloop.worlds.file import read_world, split_reference
from spikeloop.worlds.quadrotor import Quadrotor
from spikeloop.worlds.racer import Racer
from spikeloop.worlds.racer.circuits import TrackSource
from spikeloop.worlds.racer.resolution import RESOLUTION, Size, checked_resolution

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


def open_world(source: WorldSource, keywords: Mapping[str, Any]) -> tuple[World, dict[str, Any]]:
    """The world with its options among `keywords` applied, and the other keywords."""
    rest = dict(keywords)
    options = {name: rest.pop(name, None) for name in ("track", "scale", "resolution")}
    return fitted(find_world(source), **options), rest


def file_of(world: WorldSource) -> str | None:
    """`world` as text, if it names a Python file."""
    if isinstance(world, str | PathLike) and split_reference(os.fspath(world))[0].suffix.lower() == ".py":
        return os.fspath(world)
    return None


def fitted(
    world: World, track: TrackSource | None = None, scale: float | None = None, resolution: Size | None = None
) -> World:
    """A racer on the circuits of `track`, or with another camera. Given neither, any world as it is."""
    if scale is not None and track is None:
        raise SpikeloopError("--scale resizes a track, so it needs --track FILE.")
    if track is None and resolution is None:
        return world
    if not isinstance(world, Racer):
        raise SpikeloopError(
            f"Only the racer takes a track or a resolution, and this world is {world.name!r}."
        )
    if resolution is not None:
        world = replace(world, resolution=checked_resolution(resolution))
    return world if track is None else world.on(track, scale)


def is_built_in(world: World) -> bool:
    """Whether a controller can be scored with no word of its world. It records a racer's resolution."""
    if type(world) is Racer:
        world = replace(world, circuits=None, resolution=RESOLUTION)
    return world == BUILT_IN.get(world.name)
