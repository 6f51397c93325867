"""Tries weights in closed loop: to choose among them, and to tell whether a run learned."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.core.recipe import Recipe
from spikeloop.core.trial import PASS_MARK, Score, Trial
from spikeloop.evaluation.cost_trial import cost_trial
from spikeloop.evaluation.endurance import Endurance
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.training.health import growth_warning
from spikeloop.training.watcher import Watcher
from spikeloop.training.weights import as_network

LEAST_GAIN = 0.1
"""The share of the untrained network's cost that must be saved, where no trial has a pass mark."""


def total_penalty(scores: dict[str, Score]) -> float:
    """What validation keeps low. NaN is the worst there is."""
    return float(np.nan_to_num(sum(score.penalty for score in scores.values()), nan=np.inf, posinf=np.inf))


class Validator:
    def __init__(self, runner: TrialRunner, endurance: Endurance, recipe: Recipe) -> None:
        world = runner.world
        self._world, self._recipe, self._runner = world, recipe, runner
        self._endurance = endurance
        self._cost_trial = cost_trial(world, recipe.weights)
        self._trials = world.trials() or (self._cost_trial,)
        self._main_trial = next((trial for trial in self._trials if trial.pass_mark), self._trials[0])
        self._outlasted = False
        """Whether an episode of the main trial ran to its end. If all finish early, none can run longer."""

    def warm_up(self, weights: list[Any]) -> None:
        """Compile the programs of every trial, by running one step of it."""
        network = as_network(self._world, self._recipe, weights)
        for trial in self._trials:
            self._runner.run(
                network, replace(trial, seconds=self._world.dt), Stream.VALIDATION, 0, np.arange(1)
            )
        if not self._main_trial.finished:
            self._endurance.run(network, self._main_trial, 1)

    def validate(self, weights: list[Any]) -> dict[str, Score]:
        """Results on cases that neither training nor the final trials use."""
        chosen = [trial for trial in self._trials if trial.validation_episodes] or [self._cost_trial]
        scores = {trial.name: self._score(weights, trial, Stream.VALIDATION) for trial in chosen}
        # The mean damage of training, so that what is kept bears it too.
        if silence := round(self._recipe.damage / 2 * sum(self._recipe.hidden)):
            damaged = self._score(weights, chosen[0], Stream.VALIDATION, silence)
            scores[f"{chosen[0].name}, {silence} silenced"] = damaged
        return scores

    def examine(self, weights: list[Any]) -> dict[str, Score]:
        """What `evaluate` would give."""
        return {trial.name: self._score(weights, trial, Stream.TRIAL) for trial in self._trials}

    def failure(
        self, scores: dict[str, Score], weights: list[Any], untrained: list[Any], watcher: Watcher
    ) -> str | None:
        """Why the run did not learn, or None if it did."""
        failure = self._shortfall(scores, weights, untrained)
        if not self._outlasted:
            return failure
        network, idle = (
            as_network(self._world, self._recipe, jax.device_get(each)) for each in (weights, untrained)
        )
        verdict = self._endurance.verdict(
            network, None if failure else idle, self._main_trial, self._recipe.weights
        )
        if verdict.growing:
            watcher.warned(growth_warning(verdict.growing))
        return failure or verdict.failure

    def _shortfall(self, scores: dict[str, Score], weights: list[Any], untrained: list[Any]) -> str | None:
        marks = {trial.name: trial.pass_mark for trial in self._trials if trial.pass_mark}
        for name, mark in marks.items():
            if not (success := scores[name].success) >= mark:
                return f"it succeeded on {success:.1%} of the {name} trial, where {mark:.0%} is the pass mark"
        if marks:
            return None
        before, after = (self._score(each, self._cost_trial, Stream.TRIAL) for each in (untrained, weights))
        if after.success < PASS_MARK:
            return f"it lost {1 - after.success:.1%} of its episodes"
        cost, idle = after["cost_per_step"], before["cost_per_step"]
        cheaper = cost < (idle - LEAST_GAIN * abs(idle) if np.isfinite(idle) else np.inf)
        # An untrained network that is soon lost may well be cheap, and saving its episodes is learning too.
        if cheaper or (np.isfinite(cost) and before.success < after.success - LEAST_GAIN):
            return None
        return f"its cost per step is {cost:.4g}, against {idle:.4g} untrained"

    def _score(self, weights: list[Any], trial: Trial, stream: Stream, silence: int = 0) -> Score:
        network = as_network(self._world, self._recipe, jax.device_get(weights))
        episodes = self._runner.episodes(network, trial, stream, 0, silence)
        if trial is self._main_trial and stream is Stream.TRIAL:
            self._outlasted |= bool(episodes.running[:, -1].any())
        return trial.score(episodes)
