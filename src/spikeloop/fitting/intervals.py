"""How sure each fitted value is, and which values the log does not settle."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from spikeloop.fitting.estimator import Outcome
from spikeloop.fitting.result import Estimate
from spikeloop.fitting.trajectory import total_squares
from spikeloop.fitting.unknowns import Unknown

CONFIDENCE = 0.95
BLOCKS = 20
"""Parts of the log. How much they disagree is a second measure of the error, which needs no right model."""
UNKNOWN_START, KNOWN_START = 30, 1e-3
"""Factors on the doubt about the first state. The world's own starts must not make an interval narrow."""
WIDEST = 10
"""The standard error, in its own size, of a value of which the log says nothing."""
LOOSE, UNDETERMINED = 0.2, 1.0
"""Half-widths of an interval, in the value's size."""
CONFOUNDED = 20
"""A value's error would be so many times smaller if all else were known."""
SPURIOUS = 30
"""The information that a filter can make up, for each degree of freedom that its corrections use."""
PARTNER = 0.5
"""The least correlation of values that are confounded with each other."""


def estimates_of(unknowns: Sequence[Unknown], outcome: Outcome) -> tuple[dict[str, Estimate], list[str]]:
    """Each value with its interval, and what to say of those that are loose."""
    (values, noise, _), trajectories = outcome.guess, outcome.trajectories
    sizes = np.array([each.size_at(value) for each, value in zip(unknowns, values, strict=True)])
    vague = [each.filter(noise, vagueness=UNKNOWN_START) for each in trajectories]
    squares = np.concatenate([each.squares() for each in vague])
    sure = total_squares(each.filter(noise, vagueness=KNOWN_START) for each in trajectories)
    alone = np.diag(sure)[1:] * sizes**2
    freedom = sum(each.freedom(its, noise) for each, its in zip(trajectories, vague, strict=True))
    covariance, trusted = _covariances(
        squares[:, 1:, 1:].sum(axis=0) * np.outer(sizes, sizes), alone, freedom
    )

    scores = squares[:, 1:] @ np.append(1, outcome.shift) * sizes
    blocks = np.array([each.sum(axis=0) for each in np.array_split(scores, BLOCKS)])
    errors = np.sqrt(np.maximum(np.diag(covariance), BLOCKS * (blocks @ trusted).var(axis=0, ddof=1)))
    widths = stdtrit(BLOCKS - 1, (1 + CONFIDENCE) / 2) * errors.clip(max=WIDEST)
    shares = widths * sizes / [each.yardstick(value) for each, value in zip(unknowns, values, strict=True)]
    estimates = {
        each.name: Estimate(
            value=float(value),
            interval=(
                float(max(each.low, value - width)),
                float(min(each.high, value + width)),
            ),
            start=each.start,
            determined=bool(share < UNDETERMINED),
        )
        for each, value, width, share in zip(unknowns, values, widths * sizes, shares, strict=True)
    }
    return estimates, _loose_values(list(estimates), shares, covariance, alone)


def _covariances(information: np.ndarray, alone: np.ndarray, freedom: float) -> tuple[np.ndarray, np.ndarray]:
    """The whole, and its part in the directions of which the log does tell.

    `alone` is the information on each value if the others and the first state were known.
    Where a change of the values can be undone by one of the hidden state, a filter's own corrections break
    that tie a little. What they seem to tell is taken out.
    """
    amounts, axes = np.linalg.eigh(information)
    spurious = (amounts < SPURIOUS * freedom) & (CONFOUNDED**2 * amounts < alone @ axes**2)
    variances = 1 / (np.where(spurious, 0, amounts.clip(0)) + WIDEST**-2)
    return axes * variances @ axes.T, axes * (variances * ~spurious) @ axes.T


def _loose_values(
    names: Sequence[str], widths: np.ndarray, covariance: np.ndarray, alone: np.ndarray
) -> list[str]:
    errors = np.sqrt(np.diag(covariance))
    alike = np.abs(covariance / np.outer(errors, errors)) > PARTNER
    confounded, loose = errors * np.sqrt(alone) > CONFOUNDED / 4, widths > LOOSE
    problems = []
    while loose.any():
        place = int(loose.argmax())
        group = alike[place] & confounded & loose
        if confounded[place] and group.sum() > 1:
            *others, last = (names[each] for each in np.flatnonzero(group).tolist())
            problems.append(
                f"The log cannot tell {', '.join(others)} and {last} apart: a change of one is made up "
                "for by another. Measure one of them and give it with --known, or log more varied motion."
            )
            loose &= ~group
        else:
            amount = "little" if widths[place] < UNDETERMINED else "nothing"
            problems.append(
                f"The log says {amount} about {names[place]}. Log more readings, or motion in which it "
                "matters, or leave it out."
            )
            loose[place] = False
    return problems
