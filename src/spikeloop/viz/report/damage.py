"""The report's lesions: which to try, and on how many episodes."""

from dataclasses import dataclass

import numpy as np

from spikeloop.controller import Network
from spikeloop.core.imperfect_world import simulated_in
from spikeloop.core.trial import Score, Trial
from spikeloop.evaluation.robustness import score_lesions
from spikeloop.evaluation.scoring import badness
from spikeloop.evaluation.synapses import outgoing, synapse_count
from spikeloop.evaluation.trial_runner import TrialRunner

SHARES = (0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8)
SETS, MOST_EPISODES = 5, 500
WORK_PER_SET = 2e9
"""Synapses × steps × episodes, which keeps the report within a minute."""
SIMULATOR_WORK = 3e5
"""A step of another simulator takes about as long as so many synapses."""
MOST_SCREENED, SHORTLIST = 160, 8
SCREENING_SHARE = 1 / 8
SCREENING_WORK = MOST_SCREENED * SCREENING_SHARE * WORK_PER_SET
"""Where even one episode for each neuron would be more, fewer neurons are screened."""


@dataclass(frozen=True)
class Lesion:
    neurons: list[int]
    score: Score


@dataclass(frozen=True)
class Damage:
    trial: str
    episodes: int
    """For each lesion."""
    random_sets: list[Lesion]
    intact: Score
    single_neurons: list[Lesion]
    """The worst to lose first. They and `intact` share their cases."""
    screened: int


def study_damage(runner: TrialRunner, network: Network, trial: Trial, activity: np.ndarray) -> Damage:
    """`activity` is the mean size of each neuron's output."""
    synapses = sum(map(synapse_count, network.layers))
    work = trial.steps(runner.world.dt) * (synapses + SIMULATOR_WORK * bool(simulated_in(runner.world)))
    episodes = min(trial.episodes, MOST_EPISODES, max(1, int(WORK_PER_SET / work)))

    def run(lesions: list[tuple[list[int], range]]) -> list[Lesion]:
        scores = score_lesions(runner, network, trial, lesions)
        return [Lesion(neurons, score) for (neurons, _), score in zip(lesions, scores, strict=True)]

    def cases(turn: int, count: int = episodes) -> range:
        return range(turn * episodes, turn * episodes + count)

    def worst_first(lesions: list[Lesion]) -> list[Lesion]:
        return sorted(lesions, key=lambda each: badness(each.score), reverse=True)

    neurons, draws = activity.size, np.random.default_rng(0)
    counts = sorted({int(np.ceil(share * neurons)) for share in SHARES})
    random_sets = run(
        [
            (sorted(draws.choice(neurons, count, replace=False).tolist()), cases(turn))
            for count in counts
            for turn in range(SETS)
        ]
    )
    _, onward, recurrent = outgoing(network, power=2)
    # Weights of different layers cannot be compared, so a neuron's reach is its share of its layer's.
    by_layer = network.by_layer(activity * np.sqrt(onward + recurrent))
    reach = np.concatenate([each / (each.sum() or 1) for each in by_layer])
    most = int(np.clip(SCREENING_WORK / work, SHORTLIST, MOST_SCREENED))
    candidates = [int(each) for each in np.argsort(-reach, kind="stable")[:most] if reach[each] > 0]
    # Whoever tops a noisy list was partly unlucky, so the figures come from other cases than the choice.
    screening = cases(SETS, max(1, int(SCREENING_SHARE * episodes)))
    shortlist = worst_first(run([([each], screening) for each in candidates]))[:SHORTLIST]
    singles = worst_first(run([(each.neurons, cases(0)) for each in shortlist]))
    return Damage(trial.name, episodes, random_sets, random_sets[0].score, singles, len(candidates))
