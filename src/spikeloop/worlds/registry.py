"""From a name, a file or an object to a world, with its options applied."""

import ast
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any, Union

from spikeloop import worlds
from spikeloop._util.errors import SpikeloopError
from spikeloop.core.world import World
from spikeloop.worlds.file import gymnasium_module, read_world, split_reference
from spikeloop.worlds.options import OPTIONS

if TYPE_CHECKING:
    import gymnasium

WorldSource = Union[World, str, PathLike[str], "gymnasium.Env", Callable[[], "gymnasium.Env"]]

GYMNASIUM_ID = re.compile(r"[\w:./-]+-v\d+")


def find_world(world: WorldSource) -> World:
    """The built-in world of that name, the one in that Python file, or that of a Gymnasium environment."""
    if isinstance(world, World):
        return world
    if isinstance(world, type) and issubclass(world, World):
        raise SpikeloopError(f"Give a world, not its class: {world.__name__}().")
    if reference := file_of(world):
        return read_world(reference)
    if not isinstance(world, str | PathLike):
        return gymnasium_module("world").GymnasiumWorld.of(world)
    if (name := os.fspath(world)) in worlds.BUILT_IN:
        return _built_in(name)
    if name.lower().endswith(".xml"):
        raise SpikeloopError(
            f"A MuJoCo model also needs a cost. `spikeloop new robot.py --from {name}` writes one."
        )
    similar = []
    if find_spec("gymnasium") or GYMNASIUM_ID.fullmatch(name):
        if spec := gymnasium_module("sources").registered(name):
            return gymnasium_module("world").GymnasiumWorld.of(spec)
        similar = gymnasium_module("sources").similar_ids(name)
    choices = f"Choose from: {', '.join(worlds.BUILT_IN)}, a .py file, or the id of a Gymnasium environment."
    raise SpikeloopError(
        f"Unknown world {name!r}. " + (f"Did you mean {' or '.join(similar)}?" if similar else choices)
    )


def open_world(source: WorldSource, keywords: Mapping[str, Any]) -> tuple[World, dict[str, Any]]:
    """The world with its options among `keywords` applied, and the other keywords."""
    world = find_world(source)
    rest = {name: each for name, each in keywords.items() if name not in {*OPTIONS, *world.declared_options}}
    options = {name: each for name, each in keywords.items() if name not in rest and each is not None}
    for name in options.keys() - world.declared_options.keys():
        takers = [each for each in worlds.BUILT_IN if name in _built_in(each).declared_options]
        raise SpikeloopError(
            f"The world {world.name!r} has no option {name!r}. Only the {' and the '.join(takers)} can take "
            "it."
        )
    return (world.with_options(**options) if options else world), rest


def with_trained_options(world: World, trained: Mapping[str, str], only_recorded: bool) -> World:
    """`world` with the options that set a parameter of their name, at the values in `trained`."""
    present = {name: str(value) for name, value in world.parameters().items()}
    options = {
        name: _value_of(trained[name])
        for name, option in world.declared_options.items()
        if (option.recorded or not only_recorded)
        and name in present
        and trained.get(name, present[name]) != present[name]
    }
    return open_world(world, options)[0]


def _value_of(text: str) -> object:
    """A controller holds each parameter as `str` wrote it."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def file_of(world: object) -> str | None:
    """`world` as text, if it names a Python file."""
    if isinstance(world, str | PathLike) and split_reference(os.fspath(world))[0].suffix.lower() == ".py":
        return os.fspath(world)
    return None


def is_built_in(world: World) -> bool:
    """Whether this is a built-in world but for its options, so that its name is enough to find it again."""
    if world.name not in worlds.BUILT_IN or type(world) is not type(plain := _built_in(world.name)):
        return False
    fields = [option.parameter or name for name, option in plain.declared_options.items()]
    return replace(world, **{name: getattr(plain, name) for name in fields if hasattr(plain, name)}) == plain


@cache
def _built_in(name: str) -> World:
    return getattr(worlds, worlds.BUILT_IN[name])()
