"""Every check of a world, with nothing trained or written."""

from dataclasses import dataclass
from typing import NamedTuple, Unpack

import jax
import numpy as np

from spikeloop._util.compiling import in_threads, training_context
from spikeloop.checks.differentiability import explaining_gradients
from spikeloop.checks.finding import Finding
from spikeloop.checks.finiteness import runaway
from spikeloop.checks.reach import poor_starts
from spikeloop.checks.simulation import faulted_episodes, flat_reward, ignored_actions
from spikeloop.controller.signals import scaled_readings
from spikeloop.core.recipe import WINDOWS, Recipe
from spikeloop.core.simulated_world import SimulatedWorld, is_live
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.training.parameters import initial_parameters
from spikeloop.training.programs import ProgramCache
from spikeloop.training.recipes import choose_recipe, fit_as_fields
from spikeloop.training.scales import extent, misdeclared_readings, scripted_growth
from spikeloop.training.schedule import Schedule
from spikeloop.training.screening import Screening
from spikeloop.worlds import WorldSource, open_world

WARM_UP, SAMPLES = 30, 8


class Growth(NamedTuple):
    window: int
    norm: float
    """The median over some batches, before clipping."""
    agreement: float
    """The mean cosine between the gradients of two batches. Near 0, a gradient is mostly noise."""


@dataclass(frozen=True)
class Checkup:
    """What `check` found.

    Attributes:
        world: The world's name.
        findings: Each has a `message`, and is `fatal` if it would spoil training.
        sizes: For each reading, its measured size and the one that training would divide it by.
        growth: The gradient at each of several windows. It is empty if a fault would make it meaningless, or
            if the gradient is learned.
    """

    world: str
    findings: list[Finding]
    sizes: dict[str, tuple[float, float]]
    growth: list[Growth]

    @property
    def passed(self) -> bool:
        """Whether no finding is fatal."""
        return not any(finding.fatal for finding in self.findings)


def check(
    world: WorldSource, *, recipe: str | Recipe = "default", **keywords: Unpack[TrainingKeywords]
) -> Checkup:
    """Look for what would waste a run of `train` with these arguments.

    A world that breaks its interface cannot be run at all, and raises `SpikeloopError`.

    Args:
        world: As for `train`.
        recipe: The recipe that you would train with, or its name.
        **keywords: Fields of the recipe to change, and the world's own options.
    """
    with training_context():
        world, changes = open_world(world, keywords)
        asked, programs = (
            choose_recipe(world, recipe, fit_as_fields(world, recipe, changes)),
            ProgramCache(world),
        )
        screening = programs.screening(asked)
        if asked.gradient == "learned":
            return _examine_without_gradients(programs, screening, asked)
        with explaining_gradients(screening.world, asked.detach):
            return _examine(programs, screening, asked)


def _examine(programs: ProgramCache, screening: Screening, asked: Recipe) -> Checkup:
    world, survey, recipe = screening.world, screening.survey, screening.recipe
    findings = [
        *poor_starts(world, survey),
        *screening.non_finite,
        *screening.untrue_physics,
        *screening.unreached,
    ]
    growth = [] if any(finding.fatal for finding in findings) else _gradient_growth(programs, screening)
    if not any(finding.fatal for finding in runaway(world, survey)):
        findings += [*misdeclared_readings(world, asked, survey), *scripted_growth(world, survey)]
    sizes = {
        each.name: (extent(survey, each.name, centred=each.name in recipe.centres).size, each.scale)
        for each in scaled_readings(world.readings, recipe)
    }
    return Checkup(world.name, findings, sizes, growth)


def _examine_without_gradients(programs: ProgramCache, screening: Screening, asked: Recipe) -> Checkup:
    world, survey = screening.world, screening.survey
    findings = list(faulted_episodes(world, survey)) if isinstance(world, SimulatedWorld) else []
    if not is_live(world):
        findings += [*poor_starts(world, survey), *screening.non_finite, *ignored_actions(world, survey)]
    if isinstance(world, SimulatedWorld) and world.scored_by_return:
        findings += flat_reward(world, survey)
    short = programs.short_survey(asked)
    readings = scaled_readings(world.readings, short.with_scales(asked))
    return Checkup(
        world.name, findings, {each.name: (short.sizes[each.name], each.scale) for each in readings}, []
    )


def _gradient_growth(programs: ProgramCache, screening: Screening) -> list[Growth]:
    """Of a network that has had a few updates: an untrained one has a zero readout, and closes no loop."""
    # Whatever tames or reshapes the gradient would hide the machine's own growth.
    plain = {"horizon": 0, "world_clip": 0, "cost_power": 1, "guide": 0, "exploration": 0}
    recipe = screening.recipe.changed(optimiser="adam", window=WINDOWS[0], updates=WARM_UP, **plain)
    step = programs.exact_step(recipe, DeviceMesh(), *WINDOWS)
    first = state = step.first_state(initial_parameters(programs.world, recipe, 0, screening.live_outputs))
    for index in range(WARM_UP):
        state, _ = step.update(Schedule(recipe, 0), state, index)

    def measure(window: int) -> Growth:
        # Every world starts afresh, and the seed decides where.
        afresh, longer = first._replace(parameters=state.parameters), recipe.changed(window=window)
        gradients = [step.window(Schedule(longer, seed), afresh, 0).gradient for seed in range(SAMPLES)]
        rows = np.array([np.concatenate(jax.tree.leaves(each), axis=None) for each in gradients], float)
        with np.errstate(all="ignore"):
            norms = np.nan_to_num(np.linalg.norm(rows, axis=1), nan=np.inf, posinf=np.inf)
            directions = rows / norms[:, None]
            cosines = (directions @ directions.T)[np.triu_indices(SAMPLES, 1)]
        return Growth(window, float(np.median(norms)), float(cosines.mean()))

    return in_threads(measure, WINDOWS)
