"""The prediction-error method: the values under which a Kalman filter is least surprised by the log.

Each iteration linearises the world along the log, and solves that linear problem for the unknowns, the noise
and the first states together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.fitting.inputs import Guess, InputModel
from spikeloop.fitting.kalman import Variances
from spikeloop.fitting.model import Model
from spikeloop.fitting.noise import LEAST_ON_READINGS, NoiseSearch, roughness
from spikeloop.fitting.resampling import Episode
from spikeloop.fitting.solving import Solution, retimed, solve
from spikeloop.fitting.starts import Starts
from spikeloop.fitting.tracking import tracker
from spikeloop.fitting.trajectory import Trajectory

FIRST_ROWS = 150
"""So many are fitted first, as they bring the values near at little cost."""
ITERATIONS = 20
SETTLED = 0.5
"""In standard errors: what may be left of the way."""
BENDING = 10
"""A step that changes the values by a share s leaves at most this times s of itself to go."""
ROUGHLY = 0.02
"""On the first rows, a step of this share is near enough."""
FIRST_NOISE = 1e-3, 0.1, 0.5
"""On the state, the action and the parameters, in their sizes. The last keeps the filter near the log while
the values are wrong."""
FINALISTS = 3
"""So many unlike starts are taken through the first rows."""
OTHER_STARTS = 0.2, 5.0
"""Factors on the world's values, which are tried if those seem to be far off."""
MARGIN, HOPELESS = 5.0, 50.0
"""In the logarithm of the likelihood: the first is within chance, and the second far beyond it."""
ALIKE = 0.05
"""Values that differ by less than this share have found the same optimum."""


class Outcome(NamedTuple):
    guess: Guess
    trajectories: list[Trajectory]
    shift: np.ndarray
    """The last step, from where the trajectories are linearised to the guess."""
    settled: bool
    cost: float


