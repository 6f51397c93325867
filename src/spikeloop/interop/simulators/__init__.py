"""Simulators that other people wrote. Each needs the extra of its name, and is imported only when used."""

import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from spikeloop._util.errors import SpikeloopError, import_needing
from spikeloop._util.streams import checked_seed
from spikeloop.controller import Source, load
from spikeloop.core.imperfections import imperfections_for
from spikeloop.core.trial import Score
from spikeloop.worlds import WorldSource


def transfer(
    controller: Source,
    simulator: str,
    trials: str | Sequence[str] = (),
    *,
    seed: int = 0,
    episodes: int | None = None,
) -> dict[str, Score]:
    """The controller's results in `rotorpy`, or in the Gymnasium environment of that id."""
    controller, seed = load(controller), checked_seed(seed)
    if flaws := imperfections_for(controller.origin.recipe).present():
        warnings.warn(f"{simulator} runs without the {', '.join(flaws)} of training.", stacklevel=2)
    if simulator.lower() == "rotorpy":
        return _bridge("rotorpy", "rotorpy_flights").score_in_rotorpy(controller, trials, seed, episodes)
    if trials:
        raise SpikeloopError("A Gymnasium environment has no trials to choose from.")
    bridge = _bridge("gymnasium", "gymnasium_returns")
    return {simulator: bridge.score_in_gymnasium(controller, simulator, seed, episodes)}


def as_gymnasium(world: WorldSource, *, steps: int | None = None, **imperfections: Any) -> Any:
    """`world` as a `gymnasium.Env`, cut off after `steps`. Further keywords are imperfections."""
    return _bridge("gymnasium", "gymnasium_env").open_world(world, steps, imperfections)


def _bridge(extra: str, module: str) -> ModuleType:
    return import_needing(f"{__name__}.{module}", extra, extra)
