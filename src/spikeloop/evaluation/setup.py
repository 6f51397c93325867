"""Where a controller is scored: its world, its imperfections and its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import jax

from spikeloop._util.errors import SpikeloopError, WorldNotFound, require_known
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.controller import Controller, Network
from spikeloop.controller.signals import Action, Reading, summarise
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import imperfections_for
from spikeloop.core.trial import Trial
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import cost_trial
from spikeloop.worlds import WorldSource, find_world, fitted
from spikeloop.worlds.racer.resolution import resolution_of
from spikeloop.worlds.world_sources import HOW_TO_NAME, recall

MOST_EPISODES = 10_000
RANGE_ROUNDING = 1e-6


def world_for(controller: Controller, given: WorldSource | None) -> World:
    """The given world, else the one that the controller trained in."""
    origin = controller.origin
    if given is None:
        given = origin.world if origin.built_in else recall(controller)
    if given is None:
        raise WorldNotFound(
            f"This controller trained in a world of your own or a changed one, {origin.world!r}, whose file "
            f"is not known here. {HOW_TO_NAME}"
        )
    world = find_world(given)
    if isinstance(given, str) and given == "racer":
        world = fitted(world, resolution=resolution_of(controller))
    check_declarations(world)

    def interface(owner: World | Network, dt: float) -> dict[str, object]:
        actions = ", ".join(each.name for each in owner.actions)
        return {"readings": summarise(owner.readings), "actions": actions, "time step": float(dt)}

    ours, theirs = interface(controller.network, controller.dt), interface(world, world.dt)
    for part in ours:
        if ours[part] != theirs[part]:
            raise SpikeloopError(
                f"The controller and the world {world.name!r} differ in their {part}: the controller has "
                f"{ours[part]}, and the world {theirs[part]}."
            )
    _require_same_units_and_room(controller.network, world)
    return world


def _require_same_units_and_room(network: Network, world: World) -> None:
    """A unit that either side leaves out is not compared. A wider range does the controller no harm."""
    opening = f"The controller and the world {world.name!r} differ in the"
    pairs: tuple[tuple[Reading | Action, Reading | Action], ...] = (
        *zip(network.readings, world.readings, strict=True),
        *zip(network.actions, world.actions, strict=True),
    )
    for ours, theirs in pairs:
        if ours.unit and theirs.unit and ours.unit != theirs.unit:
            raise SpikeloopError(
                f"{opening} unit of {ours.name!r}: the controller has {ours.unit}, and the world "
                f"{theirs.unit}."
            )
    for own, allowed in zip(network.actions, world.actions, strict=True):
        slack = RANGE_ROUNDING * (own.high - own.low)
        if own.low < allowed.low - slack or own.high > allowed.high + slack:
            raise SpikeloopError(
                f"{opening} range of the action {own.name!r}: the controller gives {own.low:g} to "
                f"{own.high:g}, and the world takes only {allowed.low:g} to {allowed.high:g}."
            )


def machine_for(
    controller: Controller, world: World, perfect: bool = False, changes: Mapping[str, Any] | None = None
) -> World:
    """`world` with the imperfections that the controller trained with, or none, and `changes` to them."""
    flaws = imperfections_for({} if perfect else controller.origin.recipe, changes)
    machine = with_imperfections(world, flaws, controller.network.readings)
    # As in training, whatever precision the caller has set.
    with jax.enable_x64(False):
        check_contract(world, flaws.spread)
    return machine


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
    if episodes is not None and not (isinstance(episodes, Integral) and 1 <= episodes <= MOST_EPISODES):
        raise SpikeloopError(f"Cannot run {episodes} episodes: choose from 1 to {MOST_EPISODES}.")
    return int(episodes or default)
