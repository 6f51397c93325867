"""A trial's `score` of made-up episodes, which shows a tolerance wherever the code takes it from."""

import warnings
from collections.abc import Mapping

import jax
import numpy as np

from spikeloop.core.trial import Episodes, Trial

MOST_EPISODES, MOST_VALUES = 1024, 500_000
SMALLEST, LARGEST = 1e-6, 1e4


def probe_score(trial: Trial, dt: float, measured: Mapping[str, jax.ShapeDtypeStruct]) -> list[str] | None:
    """None for a score that fails on such episodes, or that is random."""
    steps = trial.steps(dt)
    shape = max(1, min(MOST_EPISODES, MOST_VALUES // steps)), steps
    # The episodes span ten decades, so that any tolerance lies between two of them.
    sizes = np.geomspace(SMALLEST, LARGEST, shape[0])[:, None] * np.linspace(2, 1, steps)

    def result() -> list[str] | None:
        values = {
            name: (sizes < 1 if each.dtype == bool else sizes).astype(each.dtype)
            for name, each in measured.items()
        }
        at_start = {name: each[:, 0].copy() for name, each in values.items()}
        try:
            score = trial.score(Episodes(dt, values, at_start, np.ones(shape), np.ones(shape, bool)))
            figures = [float(each.value) for each in score.figures.values()]
            return [f"{each:.4g}" for each in (float(score.success), float(score.penalty), *figures)]
        except Exception:
            return None

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        first = result()
        return first if first == result() else None
