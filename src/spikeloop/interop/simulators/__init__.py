"""Simulators that other people wrote. Each needs the extra of its name, and is imported only when used."""

import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Unpack

from spikeloop._util.errors import SpikeloopError, import_needing
from spikeloop._util.streams import checked_seed
from spikeloop.controller import Controller, Source, load
from spikeloop.core.imperfections import ImperfectionKeywords, imperfections_for
from spikeloop.core.trial import Score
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
) -> dict[str, Score]:
    """Score a controller in a simulator that it did not train in.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        simulator: `rotorpy`, or the id of a Gymnasium environment.
        trials: For `rotorpy`, the name of a trial, or several. By default all are run.
        seed: Draws other cases. The benchmark's are those of seed 0.
        episodes: How many episodes to run, in place of each trial's own number, or of 500 in Gymnasium.

    Returns:
        The result of each trial by its name, or of a Gymnasium environment by its id.
    """
    controller, seed = load(controller), checked_seed(seed)
    if flaws := imperfections_for(controller.origin.recipe).present():
        warnings.warn(f"{simulator} runs without the {', '.join(flaws)} of training.", stacklevel=2)
    if (extra := simulator.lower()) in BRIDGES:
        bridge = import_needing(f"spikeloop.worlds.{BRIDGES[extra]}", extra, extra)
        return _score_across(bridge, controller, trials, seed, episodes)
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
    bridge: ModuleType, controller: Controller, trials: str | Sequence[str], seed: int, episodes: int | None
) -> dict[str, Score]:
    """The trials of the bridge's world, run in its simulator on the same cases as `evaluate` has."""
    setup = Setup.of(controller, bridge.WORLD, perfect=True)
    lows, highs = bridge.ACTION_LIMITS
    check_ranges(controller.network.actions, lows, highs, bridge.NAME)
    return {
        trial.name: trial.result(bridge.run_trial(controller, trial, starts_of(setup.world, trial, seed)))
        for trial in setup.trials(trials, episodes)
    }


def _gymnasium(module: str) -> ModuleType:
    return import_needing(f"{__name__}.{module}", "gymnasium", "gymnasium")
