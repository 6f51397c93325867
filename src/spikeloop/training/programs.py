"""The compiled programs of one world, which runs share wherever their recipes allow."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import jax

from spikeloop._util.compiling import in_background
from spikeloop.controller.signals import scaled_readings
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.evaluation.endurance import Endurance
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.training.devices import DeviceMesh
from spikeloop.training.packaging import Recorder
from spikeloop.training.schedule import compiled_part
from spikeloop.training.screening import Screening
from spikeloop.training.step import TrainStep
from spikeloop.training.validation import Validator
from spikeloop.training.weights import as_network, first_weights

Tool = TypeVar("Tool")


class Bench(NamedTuple):
    """What tries a run's weights, and records the chosen ones."""

    judge: Validator
    recorder: Recorder


class ProgramCache:
    def __init__(self, world: World, rivals: int = 1) -> None:
        """`rivals` runs use it at once."""
        self.world, self._rivals = world, rivals
        self.identity = WorldIdentity.of(world)
        self._tools: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def screening(self, recipe: Recipe) -> Screening:
        """The survey and what follows from it, which hold for every seed."""
        key = "screening", compiled_part(recipe), recipe.measure, str(recipe.weights), recipe.cost_scale
        return self._shared(key, lambda: Screening(self.world, recipe))

    def updater(self, recipe: Recipe, team: DeviceMesh) -> TrainStep:
        key = "updater", compiled_part(recipe), team.size
        return self._shared(key, lambda: TrainStep(self._machine(recipe), recipe, team, self._rivals))

    def bench(self, recipe: Recipe) -> Future[Bench]:
        """It compiles on another core, while the first updates run."""
        machine = self._machine(recipe)
        runner = self._shared(("runner", id(machine)), lambda: TrialRunner(machine))
        endurance = self._shared(("endurance", id(machine)), lambda: Endurance(runner))
        recorder = self._shared(("recorder", id(machine)), lambda: Recorder(machine))

        def warmed() -> Bench:
            judge, weights = Validator(runner, endurance, recipe), first_weights(machine, recipe, 0)
            judge.warm_up(weights)
            recorder.record(as_network(machine, recipe, weights))
            return Bench(judge, recorder)

        return in_background(warmed)

    def _machine(self, recipe: Recipe) -> World:
        readings = scaled_readings(self.world.readings, recipe)
        key = "machine", str(recipe.present()), readings
        return self._shared(key, lambda: with_imperfections(self.world, recipe, readings))

    def _shared(self, key: tuple[Any, ...], make: Callable[[], Tool]) -> Tool:
        key = *key, jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]
        with self._lock:
            if key not in self._tools:
                self._tools[key] = make()
            return self._tools[key]
