"""The linearised problem: the step of the unknowns, and the noise, under which the log is likeliest."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import lsq_linear

from spikeloop.fitting.inputs import Guess, InputModel
from spikeloop.fitting.kalman import Variances
from spikeloop.fitting.noise import NoiseSearch
from spikeloop.fitting.trajectory import Trajectory, total_squares
from spikeloop.fitting.unknowns import Unknown

ROUNDS, FEW_ROUNDS = 12, 5
CLEARLY_BETTER = 0.95
"""Another timing must bring the sum of squares down to this share."""


class Solution(NamedTuple):
    shift: np.ndarray
    noise: Variances
    steady: bool
    """Whether the noise was nearly right already."""
    information: np.ndarray
    """The inverse of the unknowns' covariance."""


def solve(
    trajectories: Sequence[Trajectory], unknowns: Sequence[Unknown], guess: Guess, search: NoiseSearch
) -> Solution:
    """It also leaves each trajectory with a smoothed start."""
    noise = guess.noise
    for rounds in range(1, ROUNDS + 1):  # noqa: B007 (it is used after the loop)
        filtered = [each.filter(noise) for each in trajectories]
        squares = total_squares(filtered)
        shift = gauss_newton(squares, unknowns, guess.values)
        sums = [each.smooth(its, shift) for each, its in zip(trajectories, filtered, strict=True)]
        noise, settled = search.improve(noise, jax.tree.map(lambda *parts: sum(parts), *sums))
        if settled:
            break
    return Solution(shift, noise, rounds <= FEW_ROUNDS, squares[1:, 1:])


def retimed(trajectories: Sequence[Trajectory], inputs: InputModel, guess: Guess) -> Guess:
    """With another delay, or another course of the actions between rows, if the log clearly prefers one."""

    def misfit(other: Guess) -> float:
        squares = total_squares(
            each.filter(guess.noise, inputs.values(each.episode, other)) for each in trajectories
        )
        weights = np.append(1, gauss_newton(squares, inputs.unknowns, guess.values))
        return weights @ squares @ weights * (CLEARLY_BETTER if other is guess else 1)

    return min([guess, *inputs.other_timings(guess)], key=misfit)


def gauss_newton(squares: np.ndarray, unknowns: Sequence[Unknown], values: np.ndarray) -> np.ndarray:
    """The step. A weak pull to the first values holds those of which the log says nothing."""
    pairs = list(zip(unknowns, values, strict=True))
    sizes = np.array([each.size_at(value) for each, value in pairs])
    pull = np.array([each.start - value for each, value in pairs]) / sizes
    spreads, axes = np.linalg.eigh(squares[1:, 1:] * np.outer(sizes, sizes))
    roots = np.sqrt(spreads.clip(0) + 1)
    bounds = (np.array([each.reach(value) for each, value in pairs]).T - values) / sizes
    wanted = axes.T @ (pull - squares[1:, 0] * sizes) / roots
    return sizes * lsq_linear((axes * roots).T, wanted, tuple(bounds), method="bvls").x
