"""From a name, a file or an object to a world, with its options applied."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any

from spikeloop import worlds
from spikeloop._util.errors import SpikeloopError
from spikeloop.core.world import World
from spikeloop.worlds.file import read_world, split_reference
from spikeloop.worlds.options import OPTIONS

WorldSource = World | str | PathLike[str]


def find_world(world: WorldSource) -> World:
    """The built-in world of that name, the one in that Python file, or the world itself."""
    if isinstance(world, World):
        return world
    if isinstance(world, type):
        raise SpikeloopError(f"Give a world, not its class: {world.__name__}().")
    if reference := file_of(world):
        return read_world(reference)
    if world not in worlds.BUILT_IN:
        raise SpikeloopError(
            f"Unknown world {world!r}. Choose from: {', '.join(worlds.BUILT_IN)}, or a .py file."
        )
    return _built_in(str(world))


def open_world(source: WorldSource, keywords: Mapping[str, Any]) -> tuple[World, dict[str, Any]]:
    """The world with its options among `keywords` applied, and the other keywords."""
    world = find_world(source)
    rest = {name: each for name, each in keywords.items() if name not in {*OPTIONS, *world.declared_options}}
    options = {name: each for name, each in keywords.items() if name not in rest and each is not None}
    if options.keys() - world.declared_options.keys():
        raise SpikeloopError(
            f"Only the racer takes a track or a resolution, and this world is {world.name!r}."
        )
    return (world.with_options(**options) if options else world), rest


def with_recorded_options(world: World, parameters: Mapping[str, str]) -> World:
    """`world` with the options that a controller is tied to, from the `parameters` that it recorded."""
    recorded = {
        name: parameters[option.parameter]
        for name, option in world.declared_options.items()
        if option.recorded and option.parameter and option.parameter in parameters
    }
    return open_world(world, recorded)[0]


def file_of(world: WorldSource) -> str | None:
    """`world` as text, if it names a Python file."""
    if isinstance(world, str | PathLike) and split_reference(os.fspath(world))[0].suffix.lower() == ".py":
        return os.fspath(world)
    return None


def is_built_in(world: World) -> bool:
    """Whether this is a built-in world but for its options, so that its name is enough to find it again."""
    if world.name not in worlds.BUILT_IN or type(world) is not type(plain := _built_in(world.name)):
        return False
    fields = [option.parameter for option in plain.declared_options.values() if option.parameter]
    return replace(world, **{name: getattr(plain, name) for name in fields}) == plain


@cache
def _built_in(name: str) -> World:
    return getattr(worlds, worlds.BUILT_IN[name])()
