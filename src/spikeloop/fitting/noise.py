"""The variances of the noise on a step's inputs and on the readings, by maximum likelihood."""

import numpy as np
from scipy.special import ndtri

from spikeloop.fitting.kalman import Smoothed, Variances

LEAST_ON_INPUTS, LEAST_ON_READINGS, MOST = 1e-7, 1e-4, 3.0
"""Standard deviations, as shares of each one's size."""
LARGEST_FACTOR = 100
"""By which a variance changes in one iteration."""
FASTEST = 16
NEGLIGIBLE = 0.01
"""A variance is not lowered once the logarithm of the likelihood has less than this to gain."""
SURPRISING = 1.5
"""Scores with so many times their expected square call for more noise, however little there is."""


class NoiseSearch:
    """Each variance is multiplied by the ratio of its scores' squares to what they should be.

    That is slow where a variance should vanish, so the ratio's power grows while its direction holds.
    """

    def __init__(self, sizes: Variances) -> None:
        self._inputs, squares = len(sizes.inputs), np.concatenate(sizes) ** 2
        least = np.where(np.arange(len(squares)) < self._inputs, LEAST_ON_INPUTS, LEAST_ON_READINGS)
        self._low, self._high = least**2 * squares, MOST**2 * squares
        self._powers, self._direction = np.ones(len(squares)), np.zeros(len(squares))

    def improve(self, noise: Variances, sums: Smoothed) -> tuple[Variances, bool]:
        """Better variances, and whether the given ones were good enough. A variance of 0 stays so."""
        variances = np.concatenate(noise)
        found = np.concatenate([sums.input_scores, sums.reading_scores])
        expected = np.concatenate([sums.input_information, sums.reading_information])
        felt = (variances > 0) & (expected * self._high > 1e-6) & (found > 0)
        change = np.log(np.where(felt, found, 1) / np.where(felt, expected, 1))
        slopes = variances * (found - expected) / 2
        change[(slopes > -NEGLIGIBLE) & (slopes < 0)] = 0
        steady = change * self._direction > 0
        self._powers, self._direction = np.where(steady, np.minimum(2 * self._powers, FASTEST), 1), change
        limit = np.log(LARGEST_FACTOR)
        better = (variances * np.exp((self._powers * change).clip(-limit, limit))).clip(
            self._low * (variances > 0), self._high
        )
        gain = np.abs(slopes * change.clip(-1, 1))[better != variances].sum()
        settled = gain < 1 and not (change[better > variances] > np.log(SURPRISING)).any()
        return Variances(*np.split(better, [self._inputs])), bool(settled)


def roughness(readings: np.ndarray) -> np.ndarray:
    """For each column, the standard deviation of white noise that would give its second differences."""
    bends = (np.diff(column[~np.isnan(column)], 2) for column in readings.T)
    return (
        np.array([np.median(np.abs(each)) if each.size else 0 for each in bends]) / ndtri(0.75) / np.sqrt(6)
    )
