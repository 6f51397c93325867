"""A scan of any length from one compiled program."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop._util.compiling import jit
from spikeloop._util.state_values import joined_rows, rows_of
from spikeloop._util.types import PyTree

Step = Callable[[PyTree, PyTree], tuple[PyTree, PyTree]]


class ChunkedScan:
    """As `lax.scan`, on NumPy arrays. Logs and their parts differ in length, and each would compile anew."""

    def __init__(self, step: Step, chunk: int) -> None:
        self._chunk, self._run = chunk, jit(partial(_scan, step))

    def __call__(self, carry: PyTree, rows: PyTree) -> tuple[PyTree, PyTree]:
        count, outputs = len(jax.tree.leaves(rows)[0]), []
        for first in range(0, count, self._chunk):
            index = np.arange(first, first + self._chunk)
            chosen = index.clip(max=count - 1) if index[-1] >= count else slice(first, first + self._chunk)
            carry, output = self._run(carry, rows_of(rows, chosen), index < count)
            outputs.append(output)
        return jax.device_get(carry), rows_of(joined_rows(*outputs), slice(count))


def _scan(step: Step, carry: PyTree, rows: PyTree, real: Array) -> tuple[PyTree, PyTree]:
    def masked(carry: PyTree, given: tuple[PyTree, Array]) -> tuple[PyTree, PyTree]:
        after, output = step(carry, given[0])
        return jax.tree.map(partial(jnp.where, given[1]), after, carry), output

    return jax.lax.scan(masked, carry, (rows, real))
