"""A cluster: what its processes tell each other through `jax.distributed`. Only a cluster loads this."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.settings import first_difference
from spikeloop._util.types import Json
from spikeloop.controller import Controller
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe, ResolvedRecipe
from spikeloop.core.world import World
from spikeloop.training.checkpoint import FirstWindow, Progress, Tally
from spikeloop.training.devices import DeviceMesh, choose_mesh
from spikeloop.training.distribution import Distribution, Item
from spikeloop.training.folder import RunStore
from spikeloop.training.job import TrainingJob
from spikeloop.training.step import TrainState

CHECKPOINT_UPDATES = 50
"""The processes must agree on when to save, so they count updates and not seconds."""
POLL_SECONDS = 0.5


class ProcessGroup(Distribution):
    """All the processes must make the same calls in one order."""

    def mesh(self, world: World, recipe: Recipe) -> DeviceMesh:
        return choose_mesh(world, recipe, self.devices, jax.process_count())

    @contextmanager
    def open_store(
        self, job: TrainingJob, out: Path | None, overwrite: bool, tensorboard: bool
    ) -> Iterator[RunStore]:
        self.require_agreement(job.settings, job.identity)
        with ExitStack() as stack:
            opening = super().open_store(job, out, overwrite, tensorboard)
            yield _SharedStore(
                self, self.on_the_lead(lambda: stack.enter_context(opening)) or RunStore(), job
            )

    def agreed(self, recipe: ResolvedRecipe) -> ResolvedRecipe:
        return recipe.changed(**_from_all(recipe.model_dump(mode="json", exclude={"network"}))[0])

    def require_agreement(self, settings: Mapping[str, object], identity: WorldIdentity) -> None:
        if len({len(jax.local_devices(number)) for number in range(jax.process_count())}) > 1:
            raise SpikeloopError("The processes have different numbers of devices. Give each the same.")
        leads, *identities = map(WorldIdentity.from_text, _from_all(identity.as_text()))
        for change in filter(None, (each.change_since(leads) for each in identities)):
            raise SpikeloopError(
                f"The world is not the same in every process: its {change} differs. Give each the same file."
            )
        first, *others = _from_all(settings)
        for number, other in enumerate(others, start=1):
            if difference := first_difference(other, dict.fromkeys(other) | first):
                raise SpikeloopError(
                    f"Process {number} differs from process 0: its {difference}. Give each the same command."
                )

    def on_the_lead(self, action: Callable[[], Item]) -> Item | None:
        """If the lead meets a user's mistake, all stop with its message."""
        try:
            result = action() if jax.process_index() == 0 else None
        except (SpikeloopError, OSError) as error:
            _from_all(str(error))
            raise
        if message := _from_all(None)[0]:
            raise SpikeloopError(f"Process 0 stopped: {message}")
        return result

    def own_share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[jax.process_index() :: jax.process_count()]

    def results(self, futures: Sequence[Future[Item]]) -> list[Item]:
        # Asking the others all along also finds one that has died.
        while any(_from_all(bool(wait(futures, POLL_SECONDS).not_done))):
            time.sleep(POLL_SECONDS)
        shares = _from_all(super().results(futures))
        return [shares[n % len(shares)][n // len(shares)] for n in range(sum(map(len, shares)))]


class _SharedStore(RunStore):
    """The lead keeps the files, and tells the others what is in them."""

    def __init__(self, group: ProcessGroup, own: RunStore, job: TrainingJob) -> None:
        self._group, self._own = group, own
        recipe = _from_all(own.resumed_recipe and own.resumed_recipe.model_dump(mode="json"))[0]
        self.resumed_recipe = recipe and ResolvedRecipe(**recipe | {"network": job.recipe.network})
        self.note = own.note

    def begin(self, fresh: Progress, first_window: FirstWindow) -> Progress:
        # Every process takes part in a gradient, so the lead cannot ask for one alone.
        window = first_window()
        progress = self._group.on_the_lead(lambda: self._own.begin(fresh, lambda: window)) or fresh
        ours = progress.state, progress.best
        state, best = jax.tree.map(
            lambda leads, own: np.asarray(leads, own.dtype), multihost_utils.broadcast_one_to_all(ours), ours
        )
        return Progress(progress.recipe, state, best, Tally(**_from_all(vars(progress.tally))[0]))

    def checkpoint_is_due(self, updates: int) -> bool:
        return not updates % CHECKPOINT_UPDATES

    def gathered(self, state: TrainState) -> TrainState:
        def whole(leaf: Array) -> np.ndarray:
            local = leaf.is_fully_addressable or leaf.is_fully_replicated
            return np.asarray(leaf) if local else multihost_utils.process_allgather(leaf, tiled=True)

        return jax.tree.map(whole, state)

    def log(self, metrics: Mapping[str, object]) -> None:
        self._own.log(metrics)

    def checkpoint(self, progress: Progress) -> None:
        self._own.checkpoint(progress)

    def finish(self, controller: Controller, resumable: bool = False) -> None:
        self._group.on_the_lead(lambda: self._own.finish(controller, resumable))


def _from_all(value: Json) -> list[Json]:
    """What each process gave, in order. It travels as JSON."""
    text = json.dumps(value).encode()
    # The size is a power of two, so that few sizes are compiled.
    size = 1 << int(multihost_utils.process_allgather(np.int32(len(text))).max()).bit_length()
    rows = multihost_utils.process_allgather(np.frombuffer(text.ljust(size), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]
