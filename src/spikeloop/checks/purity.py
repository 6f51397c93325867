"""Finds numbers that change from one trace to the next, which JAX would freeze into the program."""

from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from spikeloop.errors import SpikeloopError
from spikeloop.streams import is_key


def refuse_frozen_draws(culprit: str, first: ClosedJaxpr, second: ClosedJaxpr) -> None:
    if _constants(first) != _constants(second):
        raise SpikeloopError(
            f"{culprit} gives other numbers each time that it is traced, as with np.random or random. JAX "
            "would keep one draw for every step and episode. Draw with jax.random, from the key of reset or "
            "disturb: step gets what disturb returns."
        )


def _constants(program: ClosedJaxpr) -> list[bytes]:
    used: list[Any] = [each for equation in program.jaxpr.eqns for each in equation.invars]
    literals = [each.val for each in (*used, *program.jaxpr.outvars) if isinstance(each, Literal)]
    return [np.asarray(value).tobytes() for value in (*program.consts, *literals) if not is_key(value)]
