"""A digest of Python code and of all that it reads: globals, closures, attributes, modules and data files.

Tracing cannot see a trial's `score`, a branch that today's parameters do not take, or a surrogate gradient.
"""

import contextlib
import dataclasses
import functools
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from numbers import Number
from pathlib import Path
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import jax
import numpy as np

from spikeloop._util.user_errors import is_library
from spikeloop.core.identity.bytecode import facts_of
from spikeloop.core.identity.data_files import data_digests, is_place
from spikeloop.core.identity.program import array_digest, digest_of

WITHOUT_EFFECT = ("meaning", "about", "safe")
"""Fields of the declarations that change neither training nor a score."""
CODE = FunctionType, type, property, functools.cached_property, staticmethod, classmethod
BUILT_IN_TYPE = 1 << 8
"""Python's flag for a type that cannot be changed."""


class CodeDigest:
    """Of `root`. Users' code is followed wherever it leads, and a library's is known by its name.

    Of `owner`, and of users' modules and classes, only those members count that the code names.
    """

    def __init__(self, root: object, owner: object) -> None:
        self._owner = owner
        self._packages = {kind.__module__.partition(".")[0] for kind in type(owner).__mro__}
        self._packages -= {"spikeloop", *sys.stdlib_module_names}
        self._exact: list[object] = []
        self._portable: set[str] = set()
        self._arrays: set[str] = set()
        # Each object is held, so that no other can take its id.
        self._seen: dict[int, tuple[int, object]] = {}
        self._namespaces: list[object] = [owner]
        self._attributes: dict[str, int] = {}
        self._globals: set[str] = set()
        self._texts: set[str] = set()
        self._folders = {Path()}
        self._visit(root)
        defined = self._visit_members()
        # What the user defined is known by its definition, and so may be renamed.
        for name, number in self._attributes.items():
            if name not in defined:
                self._exact.append(number)
                self._note(name)
        self._note(data_digests(self._globals | self._attributes.keys(), self._texts, self._folders))

    def exact(self, *further: object) -> str:
        return digest_of(self._exact, further)

    def portable(self) -> str:
        return digest_of(sorted(self._portable | self._arrays))

    def _note(self, fact: object) -> None:
        self._exact.append(fact)
        self._portable.add(repr(fact))

    def _visit_unportable(self, value: object) -> None:
        """Only its arrays count when the toolchain differs."""
        portable, self._portable = self._portable, set()
        self._visit(value)
        self._portable = portable

    def _visit(self, value: Any) -> None:
        if value is None or value is self._owner or isinstance(value, jax.core.Tracer):
            self._exact.append(None)
        elif isinstance(value, Enum):
            self._visit((value.name, value.value))
        elif isinstance(value, float | np.floating):
            self._note(f"{value:.10g}")
        elif isinstance(value, Number | np.generic | bytes | slice | range | np.dtype):
            self._note(str(value))
        elif isinstance(value, str | os.PathLike):
            self._texts.add(text := os.fsdecode(value))
            if not is_place(text):
                self._note(text)
        elif isinstance(value, np.ndarray | jax.Array):
            self._exact.append(digest := array_digest(value))
            self._arrays.add(digest)
        elif id(value) in self._seen:
            self._exact.append(("again", self._seen[id(value)][0]))
        else:
            # Whether two equal tuples are one object is up to the compiler.
            if not isinstance(value, tuple):
                self._seen[id(value)] = len(self._seen), value
            for each in self._parts(value):
                self._visit(each)
            self._exact.append("end")

    def _visit_members(self) -> set[str]:
        """Members name further members, so this goes round until none is new. Gives the names of code."""
        done, defined = set[tuple[int, str]](), set()
        while waiting := [
            (namespace, name)
            for namespace in self._namespaces
            for name in self._names_in_use()
            if (id(namespace), name) not in done
        ]:
            for namespace, name in waiting:
                done.add((id(namespace), name))
                for member in self._definitions(namespace, name):
                    self._exact.append(self._attributes.get(name, name))
                    self._visit(member)
                    if isinstance(namespace, ModuleType) or isinstance(member, CODE):
                        defined.add(name)
        return defined

    def _names_in_use(self) -> list[str]:
        by_text = self._globals & {"getattr", "vars"}
        return [*self._attributes, *sorted(self._texts - self._attributes.keys() if by_text else ())]

    def _definitions(self, namespace: Any, name: str) -> list[object]:
        """Of the owner, those of every base too, since `super` can reach them."""
        if name.startswith("__"):
            return []
        if namespace is self._owner and name not in _attributes_of(namespace):
            return [vars(kind)[name] for kind in type(namespace).__mro__ if name in vars(kind)]
        return [vars(namespace)[name]] if name in vars(namespace) else []

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, ModuleType):
            # A package with no __init__.py has no file.
            file = vars(value).get("__file__") or next(iter(vars(value).get("__path__", ())), None)
            if self._is_users(value.__name__, file):
                self._namespaces.append(value)
            else:
                self._note(value.__name__)
        elif isinstance(value, Mapping) and value is not os.environ:
            # A dict that was filled from a set has another order in each process.
            yield from sorted(value.items(), key=lambda item: item[0] if isinstance(item[0], str) else "")
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=str)
        elif isinstance(value, tuple | list | deque):
            # The portable digest keeps no order, so a setting is tied to its name.
            match value:
                case (str(name), int(number) | float(number)) if not is_place(name):
                    self._note(f"{name}={number:.10g}")
            yield from (*value, type(value))
        elif isinstance(value, FunctionType):
            yield from self._parts_of_function(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial | functools.partialmethod):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        elif self._is_users_class(type(value)) or isinstance(value, SimpleNamespace):
            yield from (type(value), _attributes_of(value))
        else:
            yield from self._parts_of_library_object(value)

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        code, captured = function.__code__, _captured_by(function)
        if not self._is_users(function.__globals__.get("__name__", ""), code.co_filename):
            # A library's function may have been made around users' numbers or code.
            self._exact += [
                function.__name__,
                [each for each in captured.values() if isinstance(each, Number)],
            ]
            yield getattr(function, "__wrapped__", None)
            yield from (each for each in captured.values() if isinstance(each, FunctionType))
            return
        self._folders.add(Path(code.co_filename).parent)
        for kind, fact in facts_of(code):
            match kind:
                case "detail":
                    self._exact.append(fact)
                case "constant" if isinstance(fact, str | bool):
                    # Each Python keeps other texts and flags among its constants.
                    self._visit_unportable(fact)
                case "constant":
                    yield fact
                case "operator":
                    self._note(fact)
                case "attribute":
                    self._exact.append(self._attributes.setdefault(fact, len(self._attributes)))
                case "global":
                    self._globals.add(fact)
                    yield function.__globals__.get(fact, (fact,))
                case "captured":
                    yield captured.get(fact)
                case "import":
                    yield _imported(function, *fact)
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))

    def _parts_of_class(self, kind: type) -> Iterator[object]:
        if not self._is_users_class(kind):
            self._exact.append(kind.__name__)
            return
        if isinstance(self._owner, kind):
            return
        self._namespaces.append(kind)
        yield from (kind.__bases__, vars(kind).get("_fields"), vars(kind).get("_field_defaults"))
        if issubclass(kind, Enum):
            yield list(kind)
        if dataclasses.is_dataclass(kind):
            yield [(each.name, each.default, each.default_factory) for each in dataclasses.fields(kind)]
        # Python calls special methods without naming them. Those that it wrote itself have no file.
        for name, member in sorted(vars(kind).items()):
            special = name.startswith("__") and name not in ("__repr__", "__annotate_func__")
            if special and isinstance(member, FunctionType) and member.__code__.co_filename != "<string>":
                yield member

    def _parts_of_library_object(self, value: Any) -> Iterator[object]:
        self._exact += [type(value).__name__, str(getattr(value, "__name__", ""))]
        if dataclasses.is_dataclass(value):
            # A field at its default is left out, so that a later release may add one.
            for field in dataclasses.fields(value):
                member = getattr(value, field.name, None)
                at_default = isinstance(member, Number | str | None) and member == field.default
                if not (field.name in WITHOUT_EFFECT or at_default or member is field.default):
                    yield field.name, member
        elif hasattr(value, "__array__"):
            yield np.asarray(value)
        else:
            # An interpolator, a decorator or a set of options holds users' data or code.
            yield getattr(value, "__wrapped__", None)
            self._visit_unportable(value.__self__ if isinstance(value, BuiltinMethodType) else None)
            for name, member in _attributes_of(value).items():
                if isinstance(member, np.ndarray | FunctionType):
                    yield member
                elif isinstance(member, Number | tuple | Mapping) and not name.startswith("_"):
                    self._visit_unportable(member)

    def _is_users_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        # A world's file and its neighbours are not kept among the modules, and a notebook has no file.
        if module is None or kind.__module__ == "__main__":
            return not kind.__flags__ & BUILT_IN_TYPE
        return self._is_users(kind.__module__, getattr(module, "__file__", None))

    def _is_users(self, module: str, file: str | None) -> bool:
        """A world may be installed, and its own package is then no library."""
        return module.partition(".")[0] in self._packages or bool(file and not is_library(file))


def _attributes_of(value: object) -> dict[str, Any]:
    """Those in slots too, but not what a cached property has left, since that comes with use."""
    attributes = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if isinstance(member, functools.cached_property):
                attributes.pop(name, None)
            elif isinstance(member, MemberDescriptorType) and "__slots__" in vars(kind):
                attributes[name] = getattr(value, name, None)
    return attributes


def _captured_by(function: FunctionType) -> dict[str, object]:
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A cell whose variable was never set is empty.
        with contextlib.suppress(ValueError):
            captured[name] = cell.cell_contents
    return captured


def _imported(function: FunctionType, name: str, members: tuple[str, ...] | None) -> object:
    """What an import inside `function` gives, whether or not it has been called yet."""
    module = name.lstrip(".")
    try:
        return __import__(module, function.__globals__, None, members or (), len(name) - len(module))
    except ImportError:
        return name
