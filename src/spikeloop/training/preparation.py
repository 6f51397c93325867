"""Between a recipe and the first update: measure what it leaves open, and stop a world that cannot learn."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from spikeloop.checks.finiteness import non_finite
from spikeloop.checks.reach import unreached_actions
from spikeloop.checks.starts import poor_starts
from spikeloop.cluster import Peers
from spikeloop.controller import Network
from spikeloop.errors import SpikeloopError
from spikeloop.recipe import Recipe
from spikeloop.survey import Survey, survey
from spikeloop.training.checkpoint import Progress, Tally
from spikeloop.training.course import Course
from spikeloop.training.devices import Team
from spikeloop.training.judge import total_penalty
from spikeloop.training.scales import with_scales
from spikeloop.training.start import weights_of
from spikeloop.training.update import Updater
from spikeloop.training.weights import first_weights, scaled_readings
from spikeloop.training.window import WINDOWS, Choice, choose_window
from spikeloop.training.workshop import Bench, Workshop
from spikeloop.watcher import Watcher
from spikeloop.world import World


class Prepared(NamedTuple):
    updater: Updater
    bench: Future[Bench]
    untrained: list[Any]
    progress: Progress


def prepare(
    workshop: Workshop,
    course: Course,
    watcher: Watcher,
    given: Network | None,
    team_for: Callable[[Recipe], Team],
    peers: Peers,
) -> Prepared:
    """The recipe in the progress leaves nothing to measure."""
    world, (recipe, seed) = workshop.world, course
    trained_in, surveyed = world.under(recipe.conditions), None
    if "scales" in recipe.measure:
        surveyed = workshop.survey(recipe)
        recipe = peers.leads_recipe(with_scales(trained_in, recipe, surveyed))
        watcher.chose(_describe_scales(world, recipe))
    # Windows are tried side by side, each on one device.
    measuring = "window" in recipe.measure
    if measuring:
        recipe = recipe.changed(window=WINDOWS[0])
    updater = workshop.updater(recipe, Team() if measuring else team_for(recipe))
    updater.compile(recipe.window)
    bench, tally = workshop.bench(recipe), Tally()
    untrained = first_weights(world, recipe, seed)
    best = weights = weights_of(given, world, recipe) if given else untrained
    learner = updater.first_learner(weights)
    if given:
        tally.best_penalty = total_penalty(bench.result().judge.validate(weights))

    def first_gradient() -> tuple[list[np.ndarray], float]:
        gradient, _, metrics = updater.gradient(Course(recipe, seed), updater.place(learner), 0)
        return jax.device_get(gradient), float(metrics["loss"])

    gradient, loss = first_gradient()
    _screen(trained_in, recipe, surveyed, gradient, loss, watcher)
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
            updater = workshop.updater(recipe, team)
            updater.compile(recipe.window)
        gradient, loss = first_gradient()

    # A world whose code has changed since a checkpoint gives other numbers.
    fingerprint = [loss, float(np.linalg.norm(np.concatenate(gradient, axis=None).astype(float)))]
    progress = Progress(
        recipe.changed(measure=()), learner._replace(weights=weights), best, tally, fingerprint
    )
    return Prepared(updater, bench, untrained, progress)


def _screen(
    world: World,
    recipe: Recipe,
    surveyed: Survey | None,
    gradient: list[np.ndarray],
    loss: float,
    watcher: Watcher,
) -> None:
    """The checks that need a survey, if there is one or the first gradient gives cause for one."""
    spoiled = not (np.isfinite(loss) and all(np.isfinite(each).all() for each in gradient))
    if not (surveyed or spoiled or not gradient[-1].any(axis=0).all()):
        return
    surveyed = surveyed or survey(world)
    for finding in poor_starts(world, surveyed):
        watcher.warned(finding.message)
    blemishes = list(non_finite(world, recipe, surveyed))
    if spoiled and blemishes:
        raise SpikeloopError(blemishes[0].message)
    # Some actions may matter only in states that the others have to learn to reach.
    unreached = list(unreached_actions(world, recipe, surveyed))
    if len(unreached) == len(world.actions):
        raise SpikeloopError(unreached[0].message)
    for finding in (*blemishes, *unreached):
        watcher.warned(finding.message)


def _describe_scales(world: World, recipe: Recipe) -> str:
    sizes = [
        f"{reading.name} "
        + (f"{recipe.centres[reading.name]:g} +/- " if reading.name in recipe.centres else "")
        + f"{reading.typical:g} {reading.unit}".strip()
        + ("" if reading.name in recipe.scales else " (declared)")
        for reading in scaled_readings(world, recipe)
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
