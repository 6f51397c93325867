"""Copies of a user's environment that behave as it does, for this process and for others."""

import copy
import io
import pickle
import threading
from collections.abc import Callable
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
from gymnasium.utils import EzPickle

from spikeloop._util.errors import SpikeloopError

Maker = Callable[[], gymnasium.Env]

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}


def copier(env: gymnasium.Env) -> Maker:
    """Makes copies of `env` as it is now."""
    try:
        return _Snapshot(env)
    except Exception as error:
        try:
            original = copy.deepcopy(env)
        except Exception:
            raise SpikeloopError(
                f"Training needs many copies of {type(env.unwrapped).__name__}, and it cannot be copied "
                f"({error}). Give a function that makes one."
            ) from error
    return lambda: copy.deepcopy(original)


def pickled(value: object) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, EzPickle):
            # It would keep only the constructor's arguments, and lose what was changed afterwards.
            attributes = {name: each for name, each in vars(value).items() if _can_pickle(each)}
            arguments = type(value), value._ezpickle_args, value._ezpickle_kwargs
            return _construct, arguments, attributes, None, None, _set_attributes
        if type(value) in _LOCKS:
            return _LOCKS[type(value)], ()
        return super().reducer_override(value)


class _Snapshot:
    """Unlike `deepcopy`, it copies a wrapper's function too, which may refer to the environment."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._classes: list[type] = []
        pickler = _Pickler(file := io.BytesIO())
        pickler.persistent_id = self._number_of
        pickler.dump(env)
        self._pickled = file.getvalue()
        self()

    def _number_of(self, value: object) -> int | None:
        """Classes are shared, since cloudpickle would replace the methods of a user's class as it loads."""
        if not isinstance(value, type):
            return None
        self._classes.append(value)
        return len(self._classes) - 1

    def __call__(self) -> gymnasium.Env:
        return _Unpickler(self._pickled, self._classes).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, classes: list[type]) -> None:
        super().__init__(io.BytesIO(content))
        self._classes = classes

    def persistent_load(self, number: int) -> type:
        return self._classes[number]


def _can_pickle(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _construct(kind: type, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
    return kind(*arguments, **keywords)


def _set_attributes(owner: object, attributes: dict[str, object]) -> None:
    vars(owner).update(attributes)
