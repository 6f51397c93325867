"""Between a recipe and the first update: measure what it leaves open, and stop a world that cannot learn."""

from typing import Any, NamedTuple

import jax
import numpy as np

from spikeloop.checks.finiteness import non_finite
from spikeloop.checks.reach import unreached_actions
from spikeloop.checks.starts import poor_starts
from spikeloop.controller import Network
from spikeloop.errors import SpikeloopError
from spikeloop.machine import machine_of
from spikeloop.recipe import Recipe
from spikeloop.survey import Survey, survey
from spikeloop.training.checkpoint import Progress, Tally
from spikeloop.training.judge import Judge, total_penalty
from spikeloop.training.scales import with_scales
from spikeloop.training.start import weights_of
from spikeloop.training.update import Course, Updater
from spikeloop.training.weights import scaled_readings
from spikeloop.training.window import WINDOWS, Choice, choose_window
from spikeloop.watcher import Watcher
from spikeloop.world import World


class Prepared(NamedTuple):
    machine: World
    """The world with the recipe's imperfections."""
    updater: Updater
    judge: Judge
    untrained: list[Any]
    progress: Progress


def prepare(world: World, recipe: Recipe, seed: int, watcher: Watcher, given: Network | None) -> Prepared:
    """The recipe in the progress leaves nothing to measure."""
    trained_in, surveyed = world.under(recipe.conditions), None
    if "scales" in recipe.measure:
        surveyed = survey(trained_in)
        recipe = with_scales(trained_in, recipe, surveyed)
        watcher.chose(_describe_scales(world, recipe))
    machine = machine_of(world, recipe, scaled_readings(world, recipe))
    updater, judge = Updater(machine, recipe), Judge(machine, recipe)
    learner = updater.first_learner(seed)
    untrained, tally = learner.weights, Tally()
    if given:
        learner = learner._replace(weights=jax.device_put(weights_of(given, world, recipe)))
        tally.best_penalty = total_penalty(judge.validate(learner.weights))
    start, best = learner, learner.weights

    def first_gradient(window: int) -> tuple[list[np.ndarray], float]:
        gradient, _, metrics = jax.device_get(updater.gradient(Course(seed, window), learner, 0))
        return gradient, float(metrics["loss"])

    measuring = "window" in recipe.measure
    _screen(
        trained_in, recipe, surveyed, *first_gradient(WINDOWS[0] if measuring else recipe.window), watcher
    )
    if measuring:
        watcher.trying_windows()
        choice = choose_window(updater, judge, recipe, seed, learner)
        watcher.chose(_describe_choice(world, choice))
        # Carrying on from the best spares the run its start, which is where a long window goes wrong.
        recipe, start = choice.recipe, learner._replace(weights=choice.best.weights)
        if choice.best.penalty <= tally.best_penalty:
            best, tally.best_penalty = choice.best.weights, choice.best.penalty

    # A world whose code has changed since a checkpoint gives other numbers.
    gradient, loss = first_gradient(recipe.window)
    fingerprint = [loss, float(np.linalg.norm(np.concatenate(gradient, axis=None).astype(float)))]
    progress = Progress(recipe.changed(measure=()), start, best, tally, fingerprint)
    return Prepared(machine, updater, judge, untrained, progress)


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
