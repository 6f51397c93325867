"""Where a controller is scored: its world, its imperfections and its trials."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import jax
import numpy as np

from spikeloop._util.errors import SpikeloopError, WorldNotFound, require_known
from spikeloop._util.streams import Stream, checked_seed
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.controller import Controller, Network, Source, load
from spikeloop.controller.signals import Action, Reading, summarise
from spikeloop.core.imperfect_world import simulated_in, with_imperfections
from spikeloop.core.imperfections import ImperfectionKeywords, Imperfections, imperfections_for
from spikeloop.core.trial import Score, Trial
from spikeloop.core.world import World, with_values
from spikeloop.evaluation.cost_trial import trials_of
from spikeloop.evaluation.lqr import score_lqr
from spikeloop.evaluation.tracing import EpisodeRecorder
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.fitting.applying import FitKeywords, has_fit, with_fit
from spikeloop.worlds.options import TaskOptions
from spikeloop.worlds.registry import WorldSource, find_world, open_world, with_trained_options
from spikeloop.worlds.world_sources import HOW_TO_NAME, recall

MOST_EPISODES = 10_000
RANGE_ROUNDING = 1e-6


class SetupKeywords(TaskOptions, ImperfectionKeywords, FitKeywords, total=False):
    """The further keywords of scoring: the world's options, imperfections, and a fit."""


@dataclass(frozen=True)
class Setup:
    """A controller in a world that fits it. The world's code is checked and compiled on first use.

    Attributes:
        controller: The controller to score.
        world: The world with its options and the machine's parameters, and no other imperfection.
        imperfections: Those that the trials run with.
        default_trials: The trials that the world's options ask for. With none, all are run.
    """

    controller: Controller
    world: World
    imperfections: Imperfections
    default_trials: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_same_interface(self.controller, self.world)

    @classmethod
    def of(
        cls,
        controller: Source,
        world: WorldSource | None = None,
        keywords: Mapping[str, Any] | None = None,
        *,
        perfect: bool = False,
    ) -> Self:
        """In the given world, else in the one that the controller trained in.

        `keywords` are the world's options, and changes to the imperfections: to those of training, or to
        none if `perfect`.
        """
        controller, keywords = load(controller), keywords or {}
        origin, source = controller.origin, world
        if source is None:
            source = origin.world if origin.built_in else recall(controller)
        if source is None:
            raise WorldNotFound(
                f"This controller trained in a world of your own or a changed one, {origin.world!r}, whose "
                f"file is not known here. {HOW_TO_NAME}"
            )
        found = find_world(source)
        check_declarations(found)
        # A world that the user gives as an object is taken as it stands.
        if not isinstance(world, World):
            found = with_trained_options(found, origin.parameters, only_recorded=world is not None)
        given = {
            name: each for name, each in found.declared_options.items() if keywords.get(name) is not None
        }
        if tied := [name for name, option in given.items() if option.recorded]:
            raise SpikeloopError(f"A controller keeps the {tied[0]} that it trained with, so leave that out.")
        found, changes = open_world(found, keywords)
        # A fit starts from the world's own parameters, so it takes the place of all that training had.
        trained = origin.recipe | {"parameters": {}} if has_fit(changes) else origin.recipe
        imperfections = imperfections_for({} if perfect else trained, with_fit(found, changes))
        trials = tuple(each.trial for each in given.values() if each.trial)
        return cls(controller, with_values(found, imperfections.parameters), imperfections, trials)

    @cached_property
    def imperfect_world(self) -> World:
        """The world that the trials run in, which is `world` itself if there are no imperfections."""
        world = with_imperfections(self.world, self.imperfections, self.controller.network.readings)
        # The check has the precision of training, whatever the caller has set.
        with jax.enable_x64(False):
            check_contract(self.world, self.imperfections.spread)
        return world

    @cached_property
    def runner(self) -> TrialRunner:
        return TrialRunner(self.imperfect_world)

    @cached_property
    def episode_recorder(self) -> EpisodeRecorder:
        return EpisodeRecorder(self.runner)

    def trials(self, names: str | Sequence[str] | None = (), episodes: int | None = None) -> list[Trial]:
        """The trials that are named, or the default ones. A world with none is tried on its cost."""
        world, weights = self.imperfect_world, self.controller.origin.recipe.get("weights", {})
        known = {trial.name: trial for trial in trials_of(world, weights)}
        names = [names] if names and isinstance(names, str) else list(names or self.default_trials or known)
        require_known(names, known, f"{world.name} trial")
        return [
            replace(known[name], episodes=checked_episodes(episodes, known[name].episodes)) for name in names
        ]

    def scores(
        self,
        trials: str | Sequence[str] = (),
        *,
        seed: int = 0,
        silence: int = 0,
        episodes: int | None = None,
    ) -> dict[str, Score]:
        """The result of each trial, and of each of its variants. The arguments are those of `evaluate`."""
        seed, network, scores = checked_seed(seed), self.controller.network, {}
        if not 0 <= silence <= (neurons := sum(network.hidden_sizes)):
            raise SpikeloopError(f"Cannot silence {silence} neurons: choose from 0 to {neurons}.")
        simulated = simulated_in(self.world)
        earlier = simulated and simulated.faults()
        for trial in self.trials(trials, episodes):
            run = self.runner.episodes(network, trial, Stream.TRIAL, seed, silence)
            scores[trial.name] = trial.result(run)
            if (count := len(trial.variants)) > 1:
                for number, name in zip(range(trial.episodes), trial.variants, strict=False):
                    scores[f"{trial.name}: {name}"] = trial.result(run.only(np.s_[number::count]))
        if simulated and (faults := simulated.faults()) != earlier:
            warnings.warn(f"Some episodes faulted. {faults.latest}", stacklevel=3)
        return scores

    def lqr(self, trials: str | Sequence[str], *, seed: int, episodes: int | None) -> dict[str, Score]:
        """A regulator's result in each trial, on the cases of `scores`, or `NotLinearisable`."""
        network, weights = self.controller.network, self.controller.origin.recipe.get("weights", {})
        chosen = self.trials(trials, episodes)
        return {trial.name: score_lqr(self.runner, network, trial, weights, seed) for trial in chosen}


def world_for(controller: Controller, given: WorldSource | None) -> World:
    """The given world, else the one that the controller trained in, without imperfections."""
    return Setup.of(controller, given, perfect=True).world


def checked_episodes(episodes: int | None, default: int) -> int:
    if episodes is not None and not (isinstance(episodes, Integral) and 1 <= episodes <= MOST_EPISODES):
        raise SpikeloopError(f"Cannot run {episodes} episodes: choose from 1 to {MOST_EPISODES}.")
    return int(episodes or default)


def _require_same_interface(controller: Controller, world: World) -> None:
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
    # Only a controller with a convolution has shapes.
    for own, given in zip(controller.network.readings, world.readings, strict=True):
        if own.shape and given.shape and own.shape != given.shape:
            raise SpikeloopError(
                f"The controller and the world {world.name!r} differ in the shape of {own.name!r}: the "
                f"controller has {own.shape}, and the world {given.shape}."
            )
    _require_same_units_and_room(controller.network, world)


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
