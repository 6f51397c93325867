"""The fixed-point model in closed loop, beside the float controller."""

import math
from dataclasses import replace

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.streams import Stream
from spikeloop.controller import Controller, Network
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.core.trial import Score
from spikeloop.core.world import World
from spikeloop.evaluation.outside import Steer, score_outside
from spikeloop.evaluation.setup import machine_for, trials_for
from spikeloop.evaluation.trial_runner import TrialRunner

SUCCESS_SLACK = 0.02
"""Beyond two standard errors."""
PENALTY_SLACK = 0.2
LEARNED_SLACK = 0.01
"""A penalty may be near 0, so a rise must also undo this share of what training gained."""


def score_rounded(controller: Controller, fixed: FixedNetwork, world: World) -> dict[str, Score]:
    """Both forms' results in the trials that validate, or an error if the fixed one's are clearly worse."""
    machine, network = machine_for(controller, world), controller.network
    trials, runner = trials_for(controller, machine, (), None), TrialRunner(machine)
    scores: dict[str, Score] = {}
    for trial in [trial for trial in trials if trial.validation_episodes] or trials:
        before = runner.score(network, trial, Stream.TRIAL)
        after = score_outside(machine, trial, network, _steering(fixed))
        scores |= {f"{trial.name}, float": before, f"{trial.name}, fixed": after}

        chance = 2 * math.sqrt(2 * max(0, before.success * (1 - before.success)) / trial.episodes)
        rise = after.penalty - before.penalty if after.penalty != before.penalty else 0
        if before.success - after.success > SUCCESS_SLACK + chance:
            loss = (
                f"it succeeds on {after.success:.1%} of the {trial.name} trial, against {before.success:.1%}"
            )
        elif math.isfinite(before.penalty) and not rise <= PENALTY_SLACK * abs(before.penalty):
            learned = runner.score(_idle(network), trial, Stream.TRIAL).penalty - before.penalty
            if math.isfinite(learned) and rise <= LEARNED_SLACK * learned:
                continue
            loss = (
                f"its penalty in the {trial.name} trial is {after.penalty:.3g}, against {before.penalty:.3g}"
            )
        else:
            continue
        raise SpikeloopError(
            f"In fixed point the controller is clearly worse: {loss} in float. Nothing was written. "
            "Export it with --to c."
        )
    return scores


def _steering(fixed: FixedNetwork) -> Steer:
    pilot = fixed.start()

    def steer(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = fixed.decode(pilot.step_core(fixed.encode(readings)))
        return actions, np.asarray(np.hstack(pilot.spikes).sum(axis=1))

    return steer


def _idle(network: Network) -> Network:
    readout = network.readout
    return replace(network, readout=replace(readout, weight=0 * readout.weight, bias=0 * readout.bias))
