"""What the processes of one job tell each other, through `jax.distributed`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from spikeloop._util.errors import SpikeloopError
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe

Result = TypeVar("Result")


@dataclass(frozen=True)
class ProcessGroup:
    """All the processes, which must make the same calls in one order. Unless `together`, just this one."""

    together: bool

    @property
    def lead(self) -> bool:
        """The lead writes a run's folder."""
        return not self.together or jax.process_index() == 0

    def from_all(self, value: Any) -> list[Any]:
        """What each process gave, in order. It travels as JSON."""
        if not self.together:
            return [value]
        text = json.dumps(value).encode()
        # A power of two, so that few sizes are compiled.
        size = 1 << int(multihost_utils.process_allgather(np.int32(len(text))).max()).bit_length()
        rows = multihost_utils.process_allgather(np.frombuffer(text.ljust(size), np.uint8))
        return [json.loads(row.tobytes()) for row in rows]

    def from_the_lead(self, value: Any) -> Any:
        return self.from_all(value)[0]

    def leads_recipe(self, recipe: Recipe) -> Recipe:
        return Recipe(**self.from_the_lead(recipe.model_dump(mode="json")))

    def arrays_from_the_lead(self, tree: Any) -> Any:
        if not self.together:
            return tree
        shared = multihost_utils.broadcast_one_to_all(tree)
        return jax.tree.map(lambda theirs, ours: np.asarray(theirs, ours.dtype), shared, tree)

    def all_or_none(self, action: Callable[[], Result]) -> Result:
        """If one process meets a user's mistake, all stop with its message."""
        try:
            result = action()
        except (SpikeloopError, OSError) as error:
            self.from_all(str(error))
            raise
        for number, message in enumerate(self.from_all(None)):
            if message:
                raise SpikeloopError(f"Process {number} stopped: {message}")
        return result

    def require_agreement(self, settings: dict[str, Any], identity: WorldIdentity) -> None:
        if not self.together:
            return
        if len({len(jax.local_devices(number)) for number in range(jax.process_count())}) > 1:
            raise SpikeloopError("The processes have different numbers of devices. Give each the same.")
        leads, *identities = map(WorldIdentity.from_text, self.from_all(identity.as_text()))
        for change in filter(None, (each.change_since(leads) for each in identities)):
            raise SpikeloopError(
                f"The world is not the same in every process: its {change} differs. Give each the same file."
            )
        first, *others = self.from_all(settings)
        for number, other in enumerate(others, start=1):
            for name in first | other:
                if first.get(name) != other.get(name):
                    raise SpikeloopError(
                        f"Process {number} has {other.get(name)} for its {name}, and process 0 has "
                        f"{first.get(name)}. Give every process the same command."
                    )
