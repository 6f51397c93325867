"""What a NIR file of ours says of itself, in its metadata."""

from typing import Self

import nir
import numpy as np
import pydantic

from spikeloop._util.errors import SpikeloopError, first_problem


class Facts(pydantic.BaseModel, allow_inf_nan=False):
    """Release 0.1 wrote no `solver_dt` and no `reading_typical`. Only feedback gives `feedback_names`."""

    world: str
    dt: pydantic.PositiveFloat
    discretisation: str
    solver_dt: float | None = None
    reading_names: list[str]
    reading_units: list[str]
    reading_typical: list[float] | None = None
    action_names: list[str]
    action_units: list[str]
    action_low: list[float]
    action_high: list[float]
    action_gain: list[float]
    action_offset: list[float]
    feedback_names: list[str] | None = None

    @pydantic.model_validator(mode="after")
    def _check_lengths(self) -> Self:
        for kind in ("reading", "action"):
            lists = [each for name, each in vars(self).items() if name.startswith(kind) and each is not None]
            if len(set(map(len, lists))) > 1:
                raise ValueError(f"the lists for the {kind}s differ in length")
        if self.feedback_names is not None and len(self.feedback_names) != len(self.action_names):
            raise ValueError("there must be one of the feedback_names for each action")
        return self


def facts_of(graph: nir.NIRGraph) -> Facts | None:
    """None for another tool's file."""
    if not {"discretisation", "action_map"} <= graph.metadata.keys():
        return None
    try:
        return Facts.model_validate({key: np.asarray(each).tolist() for key, each in graph.metadata.items()})
    except pydantic.ValidationError as error:
        raise SpikeloopError(f"The graph's metadata has been altered. {first_problem(error)}.") from None
