"""How work is spread. This is the single process, whose methods a cluster's `ProcessGroup` overrides."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeVar

import jax

from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe, ResolvedRecipe
from spikeloop.core.world import World
from spikeloop.training.devices import DeviceMesh, choose_mesh, start_jax
from spikeloop.training.folder import RunStore, claim_folder
from spikeloop.training.job import TrainingJob

Item = TypeVar("Item")


class Distribution:
    def __init__(self, devices: int | None) -> None:
        """A run takes so many `devices`, or as many as pay."""
        self.devices = devices

    def mesh(self, world: World, recipe: Recipe) -> DeviceMesh:
        return choose_mesh(world, recipe, self.devices)

    def open_store(
        self, job: TrainingJob, out: Path | None, overwrite: bool, tensorboard: bool
    ) -> AbstractContextManager[RunStore]:
        return nullcontext(RunStore()) if out is None else claim_folder(out, job, overwrite, tensorboard)

    def agreed(self, recipe: ResolvedRecipe) -> ResolvedRecipe:
        """The one recipe to train with, where each process has measured its own."""
        return recipe

    def require_agreement(self, settings: Mapping[str, object], identity: WorldIdentity) -> None:
        """Refuse processes that were given different work."""

    def on_the_lead(self, action: Callable[[], Item]) -> Item | None:
        """Do this in the one process that writes shared files."""
        return action()

    def own_share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items

    def results(self, futures: Sequence[Future[Item]]) -> list[Item]:
        """Of all the items, in order, given the futures of this process's share. They must fit JSON."""
        return [future.result() for future in futures]


def distribution_for(devices: int | None) -> Distribution:
    """A cluster if this process has joined one with `jax.distributed`, else this process alone."""
    start_jax(devices)
    if jax.process_count() == 1:
        return Distribution(devices)
    from spikeloop.training.distributed import ProcessGroup

    return ProcessGroup(devices)
