"""A digest of the arithmetic in a traced program."""

import hashlib
from collections.abc import Sequence
from numbers import Number
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from spikeloop._util.streams import is_key

LABELS = ("name", "debug_info")
"""Parameters of a primitive that only describe it."""


def digest_of(*items: object) -> str:
    return hashlib.sha256(repr(items).encode()).hexdigest()[:12]


def array_digest(value: Any) -> str:
    """In float32, so that the last digits of another machine's linear algebra do not count."""
    array = np.asarray(jax.random.key_data(value) if is_key(value) else value)
    with np.errstate(over="ignore"):
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return digest_of(array.shape, hashlib.sha256(content).digest())


def program_digest(program: Any) -> str:
    """Each value is known by how it is computed. So neither the order of the work nor unused work counts."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    known = {each: digest_of(place, str(each.aval)) for place, each in enumerate(jaxpr.invars)}
    known |= dict(zip(jaxpr.constvars, map(array_digest, constants), strict=False))

    def digests(variables: Sequence[Any]) -> list[str | None]:
        return [
            array_digest(each.val) if isinstance(each, Literal) else known.get(each) for each in variables
        ]

    for equation in jaxpr.eqns:
        options = {
            name: _option(each) for name, each in sorted(equation.params.items()) if name not in LABELS
        }
        operation = digest_of(equation.primitive.name, options, digests(equation.invars))
        known |= {each: f"{operation}.{place}" for place, each in enumerate(equation.outvars)}
    return digest_of(digests(jaxpr.outvars))


def _option(value: Any) -> object:
    if hasattr(getattr(value, "jaxpr", value), "eqns"):
        return program_digest(value)
    if isinstance(value, tuple | list):
        return [_option(each) for each in value]
    # The text of any other object may hold its address.
    return str(value) if isinstance(value, Number | str | np.dtype) else None
