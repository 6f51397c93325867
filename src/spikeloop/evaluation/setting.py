"""Where a controller is scored: its world, its imperfections and its trials."""

from collections.abc import Sequence
from dataclasses import replace

from spikeloop.checks.contract import check_declarations
from spikeloop.controller import Controller, Network
from spikeloop.errors import SpikeloopError, require_known
from spikeloop.evaluation.cost_trial import cost_trial
from spikeloop.trial import Trial
from spikeloop.world import World
from spikeloop.worlds import WorldSource, find_world
from spikeloop.worlds.whereabouts import recall

MOST_EPISODES = 10_000


def world_for(controller: Controller, given: WorldSource | None) -> World:
    """The given world, else the one that the controller trained in."""
    origin = controller.origin
    if given is None:
        given = origin.world if origin.built_in else recall(controller)
    if given is None:
        raise SpikeloopError(
            f"Cannot find the world of your own, or a changed one, in which this controller trained "
            f"({origin.world!r}). Name it with --world FILE.py, or in Python with world=YourWorld()."
        )
    world = find_world(given)
    check_declarations(world)

    def signals(owner: World | Network) -> list[object]:
        return [[(each.name, each.count) for each in owner.readings], [each.name for each in owner.actions]]

    if signals(world) != signals(controller.network) or world.dt != controller.dt:
        raise SpikeloopError(
            f"The controller and the world {world.name!r} differ in readings, actions or time step."
        )
    return world


def trials_for(
    controller: Controller, world: World, names: str | Sequence[str], episodes: int | None
) -> list[Trial]:
    """Those that are named, or all."""
    available = world.trials() or (cost_trial(world, controller.origin.recipe.get("weights", {})),)
    known = {trial.name: trial for trial in available}
    names = [names] if isinstance(names, str) else list(names or known)
    require_known(names, known, f"{world.name} trial")
    return [replace(known[name], episodes=checked_episodes(episodes, known[name].episodes)) for name in names]


def checked_episodes(episodes: int | None, default: int) -> int:
    if episodes is not None and not 1 <= episodes <= MOST_EPISODES:
        raise SpikeloopError(f"Cannot run {episodes} episodes: choose from 1 to {MOST_EPISODES}.")
    return episodes or default
