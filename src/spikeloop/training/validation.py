"""Tries parameters in closed loop: to choose among them, and to gather the evidence for a verdict."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np

from spikeloop._util.compiling import in_background
from spikeloop._util.streams import Stream
from spikeloop.controller import Network, Recording
from spikeloop.controller.guard import Ranges
from spikeloop.controller.signals import value_count
from spikeloop.core.imperfect_world import own_world
from spikeloop.core.recipe import Recipe
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.trial import Score
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import cost_trial, has_goal, main_trial, trials_of
from spikeloop.evaluation.endurance import Endurance
from spikeloop.evaluation.lqr import score_lqr
from spikeloop.evaluation.ranges import ReadingLog
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.training.health import growth_warning
from spikeloop.training.packaging import Recorder
from spikeloop.training.parameters import Parameters, as_network, initial_parameters
from spikeloop.training.verdict import Costs, Evidence, return_shortfall, shortfall
from spikeloop.training.watcher import Watcher

RANGE_EPISODES, MOST_RANGE_STEPS = 16, 1000
"""Of the episodes that show the guard what training was like, where no trial does."""


class TrialPrograms(NamedTuple):
    runner: TrialRunner
    endurance: Endurance

    @classmethod
    def of(cls, world: World) -> Self:
        runner = TrialRunner(world)
        return cls(runner, Endurance(runner))


class Examined(NamedTuple):
    network: Network
    """With the guard's ranges."""
    recording: Recording
    evidence: Evidence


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
        self._recorder = self._recorder_for_training()
        self._compiled = in_background(self._compile)

    def network(self, parameters: Parameters) -> Network:
        """Its ranges limit nothing. They are there so that one program serves with any others."""
        network = as_network(self._world, self._recipe, jax.device_get(parameters))
        return replace(network, ranges=Ranges.unlimited(value_count(network.readings)))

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

    def examine(self, network: Network, untrained: Network, watcher: Watcher) -> Examined:
        """Run the final trials, and measure the guard's ranges from their readings."""
        self._compiled.result()
        in_trials, in_long_runs, log = (ReadingLog(self._world.readings) for _ in range(3))
        evidence, growing = self._final_trials(network, untrained, in_trials, in_long_runs)
        if growing:
            watcher.warned(growth_warning(growing))
        recorded = self._recorder.first_readings(network, log)
        log.include(in_trials)
        if not evidence.long_run_failure:
            log.include(in_long_runs)
        network = replace(network, ranges=log.ranges(network.typical_sizes, growing))
        # An episode that went wrong may have passed the limits, and the scores must be those with the guard.
        if network.ranges and in_trials.exceeds(network.ranges):
            evidence, _ = self._final_trials(network, untrained)
        return Examined(network, Recording.of(network, recorded), evidence)

    def _final_trials(
        self,
        network: Network,
        untrained: Network,
        log: ReadingLog | None = None,
        long_log: ReadingLog | None = None,
    ) -> tuple[Evidence, list[str]]:
        """With the readings that are still growing after the long runs."""
        scores, lost, outlasted, runner = {}, {}, False, self._programs.runner
        for trial in self._trials:
            episodes = runner.episodes(network, trial, Stream.TRIAL, 0, 0, log)
            scores[trial.name] = trial.result(episodes)
            if not trial.finished:
                lost[trial.name] = float(1 - episodes.running[:, -1].mean())
            outlasted |= trial is self._main_trial and bool(episodes.running[:, -1].any())

        costs = None
        if is_scored_by_return(own_world(self._world)):
            idle = runner.idle_score(untrained, self._main_trial)
            missed = return_shortfall(scores[self._main_trial.name], idle)
            return Evidence(scores, lost, None, missed, None, idle_return=idle["mean_return"]), []
        if not has_goal(self._world):
            score = partial(runner.score, trial=self._cost_trial, stream=Stream.TRIAL)
            trained = scores["cost"] if self._cost_trial is self._main_trial else score(network)
            costs = Costs(trained, idle=score(untrained))
        missed, later = shortfall(self._trials, scores, costs), None
        growing: list[str] = []
        # If every episode finishes early, none can run for longer.
        if outlasted:
            growing, later = self._programs.endurance.verdict(
                network, None if missed else untrained, self._main_trial, self._recipe.weights, long_log
            )
        return Evidence(scores, lost, costs, missed, later), growing

    def lqr(self, network: Network) -> dict[str, Score]:
        """A regulator's result in the main trial, or `NotLinearisable`."""
        trial = self._main_trial
        return {trial.name: score_lqr(self._programs.runner, network, trial, self._recipe.weights)}

    def _recorder_for_training(self) -> Recorder:
        """One short episode will do if a trial has the starts and the conditions of training."""
        conditions = self._recipe.conditions
        world = self._world.under(conditions) if conditions else self._world
        alike = (
            each
            for each in self._trials
            if not (each.start or each.variants) and each.conditions == conditions
        )
        if sum(each.episodes for each in alike) >= RANGE_EPISODES:
            return Recorder(world)
        return Recorder(world, RANGE_EPISODES, min(self._recipe.episode, MOST_RANGE_STEPS))

    def _compile(self) -> None:
        """Run one step of every program."""
        network = self.network(initial_parameters(self._world, self._recipe, 0))
        for trial in self._trials:
            self._programs.runner.run(
                network, replace(trial, seconds=self._world.dt), Stream.VALIDATION, 0, np.arange(1)
            )
        if not self._main_trial.finished:
            self._programs.endurance.run(network, self._main_trial, 1)
        self._recorder.compile(network)
