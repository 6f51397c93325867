"""Tries parameters in closed loop: to choose among them, and to gather the evidence for a verdict."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np

from spikeloop._util.compiling import in_background
from spikeloop._util.streams import Stream
from spikeloop.controller import Network, Recording
from spikeloop.core.imperfect_world import own_world
from spikeloop.core.recipe import Recipe
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.trial import Score
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import cost_trial, has_goal, main_trial, trials_of
from spikeloop.evaluation.endurance import Endurance
from spikeloop.evaluation.lqr import score_lqr
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.training.health import growth_warning
from spikeloop.training.packaging import Recorder
from spikeloop.training.parameters import Parameters, as_network, initial_parameters
from spikeloop.training.verdict import Costs, Evidence, return_shortfall, shortfall
from spikeloop.training.watcher import Watcher


class TrialPrograms(NamedTuple):
    runner: TrialRunner
    endurance: Endurance
    recorder: Recorder

    @classmethod
    def of(cls, world: World) -> Self:
        runner = TrialRunner(world)
        return cls(runner, Endurance(runner), Recorder(world))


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
        self._main_trial = main_trial(self._trials)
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
        if silence := round(self._recipe.damage / 2 * sum(network.hidden_sizes)):
            damaged = runner.score(network, chosen[0], Stream.VALIDATION, silence=silence)
            scores[f"{chosen[0].name}, {silence} silenced"] = damaged
        return scores

    def final_trials(self, network: Network, untrained: Network, watcher: Watcher) -> Evidence:
        self._compiled.result()
        scores, lost, outlasted, runner = {}, {}, False, self._programs.runner
        for trial in self._trials:
            episodes = runner.episodes(network, trial, Stream.TRIAL, 0, 0)
            scores[trial.name] = trial.result(episodes)
            if not trial.finished:
                lost[trial.name] = float(1 - episodes.running[:, -1].mean())
            outlasted |= trial is self._main_trial and bool(episodes.running[:, -1].any())

        costs = None
        if is_scored_by_return(own_world(self._world)):
            idle = runner.idle_score(untrained, self._main_trial)
            missed = return_shortfall(scores[self._main_trial.name], idle)
            return Evidence(scores, lost, None, missed, None, idle_return=idle["mean_return"])
        if not has_goal(self._world):
            score = partial(runner.score, trial=self._cost_trial, stream=Stream.TRIAL)
            trained = scores["cost"] if self._cost_trial is self._main_trial else score(network)
            costs = Costs(trained, idle=score(untrained))
        missed, later = shortfall(self._trials, scores, costs), None
        # If every episode finishes early, none can run for longer.
        if outlasted:
            growing, later = self._programs.endurance.verdict(
                network, None if missed else untrained, self._main_trial, self._recipe.weights
            )
            if growing:
                watcher.warned(growth_warning(growing))
        return Evidence(scores, lost, costs, missed, later)

    def lqr(self, network: Network) -> dict[str, Score]:
        """A regulator's result in the main trial, or `NotLinearisable`."""
        trial = self._main_trial
        return {trial.name: score_lqr(self._programs.runner, network, trial, self._recipe.weights)}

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
