"""A world from a user's Python file."""

import contextlib
import inspect
import re
import runpy
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

from spikeloop._util.errors import SpikeloopError, import_needing, require_known
from spikeloop._util.user_errors import user_errors
from spikeloop.core.world import World

MODULE_NAME = "spikeloop_world_file"


def split_reference(reference: str) -> tuple[Path, str]:
    """The file and the name, which may be empty, in `plant.py` or `plant.py:Name`."""
    path, _, name = reference.rpartition(":")
    if not (path.lower().endswith(".py") and name.isidentifier()):
        path, name = reference, ""
    return Path(path).expanduser(), name


def read_world(reference: str) -> World:
    """Run the file, and give the world that is named: else the one called `world`, or its only one.

    A file with no such world may define a Gymnasium environment.
    """
    path, name = split_reference(reference)
    if not path.is_file():
        raise SpikeloopError(f"There is no world file at {path}. `spikeloop new {path}` writes one.")
    uses_gymnasium = re.search(rb"(import|from) +gymnasium", path.read_bytes()) and find_spec("gymnasium")
    registry = dict(import_module("gymnasium").registry) if uses_gymnasium else None
    with _as_script(path):
        with user_errors(str(path)):
            names = runpy.run_path(str(path.absolute()), run_name=MODULE_NAME)
        worlds = {
            key: each for key, each in names.items() if isinstance(each, World) or _is_world_class(each)
        }
        has_world = name in worlds if name else bool(_own(worlds))
        if not has_world and sys.modules.get("gymnasium"):
            source = gymnasium_module("sources").defined_in(path, name, names, registry)
            if source is not None:
                return gymnasium_module("world").GymnasiumWorld.of(source)
    return _choose(worlds, name, path)


def gymnasium_module(name: str) -> ModuleType:
    """One of `worlds.gymnasium`, which needs the extra."""
    import_needing("gymnasium", "gymnasium", "gymnasium")
    return import_needing(f"spikeloop.worlds.gymnasium.{name}", "cloudpickle", "gymnasium")


def _own(worlds: dict[str, Any]) -> dict[str, Any]:
    """Those that the file did not just import."""
    return {
        key: each
        for key, each in worlds.items()
        if key == "world" or isinstance(each, World) or each.__module__ == MODULE_NAME
    }


def _choose(worlds: dict[str, Any], name: str, path: Path) -> World:
    if name:
        require_known([name], worlds, f"world in {path}:")
        return _instance(worlds[name], path)
    if "world" in worlds:
        return _instance(worlds["world"], path)
    own = _own(worlds)
    whole = {key: value for key, value in own.items() if not inspect.isabstract(value)} or own
    if not whole:
        raise SpikeloopError(
            f"{path} defines no subclass of spikeloop.World, and no Gymnasium environment. "
            "`spikeloop new` writes an example."
        )
    if len(whole) > 1:
        raise SpikeloopError(
            f"{path} has several worlds: {', '.join(whole)}. Name one, as in {path}:{next(iter(whole))}."
        )
    return _instance(next(iter(whole.values())), path)


@contextlib.contextmanager
def _as_script(path: Path) -> Iterator[None]:
    # As for a script, its neighbours can be imported. What it prints must not end up among the results.
    folder, loaded = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    # Python would take an old .pyc for a neighbour that was edited within the second, to the same length.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        # Its arrays have the precision of training, whichever command runs it.
        with contextlib.redirect_stdout(sys.stderr), jax.enable_x64(False), warnings.catch_warnings():
            # A file that registers an environment does so again each time that it is read.
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:
        sys.dont_write_bytecode = writing
        # Forget the neighbours, or another world's `params.py`, or an edited one, would get these.
        for name in [name for name in set(sys.modules) - loaded if _is_beside(name, folder)]:
            del sys.modules[name]
        sys.path.remove(str(folder))


def _is_beside(name: str, folder: Path) -> bool:
    """Whether the module that was imported under `name` is in `folder`, or in a package there."""
    top = name.partition(".")[0]
    members = getattr(sys.modules.get(top), "__dict__", {})
    # A package with no __init__.py has no file.
    places = [members.get("__file__") or "", *members.get("__path__", ())]
    return any(Path(place) in (folder / f"{top}.py", folder / top) for place in places)


def _is_world_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, World) and value is not World


def _instance(world: Any, path: Path) -> World:
    if isinstance(world, World):
        return world
    if missing := sorted(world.__abstractmethods__):
        raise SpikeloopError(f"{world.__name__} in {path} needs the methods: {', '.join(missing)}.")
    with user_errors(f"{world.__name__}() in {path}"):
        return world()
