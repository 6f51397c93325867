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


@dataclass(frozen=True)
class InputModel:
    unknowns: Sequence[Unknown]
    known: Mapping[str, float]

    @property
    def starts(self) -> np.ndarray:
        return np.array([each.start for each in self.unknowns])

    @property
    def of_world(self) -> slice:
        """The unknowns that are the world's parameters. The others are imperfections of the actuators."""
        return slice(sum(each.of_world for each in self.unknowns))

    def actions(self, episode: Episode, values: np.ndarray, blend: float = 0.0) -> np.ndarray:
        return episode.actions(self._flaws(episode, values), blend)

    def values(self, episode: Episode, guess: Guess) -> np.ndarray:
        own = np.tile(guess.values[self.of_world], (episode.steps, 1))
        return np.hstack([self.actions(episode, guess.values, guess.blend), own])

    def at(self, episode: Episode, guess: Guess) -> Inputs:
        values, actions, own = self.values(episode, guess), len(episode.world.actions), self.of_world.stop
        slopes = np.zeros((*values.shape, len(self.unknowns)))
        slopes[:, actions:, :own] = np.eye(own)
        for place, unknown in enumerate(self.unknowns[own:], own):
            low, high = guess.values.copy(), guess.values.copy()
            low[place] = max(unknown.low, low[place] - STENCIL * unknown.size)
            high[place] = max(high[place] + STENCIL * unknown.size, LEAST_STENCIL * unknown.size)
            change = self.actions(episode, high, guess.blend) - self.actions(episode, low, guess.blend)
            slopes[:, :actions, place] = change / (high - low)[place]
        doubt = episode.action_doubt(self._flaws(episode, guess.values))
        return Inputs(values, slopes, np.pad(doubt, ((0, 0), (0, own))))

    def other_timings(self, episodes: Sequence[Episode], guess: Guess) -> list[Guess]:
        """With each whole delay, if that is unknown, and each blend, if the rows are not the steps."""
        blends = BLENDS if any(each.spacing != 1 for each in episodes) else (guess.blend,)
        choices = [guess.values]
        for place, unknown in enumerate(self.unknowns):
            if unknown.name == "action_delay" and not unknown.of_world:
                here = np.arange(len(self.unknowns)) == place
                choices += [np.where(here, steps * unknown.size, guess.values) for steps in range(DELAYS + 1)]
        guesses = [guess._replace(values=values, blend=blend) for values in choices for blend in blends]
        return [each for each in guesses if each.values is not guess.values or each.blend != guess.blend]

    def _flaws(self, episode: Episode, values: np.ndarray) -> Imperfections:
        names = [each.name for each in self.unknowns]
        return as_imperfections(episode.world, {**self.known, **dict(zip(names, values, strict=True))})
