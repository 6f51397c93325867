"""Decides, by closed-loop trials, which weights to keep and whether the run learned."""

import numpy as np

from spikeloop.controller import Network
from spikeloop.evaluation.cost_trial import cost_trial, trials_of
from spikeloop.evaluation.examiner import Examiner
from spikeloop.recipe import Recipe
from spikeloop.streams import Stream
from spikeloop.trial import Score
from spikeloop.world import World

LEAST_GAIN = 0.1
"""The share of the untrained network's cost that must be saved, where no trial has a pass mark."""


class Judge:
    def __init__(self, world: World, recipe: Recipe) -> None:
        self._examiner = Examiner(world)
        self._trials = trials_of(world, recipe.weights)
        self._cost_trial = cost_trial(world, recipe.weights) if world.trials() else self._trials[0]

    def validate(self, network: Network) -> dict[str, Score]:
        """Results on cases that neither training nor the final trials use."""
        chosen = [trial for trial in self._trials if trial.validation_episodes] or [self._cost_trial]
        return {trial.name: self._examiner.score(network, trial, Stream.VALIDATION) for trial in chosen}

    def examine(self, network: Network) -> dict[str, Score]:
        """What `evaluate` would give."""
        return {trial.name: self._examiner.score(network, trial, Stream.TRIAL) for trial in self._trials}

    def failure(self, scores: dict[str, Score], network: Network, untrained: Network) -> str | None:
        """Why the run did not learn, or None if it did."""
        marks = {trial.name: trial.pass_mark for trial in self._trials if trial.pass_mark}
        for name, mark in marks.items():
            if not (success := scores[name].success) >= mark:
                return f"it succeeded on {success:.1%} of the {name} trial, where {mark:.0%} is the pass mark"
        if marks:
            return None
        before, after = (
            self._examiner.score(each, self._cost_trial, Stream.TRIAL).penalty
            for each in (untrained, network)
        )
        if after < (before - LEAST_GAIN * abs(before) if np.isfinite(before) else np.inf):
            return None
        return f"its cost per step is {after:.4g}, against {before:.4g} untrained"


def rank(scores: dict[str, Score]) -> list[float]:
    """Lower is better: failures decide, then penalties."""
    failures = sum(1 - score.success for score in scores.values())
    penalty = sum(score.penalty for score in scores.values())
    # Rounded so that equal counts of failures tie, whatever the order of the sum.
    return [round(float(failures), 9), float(np.nan_to_num(penalty, nan=np.finfo(float).max))]
