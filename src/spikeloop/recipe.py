"""A recipe: everything about a training run but its world and its seed."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from spikeloop.errors import SpikeloopError, first_problem

Width = Annotated[int, Field(ge=1, le=4096)]


class Recipe(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """How to train. Each field is also a flag of `spikeloop train`."""

    hidden: tuple[Width, ...] = Field(
        (64, 64), min_length=1, max_length=8, description="Neurons in each LIF layer."
    )
    tau: float = Field(3.0, gt=0, description="Time constant of the LIF layers, in steps.")
    readout_tau: float = Field(4.0, gt=0, description="Time constant of the readout, in steps.")
    init: Literal["lively", "flax"] = Field(
        "lively", description="First weights: lively fires at once, with a zero readout; flax is Flax's."
    )

    updates: int = Field(1000, ge=1, le=10**8, description="Number of gradient updates.")
    batch: int = Field(32, ge=1, le=65536, description="Worlds that run side by side.")
    window: int = Field(50, ge=1, le=10000, description="Steps that one gradient reaches over.")
    episode: int = Field(
        300, ge=1, le=10**6, description="Steps until a world restarts, rounded up to whole windows."
    )

    optimiser: Literal["soap", "adam"] = Field("soap", description="SOAP is Adam in a rotated basis.")
    learning_rate: float = Field(0.003, gt=0, description="The peak, from which it falls on a cosine.")
    warmup: float = Field(0.05, ge=0, lt=1, description="Share of the run in which the learning rate rises.")
    beta1: float = Field(0.9, ge=0, lt=1, description="Decay of the gradient's running mean.")
    beta2: float = Field(0.99, ge=0, lt=1, description="Decay of the gradient's running square.")
    clip: float = Field(1.0, gt=0, description="The gradient is clipped to this norm.")

    weights: dict[str, float] = Field(
        {}, description="Weight of each of the world's cost terms, by name. One left out weighs 1."
    )
    rate_weight: float = Field(10.0, ge=0, description="Weight of the penalty on firing rates.")
    rate_band: tuple[float, float] = Field(
        (0.02, 0.3), description="Lowest and highest spikes per step that go unpenalised."
    )
    detach: tuple[str, ...] = Field((), description="Readings that no gradient passes through, by name.")

    conditions: dict[str, float] = Field(
        {}, description="The world's parameters during training, by name. Trials are not affected."
    )
    ramp_from: dict[str, float] = Field(
        {}, description="Parameters that start at these values and move to the conditions."
    )
    ramp: float = Field(0.3, gt=0, le=1, description="Share of the run that the move takes.")

    validations: int = Field(
        4, ge=1, le=1000, description="Closed-loop tests, spread over the run, that choose the controller."
    )

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except pydantic.ValidationError as error:
            raise SpikeloopError(f"Bad recipe: {first_problem(error)}.") from None

    @pydantic.field_validator("rate_band")
    @classmethod
    def _check_band(cls, band: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= band[0] <= band[1] <= 1:
            raise ValueError("should be a low and a high rate between 0 and 1")
        return band

    def changed(self, **changes: Any) -> Self:
        """A copy with some fields set. In a field that holds values by name, the other names keep theirs."""
        fields = self.model_dump()
        for name, value in changes.items():
            by_name = isinstance(fields.get(name), dict) and isinstance(value, dict)
            fields[name] = fields[name] | value if by_name else value
        return type(self)(**fields)
