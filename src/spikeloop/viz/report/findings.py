"""All that a report measures."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from spikeloop._util.streams import Stream
from spikeloop.controller import Controller
from spikeloop.core.imperfections import Imperfections
from spikeloop.core.trial import Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.operation_counts import Operations, count_operations, sample_episodes
from spikeloop.evaluation.scoring import score_with_intervals, worst_episode
from spikeloop.evaluation.setup import Setup, checked_episodes
from spikeloop.evaluation.tracing import Episode
from spikeloop.training.health import SATURATED
from spikeloop.viz.report.curves import Curves
from spikeloop.viz.report.damage import Damage, study_damage

MOST_STEPS_DRAWN = 20_000


@dataclass(frozen=True)
class Result:
    trial: Trial
    score: Score
    worst_case: int
    worst_score: Score
    worst: Episode


def is_active(outputs: np.ndarray) -> np.ndarray:
    """A leaky integrator's output may be negative. One that is NaN does not count."""
    return np.abs(outputs) > 0


@dataclass(frozen=True)
class Rates:
    """For each neuron, the share of steps on which its output was not 0."""

    values: np.ndarray

    @classmethod
    def of(cls, episodes: list[Episode]) -> "Rates":
        return cls(np.concatenate([is_active(each.outputs) for each in episodes]).mean(axis=0))

    @property
    def silent(self) -> list[int]:
        return np.flatnonzero(self.values == 0).tolist()

    @property
    def saturated(self) -> list[int]:
        return np.flatnonzero(self.values > SATURATED).tolist()


@dataclass(frozen=True)
class Findings:
    controller: Controller
    world: World
    imperfections: Imperfections
    curves: Curves | None
    results: list[Result]
    inside_case: int
    inside: Episode
    """Of the first trial: its first case that was not lost, or else the longest."""
    rates_inside: Rates
    rates: Rates
    """Over the episodes whose operations were counted."""
    damage: Damage
    operations: Operations


def investigate(setup: Setup, curves: Curves | None, episodes: int | None) -> Findings:
    """`episodes` is the most that any trial runs."""
    network, runner, episode_recorder = setup.controller.network, setup.runner, setup.episode_recorder
    most = checked_episodes(episodes, default=sys.maxsize)
    trials = [replace(each, episodes=min(most, each.episodes)) for each in setup.trials()]

    def result_of(trial: Trial) -> Result:
        run = runner.run(network, trial, Stream.TRIAL, 0, np.arange(trial.episodes))
        case, alone = worst_episode(trial, run)
        (worst,) = episode_recorder.trace(
            network, trial, [case], MOST_STEPS_DRAWN, keep=lambda states: states
        )
        return Result(trial, score_with_intervals(trial, run), case, alone, worst)

    results = [result_of(trial) for trial in trials]
    sample = sample_episodes(episode_recorder, network, trials[0])
    activity = np.nan_to_num(np.concatenate([np.abs(each.outputs) for each in sample]), posinf=0).mean(axis=0)
    damage = study_damage(runner, network, trials[0], activity)
    kept = (number for number, each in enumerate(sample) if each.ending != "lost")
    shown = next(kept, int(np.argmax([len(each.actions) for each in sample])))
    rates = Rates.of([sample[shown]]), Rates.of(sample)
    return Findings(
        setup.controller,
        setup.world,
        setup.imperfections,
        curves,
        results,
        shown,
        sample[shown],
        *rates,
        damage,
        count_operations(network, sample),
    )
