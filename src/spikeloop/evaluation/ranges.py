"""Measures the guard's ranges, from the readings of episodes in closed loop."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from spikeloop.controller.guard import STUCK_STEPS, Ranges
from spikeloop.controller.signals import Reading, by_reading, value_names
from spikeloop.evaluation.programs import BLOCK_STEPS, Seen

MARGIN = 1.0
"""On each side of a range, in its widths."""
LEAST_MARGIN = 0.5
"""In typical sizes."""
GROWING_MARGIN = 100.0
"""For a value that is still growing when the longest episodes end, such as an odometer's."""
RUNAWAY = 10
"""An episode ran away if it ends so many times farther out than the usual one ever goes."""
FEWEST_SOUND = 0.25
"""With a smaller share of sound episodes the run has failed, and every finite step counts."""
LEAST_MOVEMENT = 1e-6
"""Of a value's size. Less is float32's rounding, which a longer run may well bring to 0."""
LARGEST = 1e30


class _Blocks(NamedTuple):
    """Blocks of 50 steps. In a run of episodes they are `[block, episode, ...]`, and NaN where none ran."""

    low: np.ndarray
    high: np.ndarray
    movement: np.ndarray
    """The least within each span of `STUCK_STEPS`, as `[..., span, value]`."""
    whole: np.ndarray
    """Whether every step was run."""
    lost: np.ndarray


