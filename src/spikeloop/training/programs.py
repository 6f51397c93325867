"""The compiled programs of one world, which runs share wherever their recipes allow."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import jax

from spikeloop.controller.signals import scaled_readings
from spikeloop.core.imperfect_world import in_training, with_imperfections
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.exact_step import ExactStep
from spikeloop.training.guide import Guide, design_key, guide_for
from spikeloop.training.learned.step import LearnedStep
from spikeloop.training.learned.survey import ShortSurvey
from spikeloop.training.schedule import compiled_part
from spikeloop.training.screening import Screening
from spikeloop.training.step import TrainStep
from spikeloop.training.validation import TrialPrograms, Validator

Shared = TypeVar("Shared")


class ProgramCache:
    def __init__(self, world: World, concurrent_runs: int = 1) -> None:
        self.world, self._concurrent_runs = world, concurrent_runs
        self._made: dict[Hashable, object] = {}
        self._lock = threading.RLock()

    def screening(self, recipe: Recipe) -> Screening:
        """The survey and what follows from it, which hold for every seed."""
        key = (
            "screening",
            compiled_part(recipe),
            recipe.measure,
            recipe.window,
            str(recipe.weights),
            recipe.cost_scale,
        )
        return self._shared(key, lambda: Screening(self.world, recipe))

    def short_survey(self, recipe: Recipe) -> ShortSurvey:
        key = "short survey", str(recipe.parameters), str(recipe.conditions)
        return self._shared(key, lambda: ShortSurvey(in_training(self.world, recipe)))

    def train_step(self, recipe: Recipe, mesh: DeviceMesh) -> TrainStep:
        """Of the kind that the recipe's gradient asks for."""
        if recipe.gradient == "exact":
            return self.exact_step(recipe, mesh)

        def make() -> LearnedStep:
            slopeless = self.short_survey(recipe).slopeless
            return LearnedStep(self._imperfect_world(recipe), recipe, slopeless, self._concurrent_runs)

        step = self._shared(("learned step", compiled_part(recipe), recipe.window), make)
        step.compile(recipe.window)
        return step

    def exact_step(self, recipe: Recipe, mesh: DeviceMesh, *windows: int) -> ExactStep:
        """Compiled for these windows, or else for the recipe's."""

        def make() -> ExactStep:
            guide = self._guide(recipe) if recipe.guide else None
            return ExactStep(self._imperfect_world(recipe), recipe, mesh, guide, self._concurrent_runs)

        step = self._shared(("step", compiled_part(recipe), mesh.size), make)
        step.compile(*windows or [recipe.window])
        return step

    def validator(self, recipe: Recipe) -> Validator:
        """It compiles on another core, while the first updates run."""
        world = self._imperfect_world(recipe)
        trials = self._shared(("trials", id(world)), lambda: TrialPrograms.of(world))
        return self._shared(
            ("validator", compiled_part(recipe), str(recipe.weights)), lambda: Validator(trials, recipe)
        )

    def _guide(self, recipe: Recipe) -> Guide:
        return self._shared(("guide", design_key(recipe)), lambda: guide_for(self.world, recipe))

    def _imperfect_world(self, recipe: Recipe) -> World:
        readings = scaled_readings(self.world.readings, recipe)
        key = "world", str(recipe.present()), readings
        return self._shared(key, lambda: with_imperfections(self.world, recipe, readings))

    def _shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        key = key, jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return cast(Shared, self._made[key])
