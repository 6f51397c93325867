"""From an id, an object, a class, a function or a file's names to a way of making the environment."""

import difflib
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.worlds.gymnasium.copies import Maker, copier

USUAL_NAMES = ("env", "make_env")
"""What a file may call its environment, if it has several."""


def registered(reference: str) -> EnvSpec | None:
    """Of `Id` or `module:Id`."""
    module, _, name = reference.rpartition(":")
    if module:
        with user_errors(f"Importing {module}"):
            importlib.import_module(module)
    return gymnasium.registry.get(name)


def similar_ids(reference: str) -> list[str]:
    """The newest version of each environment that may have been meant, the likeliest first."""
    specs = sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
    newest = {spec.id.partition("-v")[0].lower(): spec.id for spec in specs}
    asked = reference.rpartition(":")[2].lower().partition("-v")[0]
    close = [asked] if asked in newest else difflib.get_close_matches(asked, newest, 2, cutoff=0.75)
    return [newest[name] for name in close]


def maker_of(source: object) -> Maker:
    if isinstance(source, EnvSpec):
        keywords = {name: each for name, each in source.kwargs.items() if name != "render_mode"}
        source = partial(gymnasium.make, replace(source, kwargs=keywords), disable_env_checker=True)
        _make(source, source.args[0].id).close()
        return source
    if not callable(source) or isinstance(source, gymnasium.Env):
        return copier(_single(source))
    name = getattr(source, "__name__", "The function")
    first, second = _make(source, name), _make(source, name)
    # As with `lambda: env`, which gives the user's own object.
    if first.unwrapped is second.unwrapped:
        return copier(first)
    first.close()
    second.close()
    return source


def _make(make: Maker, name: str) -> gymnasium.Env:
    with user_errors(f"Making {name}"):
        try:
            made = make()
        except gymnasium.error.DependencyNotInstalled as error:
            raise SpikeloopError(str(error)) from error
    return _single(made)


def _single(env: object) -> gymnasium.Env:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise SpikeloopError(
            "Give one environment, not a vector of them, as gymnasium.make does. Training makes the copies."
        )
    if not isinstance(env, gymnasium.Env):
        raise SpikeloopError(f"Expected a gymnasium.Env, but got the type {type(env).__name__}.")
    return env


def defined_in(
    path: Path, name: str, names: Mapping[str, Any], earlier: Mapping[str, EnvSpec] | None
) -> object:
    """The environment of a file that has just run and left these `names`, or None if it has none.

    `earlier` is the registry from before it ran, unless the file does not import Gymnasium.
    """
    sources = {key: each for key, each in names.items() if _is_env(each) or inspect.isfunction(each)}
    sources |= {key: each for key, each in names.items() if isinstance(each, partial)}
    if name:
        return sources.get(name)
    if usual := [key for key in USUAL_NAMES if key in sources]:
        return sources[usual[0]]
    text = path.read_text(errors="replace")
    new = [spec for key, spec in gymnasium.registry.items() if earlier and earlier.get(key) is not spec]
    own = {key: each for key, each in sources.items() if getattr(each, "__module__", "") == names["__name__"]}
    classes = {key: each for key, each in own.items() if isinstance(each, type)}
    bases = {base for each in classes.values() for base in each.__mro__[1:]}
    functions = {key: each for key, each in own.items() if _looks_like_maker(each)}
    # The earlier of these say more of the task, such as its wrappers and its time limit.
    for found in (
        {key: each for key, each in sources.items() if _is_env(each) and not isinstance(each, type)},
        functions,
        {spec.id: _with_creator(spec, path, names) for spec in new if spec.name in text},
        {
            key: each
            for key, each in classes.items()
            if not (each in bases or issubclass(each, gymnasium.Wrapper))
        },
    ):
        if len(found) > 1:
            raise SpikeloopError(
                f"{path} has several environments: {', '.join(found)}. Call the one to use `env`, or name a "
                f"class, an object or a function, as in {path}:Name."
            )
        if found:
            return next(iter(found.values()))
    return None


def _is_env(value: object) -> bool:
    return issubclass(
        value if isinstance(value, type) else type(value), gymnasium.Env | gymnasium.vector.VectorEnv
    )


def _looks_like_maker(value: Any) -> bool:
    """Only the name can tell, since calling a function such as `main` might do anything."""
    if not (inspect.isfunction(value) and value.__name__.startswith(("make", "create", "build"))):
        return False
    required = value.__code__.co_argcount - len(value.__defaults__ or ())
    return not required and ("env" in value.__name__ or "_" not in value.__name__)


def _with_creator(spec: EnvSpec, path: Path, names: Mapping[str, Any]) -> EnvSpec:
    """Neither the file nor its neighbours can be imported later, so an entry point is looked up now."""
    if not isinstance(spec.entry_point, str):
        return spec
    module, _, name = spec.entry_point.partition(":")
    with user_errors(f"The entry point of {spec.id}"):
        own = module in (names["__name__"], "__main__", path.stem)
        creator: Any = names[name] if own else load_env_creator(spec.entry_point)
    return replace(spec, entry_point=creator)