class ReadingLog:
    """The readings of some runs of episodes, in brief. The values of an image share one column."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._readings = readings
        self._counts = np.concatenate([[each.count] if each.shape else [1] * each.count for each in readings])
        self._firsts = np.cumsum(self._counts) - self._counts
        self._runs: list[_Blocks] = []

    def begin(self, episodes: int, steps: int) -> None:
        """The blocks that are added next are of so many new episodes, of at most so many steps."""
        shape, columns = (-(-steps // BLOCK_STEPS), episodes), len(self._counts)
        low, high = np.full((2, *shape, columns), np.nan, np.float32)
        movement = np.full((*shape, len(STUCK_STEPS), columns), np.nan, np.float32)
        self._runs.append(_Blocks(low, high, movement, *np.zeros((2, *shape), bool)))
        self._steps = steps

    @np.errstate(over="ignore")
    def add(self, first: int, episodes: np.ndarray, seen: Seen) -> None:
        """The block that begins at step `first`, of these episodes. Its arrays are `[episode, step, ...]`."""
        # With the steps first, NumPy reduces over them many times faster.
        readings, lost = seen.readings.swapaxes(0, 1).copy(), seen.lost.T
        counted = running = (seen.running & (first + np.arange(BLOCK_STEPS) < self._steps)).T
        if not (finite := np.isfinite(readings)).all():
            lost = lost | ~finite.all(axis=2)
            counted = running & np.logical_and.accumulate(finite.all(axis=2))
        readings[~counted] = np.nan
        low, high, movement = readings, readings, []
        # Each span is made of the shorter ones before it.
        for span in STUCK_STEPS:
            spans = (BLOCK_STEPS // span, -1, *readings.shape[1:])
            low, high = np.fmin.reduce(low.reshape(spans), 1), np.fmax.reduce(high.reshape(spans), 1)
            whole = counted[span - 1 :: span, :, None]
            movement.append(np.fmin.reduce(np.where(whole, high - low, np.nan))[:, self._firsts])
        block = _Blocks(
            np.minimum.reduceat(np.fmin.reduce(low), self._firsts, axis=1),
            np.maximum.reduceat(np.fmax.reduce(high), self._firsts, axis=1),
            np.stack(movement, axis=1),
            counted[-1],
            (running & lost).any(axis=0),
        )
        for kept, values in zip(self._runs[-1], block, strict=True):
            kept[first // BLOCK_STEPS, episodes] = values

    def include(self, other: "ReadingLog") -> None:
        self._runs += other._runs

    def exceeds(self, ranges: Ranges) -> bool:
        """Whether a guard with these ranges would have changed any reading."""
        low, high = ranges.limits[:, self._firsts]
        return any(((run.low < low) | (run.high > high)).any() for run in self._runs)

    def ranges(self, typical: np.ndarray, growing: Collection[str] = ()) -> Ranges | None:
        """`typical` has a size for each value, and `growing` names values. None if no reading was finite."""
        sizes = typical[self._firsts]
        chosen = [_sound_blocks(run, sizes) for run in self._runs]
        if np.concatenate([each.any(axis=0) for each in chosen]).mean() < FEWEST_SOUND:
            chosen = [~np.isnan(run.low[..., 0]) for run in self._runs]
        low, high, movement, *_ = _rows(self._runs, chosen)
        if not len(low):
            return None
        trained = np.array([low.min(axis=0), high.max(axis=0)], float)
        # A sensor that saturates rests at an end of its range, which says nothing of how it moves elsewhere.
        telling = (low > trained[0]) & (high < trained[1]) & (self._counts == 1)
        least = np.nan_to_num(np.fmin.reduce(np.where(telling[:, None], movement, np.nan)), posinf=0)
        least = least * (least > LEAST_MOVEMENT * np.maximum(sizes, np.abs(trained).max(axis=0)))
        steady = np.where(self._counts == 1, _steady_range(self._runs, chosen), [[-np.inf], [np.inf]])
        trained, steady, least = (each.repeat(self._counts, axis=1) for each in (trained, steady, least))
        return self._with_margins(trained, steady, least, typical, growing)

    def _with_margins(
        self,
        trained: np.ndarray,
        steady: np.ndarray,
        movement: np.ndarray,
        typical: np.ndarray,
        growing: Collection[str],
    ) -> Ranges:
        # A value that never changed, such as a silent pixel, may do whatever the others of its reading did.
        parts = by_reading(self._readings, trained)
        of_reading = np.hstack([np.tile([[each.min()], [each.max()]], each.shape[1]) for each in parts])
        constant, grows = trained[0] == trained[1], np.isin(value_names(self._readings), list(growing))
        margin = np.where(grows, GROWING_MARGIN, MARGIN)
        limits = _widened(np.where(constant, of_reading, trained), margin, typical)
        # An error or a speed may stay large for as long as a far goal needs. Gravity never stays near 0.
        steady = _widened(steady, margin, typical).clip(*limits)
        steady = np.where([steady[0] > 0, steady[1] < 0], steady, limits)
        # The C compares in float32, and the pilot must find the same.
        arrays = (each.clip(-LARGEST, LARGEST) for each in (trained, limits, steady, movement))
        return Ranges(*(each.astype(np.float32).astype(float) for each in arrays))


@np.errstate(over="ignore")
def _sound_blocks(run: _Blocks, typical: np.ndarray) -> np.ndarray:
    """All that were run, but for the last two of a lost episode, and any of one that ran away."""
    ran = ~np.isnan(run.low[..., 0])
    if not ran[0].any():
        return ran
    centre = np.median(run.low[0, ran[0]], axis=0)
    distance = np.maximum(np.abs(run.low - centre), np.abs(run.high - centre))
    usual = np.median(np.fmax.reduce(distance)[ran[0]], axis=0)
    at_end = distance[ran.sum(axis=0) - 1, np.arange(ran.shape[1])]
    ran_away = (at_end / RUNAWAY > np.maximum(usual, typical)).any(axis=1)
    falling = np.logical_or.accumulate(run.lost | np.pad(run.lost[1:], [(0, 1), (0, 0)]))
    return ran & ~falling & ~ran_away


def _rows(runs: Sequence[_Blocks], chosen: Sequence[np.ndarray]) -> _Blocks:
    """The chosen blocks of all runs, along one axis."""
    parts = ([each[rows] for each in run] for run, rows in zip(runs, chosen, strict=True))
    return _Blocks(*map(np.concatenate, zip(*parts, strict=True)))


def _steady_range(runs: Sequence[_Blocks], chosen: Sequence[np.ndarray]) -> np.ndarray:
    """No value stayed on one side of it for two blocks. Every stay of 150 steps holds two."""
    whole = [rows & run.whole for run, rows in zip(runs, chosen, strict=True)]
    firsts = [np.pad(each[:-1] & each[1:], [(0, 1), (0, 0)]) for each in whole]
    first, second = _rows(runs, firsts), _rows(runs, [np.roll(each, 1, axis=0) for each in firsts])
    if not len(first.low):
        return np.array([[-np.inf], [np.inf]])
    low = np.maximum(first.high, second.high).min(axis=0).astype(float)
    high = np.minimum(first.low, second.low).max(axis=0).astype(float)
    # For a value that always swings, the ends cross.
    return np.where(low <= high, [low, high], (low + high) / 2)


def _widened(ends: np.ndarray, widths: np.ndarray, typical: np.ndarray) -> np.ndarray:
    margin = np.maximum(widths * (ends[1] - ends[0]), LEAST_MARGIN * typical)
    return np.array([ends[0] - margin, ends[1] + margin])
