"""What a step is given beside its state, under some values of the unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikeloop.core.imperfections import Imperfections
from spikeloop.fitting.kalman import Variances
from spikeloop.fitting.resampling import Episode
from spikeloop.fitting.unknowns import Unknown, as_imperfections

STENCIL, LEAST_STENCIL = 0.05, 0.7
"""For the slope in an actuator's imperfection, in its size. A very short lag has no slope at all."""
DELAYS = 20
"""So many whole steps are tried, since a slope cannot find a delay longer than the actions are smooth."""
BLENDS = 0.0, 0.5, 1.0


class Guess(NamedTuple):
    values: np.ndarray
    """Of the unknowns."""
    noise: Variances
    blend: float = 0.0
    """With 0 an action holds until the next row, and with 1 it moves evenly towards that row's."""


class Inputs(NamedTuple):
    """For each step, its action and then the unknown parameters of the world."""

    values: np.ndarray
    slopes: np.ndarray
    """`[step, input, unknown]`"""
    doubt: np.ndarray
    """A variance beyond the usual."""
    until_read: np.ndarray
    """The change of the values if the step ends where its readings were taken, before any later action."""


@dataclass(frozen=True)
class InputModel:
    unknowns: Sequence[Unknown]
    known: Mapping[str, float]

    @property
    def starts(self) -> np.ndarray:
        return np.array([each.start for each in self.unknowns])

    @property
    def own(self) -> slice:
        """The unknowns that are the world's parameters. The others are imperfections of the actuators."""
        return slice(sum(each.of_world for each in self.unknowns))

    def actions(self, episode: Episode, values: np.ndarray, blend: float = 0.0) -> np.ndarray:
        return episode.actions(self._flaws(episode, values), blend)

    def values(self, episode: Episode, guess: Guess) -> np.ndarray:
        own = np.tile(guess.values[self.own], (episode.steps, 1))
        return np.hstack([self.actions(episode, guess.values, guess.blend), own])

    def at(self, episode: Episode, guess: Guess) -> Inputs:
        values, actions, own = self.values(episode, guess), len(episode.world.actions), self.own.stop
        slopes = np.zeros((*values.shape, len(self.unknowns)))
        slopes[:, actions:, :own] = np.eye(own)
        for place, unknown in enumerate(self.unknowns[own:], own):
            low, high = guess.values.copy(), guess.values.copy()
            low[place] = max(unknown.low, low[place] - STENCIL * unknown.size)
            high[place] = max(high[place] + STENCIL * unknown.size, LEAST_STENCIL * unknown.size)
            change = self.actions(episode, high, guess.blend) - self.actions(episode, low, guess.blend)
            slopes[:, :actions, place] = change / (high - low)[place]
        flaws = self._flaws(episode, guess.values)
        of_actions = (
            episode.action_doubt(flaws),
            episode.actions(flaws, guess.blend, True) - values[:, :actions],
        )
        return Inputs(values, slopes, *(np.pad(each, ((0, 0), (0, own))) for each in of_actions))

    def other_timings(self, guess: Guess) -> list[Guess]:
        """With each whole delay, if that is unknown, and each blend."""
        delayed = []
        for place, unknown in enumerate(self.unknowns):
            if unknown.name == "action_delay" and not unknown.of_world:
                here = np.arange(len(self.unknowns)) == place
                delayed += [np.where(here, steps * unknown.size, guess.values) for steps in range(DELAYS + 1)]
        blended = [guess._replace(blend=each) for each in BLENDS if each != guess.blend]
        return blended + [guess._replace(values=each) for each in delayed]

    def _flaws(self, episode: Episode, values: np.ndarray) -> Imperfections:
        names = [each.name for each in self.unknowns]
        return as_imperfections(episode.world, {**self.known, **dict(zip(names, values, strict=True))})
