"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from spikeloop._util.types import PyTree

REFRESH_EVERY = 10
WIDEST_ROTATED = 256
"""A longer side of a matrix keeps its plain basis: its eigenvectors would cost more than they earn."""


class Side(NamedTuple):
    """The rows or the columns of one matrix."""

    covariance: Array
    basis: Array


class Moments(NamedTuple):
    mean: Array
    square: Array
    """In the rotated basis."""
    sides: tuple[Side | None, Side | None]


class SoapState(NamedTuple):
    steps: Array
    moments: list[Moments]
    """For each leaf of the parameters."""


def scale_by_soap(
    beta1: ArrayLike, beta2: ArrayLike, refresh_every: int = REFRESH_EVERY, epsilon: float = 1e-8
) -> optax.GradientTransformation:
    """The counterpart of `optax.scale_by_adam`, for any pytree.

    A leaf of more than two axes is a matrix with a column for each of its last. One of fewer gets plain Adam.
    """

    def init(parameters: PyTree) -> SoapState:
        def first_moments(leaf: Array) -> Moments:
            zeros = jnp.zeros_like(_as_matrix(leaf))
            rows, columns = (
                Side(jnp.zeros((size, size)), jnp.eye(size))
                if leaf.ndim > 1 and size <= WIDEST_ROTATED
                else None
                for size in zeros.shape
            )
            return Moments(zeros, zeros, (rows, columns))

        return SoapState(jnp.zeros((), jnp.int32), list(map(first_moments, jax.tree.leaves(parameters))))

    def update(tree: PyTree, state: SoapState, params: PyTree = None) -> tuple[PyTree, SoapState]:
        leaves, structure = jax.tree.flatten(tree)
        gradients = list(map(_as_matrix, leaves))
        moments = [
            _observe(each, gradient, beta2) for each, gradient in zip(state.moments, gradients, strict=True)
        ]
        moments = jax.lax.cond(
            state.steps % refresh_every == 0, lambda: [_refresh(each) for each in moments], lambda: moments
        )
        steps = state.steps + 1
        age, directions, updated = steps.astype(float), [], []
        for (mean, square, sides), gradient in zip(moments, gradients, strict=True):
            mean = beta1 * mean + (1 - beta1) * gradient
            square = beta2 * square + (1 - beta2) * _rotate(gradient, sides) ** 2
            spread = jnp.sqrt(square / (1 - beta2**age)) + epsilon
            directions.append(_rotate(_rotate(mean / (1 - beta1**age), sides) / spread, sides, back=True))
            updated.append(Moments(mean, square, sides))
        shaped = [each.reshape(leaf.shape) for each, leaf in zip(directions, leaves, strict=True)]
        return jax.tree.unflatten(structure, shaped), SoapState(steps, updated)

    return optax.GradientTransformation(init, update)


def _as_matrix(leaf: Array) -> Array:
    return leaf.reshape(-1, leaf.shape[-1] if leaf.ndim else 1)


def _observe(moments: Moments, gradient: Array, decay: ArrayLike) -> Moments:
    rows, columns = (
        side and side._replace(covariance=decay * side.covariance + (1 - decay) * facing @ facing.T)
        for side, facing in zip(moments.sides, (gradient, gradient.T), strict=True)
    )
    return moments._replace(sides=(rows, columns))


def _refresh(moments: Moments) -> Moments:
    rows, columns = (
        side and side._replace(basis=jnp.linalg.eigh(side.covariance)[1]) for side in moments.sides
    )
    # A new direction inherits the variance of the old ones that it is made of.
    square, (old_rows, old_columns) = moments.square, moments.sides
    if rows and old_rows:
        square = (rows.basis.T @ old_rows.basis) ** 2 @ square
    if columns and old_columns:
        square = square @ (old_columns.basis.T @ columns.basis) ** 2
    return Moments(moments.mean, square, (rows, columns))


def _rotate(matrix: Array, sides: tuple[Side | None, Side | None], back: bool = False) -> Array:
    rows, columns = sides
    if rows:
        matrix = (rows.basis if back else rows.basis.T) @ matrix
    if columns:
        matrix = matrix @ (columns.basis.T if back else columns.basis)
    return matrix
