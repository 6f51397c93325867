"""Between a recipe and the first update: measure what it leaves open, and stop a world that cannot learn."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Network
from spikeloop.controller.signals import scaled_readings
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.checkpoint import FirstGradient, Progress, Tally
from spikeloop.training.cluster import ProcessGroup
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.programs import Bench, ProgramCache
from spikeloop.training.schedule import Schedule
from spikeloop.training.start import weights_of
from spikeloop.training.step import TrainState, TrainStep
from spikeloop.training.validation import total_penalty
from spikeloop.training.watcher import Watcher
from spikeloop.training.weights import first_weights
from spikeloop.training.window import SETTLING, WINDOWS, Choice, choose_window
from spikeloop.worlds import is_built_in

MOST_PROBES = 1000


class Prepared(NamedTuple):
    updater: TrainStep
    bench: Future[Bench]
    untrained: list[Any]
    progress: Progress
    first_gradient: FirstGradient


def prepare(
    programs: ProgramCache,
    schedule: Schedule,
    watcher: Watcher,
    given: Network | None,
    team_for: Callable[[Recipe], DeviceMesh],
    peers: ProcessGroup,
    resuming: bool,
) -> Prepared:
    """The recipe in the progress leaves nothing to measure."""
    world, (recipe, seed) = programs.world, schedule
    screening = programs.screening(recipe)
    measured = "scales" in recipe.measure
    # The tests hold the built-in worlds to these checks, and a run that resumes has passed them.
    if not resuming and (measured or not is_built_in(world)):
        asked, recipe = recipe, peers.leads_recipe(recipe.changed(**screening.measured))
        if measured or recipe != asked:
            watcher.chose(_describe_scales(world, recipe))
        screening.refuse_untrue_physics(watcher)
    # Windows are tried side by side, each on one device.
    measuring = "window" in recipe.measure
    if measuring:
        recipe = recipe.changed(window=WINDOWS[0])
    updater = programs.updater(recipe, DeviceMesh() if measuring else team_for(recipe))
    updater.compile(recipe.window)
    bench, tally = programs.bench(recipe), Tally()
    untrained = first_weights(world, recipe, seed)
    best = weights = weights_of(given, world, recipe) if given else untrained
    learner = updater.first_learner(weights)
    if given:
        tally.best_penalty = total_penalty(bench.result().judge.validate(weights))

    def first_gradient() -> tuple[list[np.ndarray], float]:
        gradient, _, metrics = updater.gradient(Schedule(recipe, seed), updater.place(learner), 0)
        return jax.device_get(gradient), float(metrics["loss"])

    if not resuming:
        gradient, loss = first_gradient()
        spoiled = not (np.isfinite(loss) and all(np.isfinite(each).all() for each in gradient))
        if measured or spoiled or not gradient[-1].any(axis=0).all() or screening.has_dead_band:
            screening.refuse_unlearnable(spoiled, watcher)
            if screening.live_outputs and not given:
                best = weights = first_weights(world, recipe, seed, screening.live_outputs)
                learner = learner._replace(weights=weights)
                gradient, _ = first_gradient()
        if not gradient[-1].any():
            _require_movement(
                updater, recipe.changed(window=max(WINDOWS)) if measuring else recipe, seed, learner
            )
    if measuring:
        watcher.trying_windows()
        choice = choose_window(updater, bench.result().judge, recipe, seed, learner)
        watcher.chose(_describe_choice(world, choice))
        # Carrying on from the best spares the run its start, which is where a long window goes wrong.
        recipe = peers.leads_recipe(choice.recipe)
        weights = jax.device_get(choice.best.weights)
        if choice.best.penalty <= tally.best_penalty:
            best, tally.best_penalty = weights, choice.best.penalty
        if (team := team_for(recipe)).size > 1:
            updater = programs.updater(recipe, team)
            updater.compile(recipe.window)

    progress = Progress(recipe.changed(measure=()), learner._replace(weights=weights), best, tally)
    return Prepared(updater, bench, untrained, progress, first_gradient)


def settled_fields(asked: Recipe, made: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that a run of `asked` ends with, given what it measured in `made`."""
    fields = asked.model_dump() | {"measure": ()}
    fields |= {name: made[name] | fields[name] for name in ("scales", "centres")}
    if "scales" in asked.measure:
        fields["cost_scale"] = made["cost_scale"]
    if "window" in asked.measure:
        fields |= {"window": made["window"], "learning_rate": SETTLING * asked.learning_rate}
    return fields


def _require_movement(updater: TrainStep, recipe: Recipe, seed: int, learner: TrainState) -> None:
    """The first window gave the readout no gradient. A later one may, as when a goal comes late."""
    if (windows := 1 + math.ceil(recipe.episode / recipe.window)) > MOST_PROBES:
        return
    updater.compile(recipe.window)
    learner, ramped = updater.place(learner), math.ceil(recipe.ramp * recipe.updates)
    for index in range(ramped, ramped + windows):
        gradient, loops, _ = updater.gradient(Schedule(recipe, seed), learner, index)
        if jax.device_get(gradient[-1]).any():
            return
        learner = learner._replace(loops=loops)
    raise SpikeloopError(
        f"The weights cannot move: in whole episodes of {recipe.episode} steps, no gradient reaches the "
        f"readout within a window of {recipe.window}. If the cost answers an action later, raise --window, "
        "and if it begins later, --episode. Otherwise it is flat wherever an untrained network goes, so "
        "add a smooth term."
    )


def _describe_scales(world: World, recipe: Recipe) -> str:
    sizes = [
        f"{reading.name} "
        + (f"{recipe.centres[reading.name]:g} +/- " if reading.name in recipe.centres else "")
        + f"{reading.scale:g} {reading.unit}".strip()
        + ("" if reading.name in recipe.scales else " (declared)")
        for reading in scaled_readings(world.readings, recipe)
    ]
    return f"Chose the reading scales: {', '.join(sizes)}. The cost's scale is {recipe.cost_scale:g}."


def _describe_choice(world: World, choice: Choice) -> str:
    window = choice.recipe.window
    results = [
        ", ".join(f"{each.penalty:.3g} with {each.window}" for each in tryouts) for tryouts in choice.rounds
    ]
    return (
        f"Chose a window of {window} steps ({window * world.dt:g} s). Short runs reached a penalty of "
        f"{'; then '.join(results)}."
        + " No longer one is tried unless you give --window."
        * (window == max(WINDOWS))
    )