class Estimator:
    def __init__(self, model: Model, episodes: Sequence[Episode], inputs: InputModel) -> None:
        self.model, self.inputs, self._episodes, self._track = model, inputs, episodes, tracker(model)
        readings = np.concatenate([each.log.readings for each in episodes])
        actions = np.concatenate([inputs.actions(each, inputs.starts) for each in episodes])
        self._starts = Starts(model, readings, actions, inputs.starts[inputs.own])
        sizes = (
            self._starts.sizes,
            np.array([each.high - each.low for each in model.world.actions]),
            np.array([each.size for each in inputs.unknowns[inputs.own]]),
        )
        spreads = np.ma.masked_invalid(readings).std(axis=0).filled(0)
        self.sizes = Variances(np.concatenate(sizes), np.where(spreads > 0, spreads, 1))
        """The usual size of a change in each input and reading."""
        self._first_noise = Variances(
            np.concatenate([share * each for share, each in zip(FIRST_NOISE, sizes, strict=True)]) ** 2,
            np.maximum(roughness(readings), 10 * LEAST_ON_READINGS * self.sizes.readings) ** 2,
        )

    def run(self) -> Outcome:
        """First on the beginning of the longest episode, from several starts, and then on the whole log."""
        longest = max(self._episodes, key=lambda each: each.steps)
        early = self._early(longest, self.inputs.starts)
        if self.model.differentiable and not (early and self._stayed_near(early[0])):
            for factor in OTHER_STARTS:
                values = [each.scaled_start(factor) for each in self.inputs.unknowns]
                early = _distinct_optima([*early, *self._early(longest, np.array(values))])
        whole: list[Outcome] = []
        for first in [each for each in early if each.cost < early[0].cost + HOPELESS]:
            trajectories = [
                first.trajectories[0] if each is longest else self._begun(each, self._unsure(first.guess))[0]
                for each in self._episodes
            ]
            whole += filter(None, [self._iterate(trajectories, first.guess)])
        if not whole:
            raise SpikeloopError(
                f"The {self.model.world.name}'s state does not stay finite along the log. Check the log's "
                "units and signs, or start nearer, as in --parameters mass=2."
            )
        return _distinct_optima(whole)[0]

    def _early(self, episode: Episode, values: np.ndarray) -> list[Outcome]:
        """The fits of the episode's first rows, from these values and each of its likeliest starts."""
        guess = Guess(values, self._first_noise)
        steps = slice(min(episode.fitted_steps, round(FIRST_ROWS * max(1, episode.spacing))))
        begun = self._begun(episode, guess)[: FINALISTS if self.model.differentiable else 1]
        return _distinct_optima(
            [outcome for each in begun if (outcome := self._iterate([each], guess, steps))]
        )

    def _stayed_near(self, outcome: Outcome) -> bool:
        """Whether it settled within a factor of two of the world's values, as from a good start."""
        pairs = list(zip(self.inputs.unknowns, outcome.guess.values, strict=True))[self.inputs.own]
        return outcome.settled and all(0.5 < value / each.start < 2 for each, value in pairs if each.start)

    def _begun(self, episode: Episode, guess: Guess) -> list[Trajectory]:
        """From each likely start, moved to where the opening puts it. The best are first, each only once."""
        inputs, starts = self.inputs.at(episode, guess), self._starts.near(episode)
        tried = [Trajectory(self._track, episode, each, np.asarray(self.sizes.inputs)) for each in starts]
        costs = np.array([each.settle_start(inputs, guess.noise) for each in tried])
        # Those that are more like the world's own come earlier, and give way only to clearly better ones.
        order = np.argsort(costs + MARGIN * np.linspace(0, 1, len(costs)))
        kept = [order[0]]
        for each in order[costs[order] < costs[order[0]] + HOPELESS]:
            if np.abs(costs[kept] - costs[each]).min() > MARGIN / 10:
                kept.append(each)
        return [tried[each] for each in kept]

    def _unsure(self, guess: Guess, errors: np.ndarray | None = None) -> Guess:
        """With noise on the world's parameters: of these sizes, or a tenth of the first."""
        own = self.inputs.own
        errors = np.abs(guess.values) * FIRST_NOISE[-1] / 10 if errors is None else errors
        further = np.pad(errors[own] ** 2, (guess.noise.inputs.size - own.stop, 0))
        return guess._replace(noise=guess.noise._replace(inputs=guess.noise.inputs + further))

    def _iterate(
        self, trajectories: list[Trajectory], guess: Guess, steps: slice | None = None
    ) -> Outcome | None:
        """Fit these first steps, or else all that are not held out. None means that the state was lost."""
        errors, earlier, outcome = np.zeros(guess.values.size), guess.values, None
        if steps is None:
            # Noise on the parameters would hide what the world gets wrong, so only the tracking keeps it.
            own = slice(guess.noise.inputs.size - self.inputs.own.stop, None)
            errors[self.inputs.own], inputs = np.sqrt(guess.noise.inputs[own]), guess.noise.inputs.copy()
            inputs[own] = 0
            guess = guess._replace(noise=guess.noise._replace(inputs=inputs))
        for _ in range(ITERATIONS):
            followed = self._follow(trajectories, self._unsure(guess, errors), steps)
            if followed and (other := retimed(trajectories, self.inputs, guess)) is not guess:
                guess, followed = other, self._follow(trajectories, self._unsure(other, errors), steps)
            if not followed:
                noisier = Variances(*(10 * each for each in guess.noise))
                guess, outcome = Guess((guess.values + earlier) / 2, noisier, guess.blend), None
                continue
            solution = solve(trajectories, self.inputs.unknowns, guess, NoiseSearch(self.sizes))
            # The values may be as far off as they have just moved.
            errors, earlier = solution.shift, guess.values
            guess = Guess(guess.values + solution.shift, solution.noise, guess.blend)
            cost = sum(float(np.sum(each.tracked.cost)) for each in trajectories)
            settled = self._has_settled(guess, solution, roughly=steps is not None)
            outcome = Outcome(guess, trajectories, solution.shift, settled, cost)
            if settled:
                break
        return outcome

    def _follow(self, trajectories: Sequence[Trajectory], guess: Guess, steps: slice | None) -> bool:
        """Linearise each trajectory, and tell whether all stayed finite."""
        for each in trajectories:
            inputs = self.inputs.at(each.episode, guess)
            before = each.linearise(inputs, guess.noise, each.opening)
            each.take_smoothed_start(inputs, guess.noise, before + HOPELESS)
            if each.linearise(inputs, guess.noise, steps or slice(each.episode.fitted_steps)) == np.inf:
                return False
        return True

    def _has_settled(self, guess: Guess, solution: Solution, roughly: bool) -> bool:
        """An actuator's imperfection has corners, so nothing bounds what its step leaves."""
        own, left = self.inputs.own, solution.shift.copy()
        share = np.max(np.abs(left[own]) / np.abs(guess.values[own]).clip(np.finfo(float).tiny), initial=0)
        left[own] *= 0 if roughly and share < ROUGHLY else min(1, BENDING * share)
        return solution.steady and bool(left @ solution.information @ left < SETTLED**2 * left.size)


def _distinct_optima(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The best first, without those that have the values of a better one."""
    kept: list[Outcome] = []
    for _, outcome in sorted(enumerate(outcomes), key=lambda each: each[1].cost + MARGIN * each[0]):
        if not any(np.allclose(outcome.guess.values, each.guess.values, ALIKE, 0) for each in kept):
            kept.append(outcome)
    return kept
