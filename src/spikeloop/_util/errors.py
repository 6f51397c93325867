"""The errors that a user can cause and fix."""

import importlib
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pydantic


class SpikeloopError(ValueError):
    """Bad input. The message names the cause, and the command prints it without a traceback."""


class WorldNotFound(SpikeloopError):
    """The controller is fine, but nobody has said where its world is."""


def require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse the first of `names` that is not in `known`, listing the choices."""
    for name in names:
        if name not in known:
            choices = f"Choose from: {', '.join(known)}." if known else "There are none to choose from."
            raise SpikeloopError(f"Unknown {what} {name!r}. {choices}")


def first_problem(error: "pydantic.ValidationError") -> str:
    """One line from pydantic's many."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def import_needing(module: str, package: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise SpikeloopError(
            f"This needs {package}, which comes with the extra spikeloop[{extra}]. In a clone: "
            f"pip install '.[{extra}]'."
        ) from None
