"""The real numbers in a batch of states as one matrix, for checks that measure or move them one by one."""

import math

import jax
import numpy as np

from spikeloop._util.types import PyTree


def rows_of(states: PyTree, index: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], states)


def joined_rows(*trees: PyTree) -> PyTree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


class StateValues:
    def __init__(self, states: PyTree, batch_axes: int = 1) -> None:
        """`states` holds NumPy arrays, whose first `batch_axes` count the states."""
        with_paths, self._structure = jax.tree.flatten_with_path(states)
        self._leaves = [np.asarray(leaf) for _, leaf in with_paths]
        self._real = [place for place, leaf in enumerate(self._leaves) if leaf.dtype.kind == "f"]
        self._shapes = [self._leaves[place].shape[batch_axes:] for place in self._real]
        self._paths = [jax.tree_util.keystr(with_paths[place][0]) for place in self._real]
        batch = self._leaves[0].shape[:batch_axes]
        columns = [self._leaves[place].reshape(*batch, -1) for place in self._real]
        self.matrix = np.concatenate([np.zeros((*batch, 0), np.float32), *columns], axis=-1)
        """`[..., value]`"""

    def name(self, column: int) -> str:
        """As in state['position'][1]."""
        for path, shape in zip(self._paths, self._shapes, strict=True):
            if column < math.prod(shape):
                index = ", ".join(map(str, np.unravel_index(column, shape))) if shape else ""
                return f"state{path}" + (f"[{index}]" if index else "")
            column -= math.prod(shape)
        raise IndexError(column)

    def with_values(self, matrix: np.ndarray) -> PyTree:
        """The states, with these real numbers in place of their own."""
        leaves, ends = list(self._leaves), np.cumsum([math.prod(shape) for shape in self._shapes])
        for place, part in zip(self._real, np.split(matrix, ends, axis=-1), strict=False):
            leaves[place] = part.reshape(leaves[place].shape).astype(leaves[place].dtype)
        return jax.tree.unflatten(self._structure, leaves)
