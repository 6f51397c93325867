"""The discrete Riccati equation, for a whole stack of systems at once. SciPy solves one at a time."""

import numpy as np

DOUBLINGS = 24
"""Each doubles the horizon, which so reaches 16 million steps."""


def solve_riccati(a: np.ndarray, b: np.ndarray, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The K for which u = −K x minimises the sum of [x, u]ᵀ `cost` [x, u], where x ← a x + b u.

    With it comes the P for which that sum is xᵀ P x. The method is the structure-preserving doubling
    algorithm. Whether K stabilises is for the caller to check.
    """
    size = a.shape[-1]
    q, cross, r = cost[..., :size, :size], cost[..., size:, :size], cost[..., size:, size:]
    # A change of the action takes the cross term out.
    shift = np.linalg.solve(r, cross)
    power, reach, value = a - b @ shift, b @ np.linalg.solve(r, _t(b)), q - _t(cross) @ shift
    for _ in range(DOUBLINGS):
        step = np.linalg.inv(np.eye(size) + reach @ value)
        power, reach, value = (
            power @ step @ power,
            reach + power @ step @ reach @ _t(power),
            value + _t(power) @ value @ step @ power,
        )
    return np.linalg.solve(r + _t(b) @ value @ b, _t(b) @ value @ a + cross), value


def _t(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)
