"""From the recipe that was asked for to the one that trains. A world that cannot learn is refused here.

The window is chosen by training briefly with several. The gradient of an untrained network cannot tell: on an
unstable machine it explodes over the very windows that work best once the loop is closed.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np

from spikeloop._util.compiling import in_threads
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json, PyTree
from spikeloop.checks.differentiability import explaining_gradients
from spikeloop.controller.signals import scaled_readings
from spikeloop.core.recipe import WINDOWS, Recipe, ResolvedRecipe
from spikeloop.core.world import World
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.distribution import Distribution
from spikeloop.training.exact_step import ExactStep
from spikeloop.training.job import TrainingJob
from spikeloop.training.parameters import AFFINE, Parameters, initial_parameters, parameters_of
from spikeloop.training.programs import ProgramCache
from spikeloop.training.schedule import Schedule
from spikeloop.training.screening import Screening, episode_steps
from spikeloop.training.validation import Validator, total_penalty
from spikeloop.training.watcher import Watcher
from spikeloop.worlds import is_built_in

NEIGHBOURS = {16: (8, 24), 32: (48,), 64: (48, 96)}
"""What each window meets in the second round, if it wins the first. A trained network bears longer ones."""
NEAR = 0.02
"""Of windows this near the best, the longest is taken: it gains the most from further training."""
SETTLING = 0.5
"""The share of the learning rate with which trained parameters carry on."""
TRYOUT_SHARE, LONGEST_TRYOUT = 0.4, 400
"""A tryout has this share of the run's updates, and at most this many."""
FEWEST_PROBES, MOST_PROBES = 100, 1000


class StartingPoint(NamedTuple):
    recipe: ResolvedRecipe
    parameters: Parameters
    best: Parameters
    """What the run keeps if no update beats it."""
    best_penalty: float = math.inf

    @classmethod
    def untuned(cls, job: TrainingJob, recipe: ResolvedRecipe) -> Self:
        parameters = (
            parameters_of(job.start, job.world, recipe)
            if job.start
            else initial_parameters(job.world, recipe, job.seed)
        )
        return cls(recipe, parameters, parameters)


class Tryout(NamedTuple):
    """Tryouts order by their validation penalty, and then by their window."""

    penalty: float
    window: int
    parameters: Parameters


def autotune(
    job: TrainingJob, programs: ProgramCache, distribution: Distribution, watcher: Watcher
) -> StartingPoint:
    if job.recipe.gradient == "learned":
        return _start_with_a_model(job, programs, watcher)
    asked, screening = job.recipe, programs.screening(job.recipe)
    choosing_window = "window" in asked.measure
    with explaining_gradients(screening.world, asked.detach):
        recipe = ResolvedRecipe.of(
            asked, **_measure_scales(job, screening, watcher), episode=screening.episode
        )
        # Windows are tried side by side, each on one device.
        if choosing_window:
            step = programs.exact_step(recipe.changed(window=WINDOWS[0]), DeviceMesh())
        else:
            step = programs.exact_step(recipe, distribution.mesh(job.world, recipe))
        validator = programs.validator(recipe)
        start = _ensure_gradient(job, StartingPoint.untuned(job, recipe), step, screening, watcher)
    if recipe.guide and "guide" not in job.changes:
        watcher.chose("The world has a narrow balance, so an LQR's cost-to-go guides the run towards it.")
    start = _with_first_penalty(job, start, validator)
    return _choose_window(job, start, step, validator, watcher) if choosing_window else start


def resume(
    job: TrainingJob, recipe: ResolvedRecipe, programs: ProgramCache, watcher: Watcher
) -> StartingPoint:
    """Nothing is measured again. The physics is checked, which an earlier release may not have done."""
    if recipe.gradient == "exact" and not is_built_in(job.world):
        programs.screening(recipe).refuse_untrue_physics(watcher)
    return StartingPoint.untuned(job, recipe)


