"""A stretch of a log at the world's own steps, whatever its rate."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from spikeloop.core.imperfections import Imperfections
from spikeloop.core.signal_flaws import actuated
from spikeloop.core.world import World
from spikeloop.fitting.log import Stretch

JITTER = 0.3
"""In steps. Rows that all lie so near a multiple of the step were taken on it, and only stamped late."""
OVERHANG = 0.25
"""A row so little after the end of a step still counts for that step."""
LOST_ROW = 1.5
"""A row was lost where two are so many usual intervals apart."""
LAGS_TO_FORGET = 5
FITTED_SHARE = 0.8


class Samples(NamedTuple):
    """What the sensors said during each step. Each array is `[step, value]`."""

    readings: np.ndarray
    """The mean of the rows, or NaN if there are none."""
    moments: np.ndarray
    """Their mean time, from 0 at the start of the step to 1 at its end."""
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Episode:
    world: World
    log: Stretch
    places: np.ndarray
    """Each row's time, in steps from the first."""
    samples: Samples

    @classmethod
    def of(cls, world: World, log: Stretch) -> Self:
        places = _without_jitter((log.times - log.times[0]) / world.dt)
        steps = np.ceil(places - OVERHANG).astype(int) - 1
        present = ~np.isnan(log.readings) & (steps >= 0)[:, None]

        def totals(values: np.ndarray | float) -> np.ndarray:
            columns = np.where(present, values, 0).T
            return np.stack([np.bincount(steps.clip(0), each) for each in columns], axis=1)

        counts = totals(1.0)
        readings = np.where(counts, totals(log.readings) / counts.clip(1), np.nan)
        moments = totals((places - steps)[:, None]) / counts.clip(1)
        return cls(world, log, places, Samples(readings, moments, counts))

    @property
    def steps(self) -> int:
        return len(self.samples.counts)

    @property
    def fitted_steps(self) -> int:
        """The rest is held out, to test the fit on."""
        return round(FITTED_SHARE * self.steps)

    @cached_property
    def spacing(self) -> float:
        """The usual number of steps from one row to the next."""
        return float(np.median(np.diff(np.unique(self.places))))

    def actions(self, flaws: Imperfections, blend: float, until_read: bool = False) -> np.ndarray:
        """What reaches the world in each step, as in an `ImperfectWorld`.

        With a `blend` of 0 an action holds until the next row, and with 1 it moves evenly towards that row's.
        With `until_read`, a step ends where its readings were taken.
        """
        places, commands, grid = self.places, self.log.actions, np.arange(self.steps + 1.0)
        if blend:
            finer = np.union1d(places, grid) if self.spacing > 1 else places
            held = commands[np.searchsorted(places, finer, side="right") - 1]
            ahead = 0 if self.spacing > 1 else self.spacing / 2
            places, commands = finer, held + blend * (_interpolated(finer + ahead, places, commands) - held)
        if flaws.dead_band:
            commands = np.asarray(
                jax.vmap(partial(actuated, flaws, self.world.actions))(jnp.asarray(commands))
            )
        # A step's action is the mean over its time, which is a difference of two integrals.
        edges = grid - flaws.action_delay / self.world.dt
        knots = np.concatenate([[edges[0] - 1], places[1:], [places[-1] + 1]])
        integrals = np.cumsum(np.vstack([0 * commands[:1], commands * np.diff(knots)[:, None]]), axis=0)
        so_far = _interpolated(edges, knots, integrals)
        applied = sent = np.diff(so_far, axis=0)
        kept = math.exp(-self.world.dt / flaws.action_lag) if flaws.action_lag else 0.0
        if kept:
            from scipy.signal import lfilter

            applied = sent[0] + lfilter([1 - kept], [1, -kept], sent - sent[0], axis=0)
        if until_read:
            moments = np.where(self.samples.counts.any(axis=1), self.samples.moments.max(axis=1), 1)
            until = (_interpolated(edges[:-1] + moments, knots, integrals) - so_far[:-1]) / moments[:, None]
            return applied + (1 - kept) * (until - sent)
        return applied

    def action_doubt(self, flaws: Imperfections) -> np.ndarray:
        """The variance of each step's action, where it was sent before the log began or its row was lost."""
        sent = np.arange(self.steps) - flaws.action_delay / self.world.dt
        latest = (np.searchsorted(self.places, sent + OVERHANG, side="right") - 1).clip(0)
        intervals = np.append(np.diff(self.places), 0)[latest]
        overdue = sent + 1 - OVERHANG > self.places[latest] + self.spacing
        lost = overdue & (intervals > LOST_ROW * max(self.spacing, 1))
        unknown = lost | (sent < LAGS_TO_FORGET * flaws.action_lag / self.world.dt)
        return unknown[:, None] * self.log.actions.var(axis=0)


def _without_jitter(places: np.ndarray) -> np.ndarray:
    """The nearest whole steps, if the rows were taken on those and only stamped late."""
    nearest = np.round(places - np.angle(np.exp(2j * np.pi * places).mean()) / (2 * np.pi))
    intervals = np.diff(places)
    usual = np.median(intervals[intervals > 0])
    regular = abs(usual - round(usual)) < JITTER / 2 and np.ptp(places - nearest) < 2 * JITTER
    return nearest - nearest[0] if regular and (np.diff(nearest)[intervals > 0] > 0).all() else places


def _interpolated(wanted: np.ndarray, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(wanted, places, column) for column in rows.T], axis=1)
