"""From an error in a user's world to a line of their file, and advice."""

import linecache
import re
import site
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

import jax
import numpy as np

from spikeloop._util.errors import SpikeloopError

_LIBRARIES = (
    Path(__file__).parents[1],
    Path(jax.__file__).parent.parent,
    Path(np.__file__).parent.parent,
    Path(sysconfig.get_path("stdlib")),
    *map(Path, site.getsitepackages()),
)

# The first that fits is used, so subclasses come before their bases.
_ADVICE: tuple[tuple[type[Exception], str], ...] = (
    (
        jax.errors.TracerBoolConversionError,
        "Python tests a traced value, with if, while, and, or, not, min or max. Use jnp.where(test, a, b), "
        "&, |, ~, jnp.minimum or jnp.maximum.",
    ),
    (
        jax.errors.TracerArrayConversionError,
        "NumPy is given a traced value. Use jax.numpy: jnp.sin for np.sin, and jnp.array for np.array.",
    ),
    (
        jax.errors.TracerIntegerConversionError,
        "A traced value is used as a Python integer. Index a jnp.array, not a list, and loop a fixed count.",
    ),
    (
        jax.errors.NonConcreteBooleanIndexError,
        "A traced mask picks elements, so their number is unknown. Use jnp.where(mask, values, 0).",
    ),
    (
        jax.errors.ConcretizationTypeError,
        "A traced value is turned into a Python number, as float() and the math module do. Use jax.numpy.",
    ),
)

# For errors that only their words tell apart.
_HINTS = {
    "string indexing": "An action is a vector in the order of `actions`: use action[0].",
    "xor does not accept": "In Python, a power is written ** and not ^.",
}


def is_library(file: str) -> bool:
    """Whether code from this file is Python's, an installed package's or ours, and so not the user's."""
    return file.startswith("<frozen") or any(map(Path(file).is_relative_to, _LIBRARIES))


def place_of(trace: TracebackType | None) -> str:
    """The innermost line that is the user's, as in ` at plant.py:12, `x = y``. Empty if there is none."""
    return place_among([(frame.filename, frame.lineno) for frame in traceback.extract_tb(trace)])


def place_among(lines: Sequence[tuple[str, int | None]]) -> str:
    """As `place_of`, from the file and the line of each call."""
    for file, number in reversed(lines):
        if not (file.startswith("<") or is_library(file)):
            linecache.checkcache(file)
            line = linecache.getline(file, number or 0).strip()
            return f" at {Path(file).name}:{number}" + (f" (`{line}`)" if line else "")
    return ""


@contextmanager
def user_errors(culprit: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one line. In Python, the original is its `__cause__`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SpikeloopError(f"{culprit} fails{place_of(error.__traceback__)}: {_advice(error)}") from error


def _advice(error: BaseException) -> str:
    for kind, advice in _ADVICE:
        # NumPy wraps the error when it stores a traced value in one of its arrays.
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return advice
    first_line = re.sub(r"\s+", " ", str(error).strip().partition("\n")[0])
    if isinstance(error, SpikeloopError):
        return first_line
    hint = next((hint for words, hint in _HINTS.items() if words in first_line), "")
    return f"{type(error).__name__}: {first_line} {hint}".strip()