def settled_fields(asked: Recipe, made: Mapping[str, Json]) -> dict[str, Json]:
    """The fields that a run of `asked` ends with, given what it measured in `made`."""
    fields = ResolvedRecipe.of(asked).model_dump()
    fields |= {name: made[name] | fields[name] for name in ("scales", "centres")}
    if "scales" in asked.measure:
        fields["cost_scale"] = made["cost_scale"]
    if "episode" in asked.measure:
        fields["episode"] = made["episode"]
    if "window" in asked.measure:
        fields |= {"window": made["window"], "learning_rate": SETTLING * asked.learning_rate}
    return fields


def _start_with_a_model(job: TrainingJob, programs: ProgramCache, watcher: Watcher) -> StartingPoint:
    """A learned gradient needs only rough scales, since it follows each value's own as it trains."""
    asked = job.recipe
    episode = episode_steps(job.world, asked)
    recipe = ResolvedRecipe.of(programs.short_survey(asked).with_scales(asked), episode=episode)
    watcher.chose("The world gives the values, and a model that is learned alongside gives the gradient.")
    return _with_first_penalty(job, StartingPoint.untuned(job, recipe), programs.validator(recipe))


def _with_first_penalty(job: TrainingJob, start: StartingPoint, validator: Validator) -> StartingPoint:
    """A controller that is trained further stays the best until the run does better."""
    if not job.start:
        return start
    return start._replace(best_penalty=total_penalty(validator.validate(start.parameters)))


def _measure_scales(job: TrainingJob, screening: Screening, watcher: Watcher) -> dict[str, object]:
    """The recipe's fields that the survey sets. The tests already hold the built-in worlds to its checks."""
    measuring = "scales" in job.recipe.measure
    if is_built_in(job.world) and not measuring:
        return {}
    if measuring or screening.recipe != job.recipe:
        watcher.chose(_describe_scales(job.world, screening.recipe))
    screening.refuse_untrue_physics(watcher)
    if measuring:
        screening.warn_of_declared_sizes(watcher)
    return screening.measured


def _ensure_gradient(
    job: TrainingJob, start: StartingPoint, step: ExactStep, screening: Screening, watcher: Watcher
) -> StartingPoint:
    """`start`, moved out of any dead band. A run that no gradient could move is refused."""
    recipe = start.recipe
    first, longest = (WINDOWS[0], WINDOWS[-1]) if "window" in job.recipe.measure else (recipe.window,) * 2

    def first_window() -> PyTree:
        state = step.place(step.first_state(start.parameters))
        gradient, *_, metrics = step.window(
            Schedule(_cost_alone(recipe.changed(window=first)), job.seed), state, 0
        )
        return jax.device_get((gradient, metrics["loss"]))

    gradient, loss = first_window()
    spoiled = not all(np.isfinite(each).all() for each in jax.tree.leaves((gradient, loss)))
    misses_an_action = not gradient[-1][AFFINE].any(axis=0).all()
    if "scales" in job.recipe.measure or spoiled or misses_an_action or screening.has_dead_band:
        screening.refuse_unlearnable(spoiled, watcher)
        if screening.live_outputs and not job.start:
            woken = initial_parameters(job.world, recipe, job.seed, screening.live_outputs)
            start = start._replace(parameters=woken, best=woken)
            gradient, _ = first_window()
    # Screening lets a flat cost pass only if exploration lowers it, which may take many windows.
    if not gradient[-1][AFFINE].any() and not (recipe.horizon and screening.has_flat_cost):
        _require_later_gradient(step, recipe.changed(window=longest), job.seed, start.parameters)
    return start


def _cost_alone(recipe: Recipe) -> Recipe:
    """The penalties reach the readout too, and would hide a cost that does not."""
    return recipe.changed(rate_weight=0, sparsity=0, smoothness=0)


