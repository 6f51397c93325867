"""Every check of a world, with nothing trained or written."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from spikeloop._util.compiling import training_arithmetic
from spikeloop.checks.differentiability import explaining_gradients
from spikeloop.checks.finding import Finding
from spikeloop.checks.finiteness import runaway
from spikeloop.checks.reach import poor_starts
from spikeloop.controller.signals import scaled_readings
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.recipe import Recipe
from spikeloop.training.growth import Growth, gradient_growth
from spikeloop.training.resolve import choose_recipe
from spikeloop.training.scales import extent, misdeclared_readings, scripted_growth
from spikeloop.training.screening import Screening
from spikeloop.worlds import WorldSource, find_world


@dataclass(frozen=True)
class Checkup:
    world: str
    findings: list[Finding]
    sizes: dict[str, tuple[float, float]]
    """For each reading, its measured size and the one that training would divide it by."""
    growth: list[Growth]
    """Empty if a fault would make it meaningless."""

    @property
    def passed(self) -> bool:
        return not any(finding.fatal for finding in self.findings)


def check(world: WorldSource, *, recipe: str | Recipe = "default", **changes: Any) -> Checkup:
    """Look for what would waste a run of `train` with these arguments.

    A world that breaks its interface cannot be run at all, and raises `SpikeloopError`.
    """
    with training_arithmetic(), ExitStack() as stack:
        world = find_world(world)
        asked = choose_recipe(world, recipe, changes)
        stack.enter_context(explaining_gradients(world.under(asked.conditions), asked.detach))
        screening = Screening(world, asked)
        world, surveyed, recipe = screening.world, screening.survey, screening.recipe
        findings = [*poor_starts(world, surveyed), *screening.non_finite]
        findings += [*screening.untrue_physics, *screening.unreached]
        runnable = not any(finding.fatal for finding in findings)
        if not any(finding.fatal for finding in runaway(world, surveyed)):
            findings += [*misdeclared_readings(world, asked, surveyed), *scripted_growth(world, surveyed)]

        readings = scaled_readings(world.readings, recipe)
        sizes = {
            each.name: (extent(surveyed, each.name, centred=each.name in recipe.centres).size, each.scale)
            for each in readings
        }
        growth = (
            gradient_growth(with_imperfections(world, recipe, readings), recipe, screening.live_outputs)
            if runnable
            else []
        )
    return Checkup(world.name, findings, sizes, growth)
