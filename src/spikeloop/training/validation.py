"""Tries parameters in closed loop: to choose among them, and to tell whether a run learned."""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import numpy as np

from spikeloop._util.compiling import in_background
from spikeloop._util.streams import Stream
from spikeloop.controller import Network, Recording
from spikeloop.core.recipe import Recipe
from spikeloop.core.trial import PASS_MARK, Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import cost_trial, trials_of
from spikeloop.evaluation.endurance import Endurance
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.training.health import growth_warning
from spikeloop.training.packaging import Recorder
from spikeloop.training.parameters import Parameters, as_network, initial_parameters
from spikeloop.training.watcher import Watcher

LEAST_GAIN = 0.1
"""The share of the untrained network's cost that must be saved, where no trial has a pass mark."""


class TrialPrograms(NamedTuple):
    runner: TrialRunner
    endurance: Endurance
    recorder: Recorder

    @classmethod
    def of(cls, world: World) -> Self:
        runner = TrialRunner(world)
        return cls(runner, Endurance(runner), Recorder(world))


class Results(NamedTuple):
    scores: dict[str, Score]
    """What `evaluate` would give."""
    failure: str | None
    """Why the run did not learn, or None if it did."""


def total_penalty(scores: dict[str, Score]) -> float:
    """What validation keeps low. NaN is the worst there is."""
    return float(np.nan_to_num(sum(score.penalty for score in scores.values()), nan=np.inf, posinf=np.inf))


class Validator:
    def __init__(self, programs: TrialPrograms, recipe: Recipe) -> None:
        self._world = world = programs.runner.world
        self._programs, self._recipe = programs, recipe
        self._trials = trials_of(world, recipe.weights)
        # Where the cost trial is the world's only one, the same object keeps its compiled programs.
        self._cost_trial = cost_trial(world, recipe.weights) if world.trials() else self._trials[0]
        self._main_trial = next((trial for trial in self._trials if trial.pass_mark), self._trials[0])
        self._compiled = in_background(self._compile)

    def network(self, parameters: Parameters) -> Network:
        return as_network(self._world, self._recipe, jax.device_get(parameters))

    def validate(self, parameters: Parameters) -> dict[str, Score]:
        """Results on cases that neither training nor the final trials use."""
        self._compiled.result()
        network, runner = self.network(parameters), self._programs.runner
        chosen = [trial for trial in self._trials if trial.validation_episodes] or [self._cost_trial]
        scores = {trial.name: runner.score(network, trial, Stream.VALIDATION) for trial in chosen}
        # Validation has the mean damage of training too, so that what is kept bears it.
        if silence := round(self._recipe.damage / 2 * sum(self._recipe.hidden)):
            damaged = runner.score(network, chosen[0], Stream.VALIDATION, silence=silence)
            scores[f"{chosen[0].name}, {silence} silenced"] = damaged
        return scores

    def final_trials(self, network: Network, untrained: Network, watcher: Watcher) -> Results:
        self._compiled.result()
        scores, outlasted = {}, False
        for trial in self._trials:
            episodes = self._programs.runner.episodes(network, trial, Stream.TRIAL, 0, 0)
            scores[trial.name] = trial.result(episodes)
            outlasted |= trial is self._main_trial and bool(episodes.running[:, -1].any())
        failure = self._shortfall(scores, network, untrained)
        # If every episode finishes early, none can run for longer.
        if outlasted:
            verdict = self._programs.endurance.verdict(
                network, None if failure else untrained, self._main_trial, self._recipe.weights
            )
            if verdict.growing:
                watcher.warned(growth_warning(verdict.growing))
            failure = failure or verdict.failure
        return Results(scores, failure)

    def record(self, network: Network) -> Recording:
        return self._programs.recorder.record(network)

    def _compile(self) -> None:
        """Run one step of every program."""
        network = self.network(initial_parameters(self._world, self._recipe, 0))
        for trial in self._trials:
            self._programs.runner.run(
                network, replace(trial, seconds=self._world.dt), Stream.VALIDATION, 0, np.arange(1)
            )
        if not self._main_trial.finished:
            self._programs.endurance.run(network, self._main_trial, 1)
        self.record(network)

    def _shortfall(self, scores: dict[str, Score], network: Network, untrained: Network) -> str | None:
        marked: list[Trial] = [trial for trial in self._trials if trial.pass_mark]
        for trial in marked:
            if not (success := scores[trial.name].success) >= trial.pass_mark:
                mark = f"{trial.pass_mark:.0%} is the pass mark"
                return f"it succeeded on {success:.1%} of the {trial.name} trial, where {mark}"
        if marked:
            return None
        before, after = (
            self._programs.runner.score(each, self._cost_trial, Stream.TRIAL) for each in (untrained, network)
        )
        if after.success < PASS_MARK:
            return f"it lost {1 - after.success:.1%} of its episodes"
        cost, idle = after["cost_per_step"], before["cost_per_step"]
        cheaper = cost < (idle - LEAST_GAIN * abs(idle) if np.isfinite(idle) else np.inf)
        # An untrained network that is soon lost may well be cheap, and saving its episodes is learning too.
        if cheaper or (np.isfinite(cost) and before.success < after.success - LEAST_GAIN):
            return None
        return f"its cost per step is {cost:.4g}, against {idle:.4g} untrained"
