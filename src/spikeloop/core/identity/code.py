"""A digest of Python code and of all that it reads: globals, closures, attributes, modules and data files.

Tracing cannot see a trial's `score`, a branch that today's parameters do not take, or a surrogate gradient.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Iterator
from enum import Enum
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from spikeloop._util.user_errors import is_library
from spikeloop.core.identity.program import array_digest, digest_of

PROSE = ("meaning", "about")
"""Fields of the declarations that are only read by people."""
SPECIAL_METHODS = ("__call__", "__getitem__")
READS_FILES = re.compile("load|read|fromfile|genfromtxt")
"""Code that uses no such name only writes the files that it names."""
FILE_NAME = re.compile(r"[^\0\n]{1,4000}\.(?!py$)\w{1,12}")


class CodeDigest:
    """Of `root`. Users' code is followed wherever it leads, and a library's is known by its name."""

    def __init__(self, root: object, owner: object) -> None:
        """Of `owner`, only those members count that the code names."""
        self._owner = owner
        self._packages = {kind.__module__.partition(".")[0] for kind in type(owner).__mro__}
        self._packages -= {"spikeloop", *sys.stdlib_module_names}
        self._exact: list[object] = []
        self._portable: set[str] = set()
        # Each object is held, so that no other can take its id.
        self._seen: dict[tuple[int, tuple[str, ...]], object] = {}
        self._names: set[str] = set()
        self._texts: set[str] = set()
        self._folders = {Path()}
        self._visit(root)
        if any(map(READS_FILES.search, self._names)):
            self._note(sorted(self._data_files()))

    def exact(self, *further: object) -> str:
        return digest_of(self._exact, further)

    def portable(self) -> str:
        return digest_of(sorted(self._portable))

    def _note(self, fact: object) -> None:
        self._exact.append(fact)
        self._portable.add(repr(fact))

    def _visit(self, value: Any, names: tuple[str, ...] = ()) -> None:
        """`names` are those that the code at hand uses, and so all that it can take from a module."""
        if value is None or value is self._owner or isinstance(value, jax.core.Tracer):
            self._exact.append(None)
        elif isinstance(value, float | np.floating):
            self._note(f"{value:.10g}")
        elif isinstance(value, Number | np.generic | bytes | Enum | slice | range):
            self._note(str(value))
        elif isinstance(value, str | os.PathLike):
            self._visit_text(os.fspath(value))
        elif isinstance(value, np.ndarray | jax.Array):
            self._note(array_digest(value))
        elif (key := (id(value), names if isinstance(value, ModuleType) else ())) not in self._seen:
            self._seen[key] = value
            for each in self._parts(value, names):
                self._visit(each, names)

    def _visit_text(self, text: str) -> None:
        self._texts.add(text)
        if not (os.path.isabs(text) and os.path.exists(text)):  # noqa: PTH110, PTH117 (these never raise)
            self._note(text)
        elif Path(text).is_dir():
            self._folders.add(Path(text))

    def _parts(self, value: Any, names: tuple[str, ...]) -> Iterator[object]:
        if isinstance(value, ModuleType):
            if self._is_users(value.__name__, getattr(value, "__file__", None) or _folder_of(value)):
                yield from (vars(value)[name] for name in names if name in vars(value))
        elif isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=str)
        elif isinstance(value, tuple | list):
            yield from value
            yield type(value)
        elif isinstance(value, FunctionType):
            yield from self._parts_of_function(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        else:
            yield from self._parts_of_object(value)

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        code = function.__code__
        if not self._is_users(function.__globals__.get("__name__", ""), code.co_filename):
            self._exact.append(function.__name__)
            yield getattr(function, "__wrapped__", None)
            return
        self._folders.add(Path(code.co_filename).parent)
        names = tuple(dict.fromkeys(self._read(code)))
        self._names.update(names)
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += [each for name in names for each in self._members(name)]
        for cell in function.__closure__ or ():
            # A cell whose variable was never set is empty.
            with contextlib.suppress(ValueError):
                reached.append(cell.cell_contents)
        for each in (*reached, function.__defaults__, function.__kwdefaults__):
            self._visit(each, names)

    def _members(self, name: str) -> Iterator[object]:
        """Every definition that the owner has of that name, since `super` can reach those of its bases."""
        classes = [kind for kind in type(self._owner).__mro__ if name in vars(kind)]
        if name in vars(self._owner) and not any(inspect.ismethoddescriptor(vars(c)[name]) for c in classes):
            yield vars(self._owner)[name]
        else:
            yield from (vars(kind)[name] for kind in classes if not name.startswith("__"))

    def _parts_of_class(self, kind: type) -> Iterator[object]:
        for base in kind.__mro__:
            if not isinstance(self._owner, base) and self._is_users_class(base):
                for name, member in sorted(vars(base).items()):
                    if name in SPECIAL_METHODS or not name.startswith(("__", "_abc")):
                        yield member

    def _parts_of_object(self, value: Any) -> Iterator[object]:
        members = getattr(value, "__dict__", {})
        if dataclasses.is_dataclass(value):
            # A field at its default is left out, so that a later release may add one.
            own = self._is_users_class(type(value))
            for field in dataclasses.fields(value):
                member = getattr(value, field.name, None)
                if own or (field.name not in PROSE and member is not field.default):
                    yield field.name, member
        if self._is_users_class(type(value)):
            yield from (type(value), *members.values())
        elif hasattr(value, "__array__"):
            yield np.asarray(value)
        elif not dataclasses.is_dataclass(value):
            # A library's object, such as an interpolator or a decorator, may hold users' data or code.
            yield getattr(value, "__wrapped__", None)
            yield from (each for each in members.values() if isinstance(each, np.ndarray | FunctionType))

    def _read(self, code: CodeType) -> Iterator[str]:
        """Note the instructions, and give the names that they use."""
        instructions = [each for each in dis.get_instructions(code) if each.opname not in _PADDING]
        offsets, variables = [each.offset for each in instructions], dict[object, int]()
        for each in instructions:
            self._exact.append(each.opname)
            if isinstance(each.argval, CodeType):
                yield from self._read(each.argval)
            elif each.opcode in dis.hasname:
                self._note(each.argval)
                yield each.argval
            elif each.opcode in dis.hasconst and each.arg is not None:
                self._read_constant(code.co_consts[each.arg])
            elif each.opcode in dis.hasjrel:
                self._exact.append(int(np.searchsorted(offsets, each.argval)))
            elif each.opcode in dis.haslocal or each.opcode in dis.hasfree:
                self._exact.append(variables.setdefault(each.argval, len(variables)))
            elif each.opname in ("BINARY_OP", "COMPARE_OP"):
                self._note(each.argval if each.opname == "COMPARE_OP" else each.argrepr)
            else:
                self._exact.append(each.arg)

    def _read_constant(self, constant: object) -> None:
        """Only numbers are portable: each Python keeps other texts and flags among its constants."""
        portable = self._portable
        if isinstance(constant, tuple | frozenset):
            for each in constant if isinstance(constant, tuple) else sorted(constant, key=str):
                self._read_constant(each)
            return
        if isinstance(constant, str | bool):
            self._portable = set()
        self._visit(constant)
        self._portable = portable

    def _data_files(self) -> set[str]:
        """The contents of the files that the code names, in the folders that it knows of."""
        folders = self._folders | {
            folder / text for folder in self._folders for text in self._texts if text.isidentifier()
        }
        paths = {folder / text for folder in folders for text in self._texts if FILE_NAME.fullmatch(text)}
        return {hashlib.sha256(path.read_bytes()).hexdigest() for path in filter(os.path.isfile, paths)}

    def _is_users_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        # A world's file and its neighbours are not kept among the modules, and a notebook has no file.
        if module is None or kind.__module__ == "__main__":
            return not kind.__flags__ & _BUILT_IN_TYPE
        return self._is_users(kind.__module__, getattr(module, "__file__", None))

    def _is_users(self, module: str, file: str | None) -> bool:
        """A world may be installed, and its own package is then no library."""
        return module.partition(".")[0] in self._packages or bool(file and not is_library(file))


_PADDING = "NOP", "EXTENDED_ARG"
_BUILT_IN_TYPE = 1 << 8
"""Python's flag for a type that cannot be changed."""


def _folder_of(package: ModuleType) -> str | None:
    """A package with no __init__.py has no file."""
    return next(iter(vars(package).get("__path__", ())), None)
