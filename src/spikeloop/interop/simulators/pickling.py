"""Takes a world to another process, whether it is named or is an object whose class cannot be imported."""

import dataclasses
import io
import pickle
from functools import cached_property
from typing import Any, Self

import cloudpickle  # type: ignore[import-untyped]
import jax

from spikeloop._util.user_errors import user_errors
from spikeloop.core.world import World
from spikeloop.worlds import WorldSource, file_of, find_world
from spikeloop.worlds.file import split_reference


class PicklableWorld:
    """Copying or unpickling a world's arrays would run JAX, so that waits until `world` is read."""

    def __init__(self, world: World) -> None:
        self.__dict__["world"], self._name = world, type(world).__name__

    @cached_property
    def world(self) -> World:
        with user_errors(f"Unpickling {self._name}"):
            unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
            world, node_types = unpickler.load(), unpickler.load()
            for each in node_types:
                _register(each)
        return world

    @cached_property
    def _pickled(self) -> bytes:
        pickler = _Pickler(file := io.BytesIO())
        with user_errors(f"Name the world by its .py file: pickling {self._name} for another process"):
            pickler.dump(self.world)
            pickler.dump(list(pickler.node_types))
        return file.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return {"_name": self._name, "_pickled": self._pickled}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{self._name}(...)"


def picklable(source: WorldSource | PicklableWorld) -> str | PicklableWorld:
    """A file gets its whole path, and is not run."""
    if isinstance(source, PicklableWorld):
        return source
    if reference := file_of(source):
        path, name = split_reference(reference)
        return f"{path.absolute()}:{name}" if name else str(path.absolute())
    world = find_world(source)
    return source if isinstance(source, str) else PicklableWorld(world)


class _Pickler(cloudpickle.Pickler):
    """Notes the classes that are pytrees, since cloudpickle rebuilds a class without telling JAX."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.node_types: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type) and jax.tree_util.is_tree_node(value):
            self.node_types.append(value)
        return reduced


def _register(kind: type) -> None:
    if jax.tree_util.is_tree_node(kind):
        return
    if hasattr(kind, "tree_flatten"):
        jax.tree_util.register_pytree_node_class(kind)
    elif dataclasses.is_dataclass(kind):
        fields = [each for each in dataclasses.fields(kind) if each.init]
        # JAX marks a static field in the first way, and Flax in the second.
        static = [
            f.name for f in fields if f.metadata.get("static") or not f.metadata.get("pytree_node", True)
        ]
        jax.tree_util.register_dataclass(kind, [f.name for f in fields if f.name not in static], static)
    else:
        raise TypeError(
            f"{kind.__name__} is not registered as a pytree here. Name the world by its .py file."
        )