def _require_later_gradient(step: ExactStep, recipe: Recipe, seed: int, parameters: Parameters) -> None:
    """The first window gave the readout no gradient. A later one may, once a goal comes or layers wake."""
    if (windows := 1 + math.ceil(recipe.episode / recipe.window)) > MOST_PROBES:
        return
    step.compile(recipe.window)
    # In so long a run, these updates have the ramp behind them and the full learning rate.
    recipe = recipe.changed(updates=100 * MOST_PROBES, warmup=0, ramp=1e-9)
    training, probing = Schedule(recipe, seed), Schedule(_cost_alone(recipe), seed)
    state, costs = step.place(step.first_state(parameters)), set()
    for index in range(1, 1 + max(windows, FEWEST_PROBES)):
        window = step.window(probing, state, index)
        costs.add(tuple(map(float, window.metrics["cost"].values())))
        # The slope of a critic that has seen only one cost is its error.
        if jax.device_get(window.gradient[-1][AFFINE]).any() and (len(costs) > 1 or not recipe.horizon):
            return
        state, _ = step.update(training, state, index)
    raise SpikeloopError(
        f"The weights cannot move: in whole episodes of {recipe.episode} steps, no gradient reaches the "
        f"readout within a window of {recipe.window}. If the cost answers an action later, raise --window, "
        "and if it begins later, --episode. Otherwise it is flat wherever an untrained network goes, so "
        "add a smooth term."
    )


def _choose_window(
    job: TrainingJob, start: StartingPoint, step: ExactStep, validator: Validator, watcher: Watcher
) -> StartingPoint:
    """The run carries on from the best tryout. That spares it the start, where a long window goes wrong."""
    recipe = start.recipe
    updates = max(1, min(LONGEST_TRYOUT, round(TRYOUT_SHARE * recipe.updates)))
    settled_rate = SETTLING * recipe.learning_rate

    def try_out(parameters: Parameters, learning_rate: float, window: int) -> Tryout:
        state = step.first_state(parameters)
        schedule = Schedule(
            recipe.changed(window=window, updates=updates, learning_rate=learning_rate), job.seed
        )
        for index in range(updates):
            state, metrics = step.update(schedule, state, index)
            metrics["skipped"].block_until_ready()
        return Tryout(
            total_penalty(validator.validate(state.parameters)), window, jax.device_get(state.parameters)
        )

    def hold_round(parameters: Parameters, learning_rate: float, *windows: int) -> list[Tryout]:
        step.compile(*windows)
        # The longest goes first, so that the threads finish together.
        return in_threads(partial(try_out, parameters, learning_rate), sorted(windows, reverse=True))[::-1]

    watcher.trying_windows()
    rounds = [hold_round(start.parameters, recipe.learning_rate, *WINDOWS)]
    winner = min(rounds[0])
    if (window := winner.window) in NEIGHBOURS:
        rounds.append(hold_round(winner.parameters, settled_rate, window, *NEIGHBOURS[window]))
        lowest = min(rounds[1]).penalty
        window = max(each.window for each in rounds[1] if each.penalty <= lowest + NEAR * abs(lowest))
    watcher.chose(_describe_window(job.world, window, rounds))
    best = min((min(each) for each in rounds), key=lambda tryout: tryout.penalty)
    kept = (
        (best.parameters, best.penalty)
        if best.penalty <= start.best_penalty
        else (start.best, start.best_penalty)
    )
    return StartingPoint(recipe.changed(window=window, learning_rate=settled_rate), best.parameters, *kept)


def _describe_scales(world: World, recipe: Recipe) -> str:
    sizes = [
        f"{reading.name} "
        + (f"{recipe.centres[reading.name]:g} +/- " if reading.name in recipe.centres else "")
        + f"{reading.scale:g} {reading.unit}".strip()
        + ("" if reading.name in recipe.scales else " (declared)")
        for reading in scaled_readings(world.readings, recipe)
    ]
    return f"Chose the reading scales: {', '.join(sizes)}. The cost's scale is {recipe.cost_scale:g}."


def _describe_window(world: World, window: int, rounds: list[list[Tryout]]) -> str:
    results = [", ".join(f"{each.penalty:.3g} with {each.window}" for each in tryouts) for tryouts in rounds]
    limit = " No longer one is tried unless you give --window." if window == WINDOWS[-1] else ""
    return (
        f"Chose a window of {window} steps ({window * world.dt:g} s). Short runs reached a penalty of "
        f"{'; then '.join(results)}.{limit}"
    )
