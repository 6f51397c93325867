"""Simulators that other people wrote. Each needs the extra of its name, and is imported only when used."""

import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Unpack

import numpy as np

from spikeloop._util.errors import SpikeloopError, import_needing
from spikeloop._util.streams import checked_seed
from spikeloop.controller import Controller, Source, load
from spikeloop.core.imperfections import ImperfectionKeywords, imperfections_for
from spikeloop.core.trial import Score, Trial
from spikeloop.evaluation.external import Steer, score_outside
from spikeloop.evaluation.programs import starts_of
from spikeloop.evaluation.setup import Setup
from spikeloop.interop.simulators.compatibility import check_ranges
from spikeloop.worlds import BRIDGES, WorldSource

if TYPE_CHECKING:
    import gymnasium


def transfer(
    controller: Source,
    simulator: str,
    trials: str | Sequence[str] = (),
    *,
    seed: int = 0,
    episodes: int | None = None,
    imperfect: bool = False,
) -> dict[str, Score]:
    """Score a controller in a simulator that it did not train in.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        simulator: `rotorpy`, or the id of a Gymnasium environment.
        trials: For `rotorpy`, the name of a trial, or several. By default all are run.
        seed: Draws other cases. The benchmark's are those of seed 0.
        episodes: How many episodes to run, in place of each trial's own number, or of 500 in Gymnasium.
        imperfect: For `rotorpy`, add the imperfections that the controller trained with.

    Returns:
        The result of each trial by its name, or of a Gymnasium environment by its id.
    """
    controller, seed = load(controller), checked_seed(seed)
    bridged = (extra := simulator.lower()) in BRIDGES
    if not imperfect and (flaws := imperfections_for(controller.origin.recipe).present()):
        advice = " --imperfect adds them." if bridged else ""
        warnings.warn(f"{simulator} runs without the {', '.join(flaws)} of training.{advice}", stacklevel=2)
    if bridged:
        bridge = import_needing(f"spikeloop.worlds.{BRIDGES[extra]}", extra, extra)
        return _score_across(bridge, controller, trials, seed, episodes, imperfect)
    if imperfect:
        raise SpikeloopError(f"--imperfect goes only with {' or '.join(BRIDGES)}.")
    if trials:
        raise SpikeloopError("A Gymnasium environment has no trials to choose from.")
    bridge = _gymnasium("gymnasium_returns")
    return {simulator: bridge.score_in_gymnasium(controller, simulator, seed, episodes)}


def as_gymnasium(
    world: WorldSource, *, steps: int | None = None, **imperfections: Unpack[ImperfectionKeywords]
) -> "gymnasium.Env":
    """Make a Gymnasium environment of a world. Its reward is minus the weighted cost.

    Args:
        world: A world, its Python file, or a built-in world's name.
        steps: Where an episode is truncated. By default it is as long as the longest trial.
        **imperfections: The imperfections to run with, as in `action_delay=0.02`.
    """
    return _gymnasium("gymnasium_env").environment_of(world, steps, imperfections)


def _score_across(
    bridge: ModuleType,
    controller: Controller,
    trials: str | Sequence[str],
    seed: int,
    episodes: int | None,
    imperfect: bool,
) -> dict[str, Score]:
    """The trials of the bridge's world, run in its simulator on the same cases as `evaluate` has."""
    setup = Setup.of(controller, bridge.SIMULATED_WORLD if imperfect else bridge.WORLD, perfect=not imperfect)
    lows, highs = bridge.ACTION_LIMITS
    check_ranges(controller.network.actions, lows, highs, bridge.NAME)

    def score(trial: Trial) -> Score:
        if imperfect:
            steer = _pilots(controller, trial.episodes)
            return score_outside(setup.imperfect_world, trial, controller.network, steer, seed)
        return trial.result(bridge.run_trial(controller, trial, starts_of(setup.world, trial, seed)))

    return {trial.name: score(trial) for trial in setup.trials(trials, episodes)}


def _pilots(controller: Controller, count: int) -> Steer:
    pilots = [controller.start() for _ in range(count)]

    def steer(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = [pilot.step(row) for pilot, row in zip(pilots, readings, strict=True)]
        return np.array(actions), np.array([np.concatenate(pilot.spikes).sum() for pilot in pilots])

    return steer


def _gymnasium(module: str) -> ModuleType:
    return import_needing(f"{__name__}.{module}", "gymnasium", "gymnasium")
