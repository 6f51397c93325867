"""How a real machine falls short of its world: plain data, for recipes and for trials."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

import pydantic
from pydantic import Field

from spikeloop._util.errors import SpikeloopError, first_problem, require_known

TIMES = ("action_delay", "action_lag", "reading_delay")
"""The imperfections that are in seconds."""

CAMERA_FLAWS = ("threshold_spread", "leak_rate", "shot_rate", "hot_pixels", "dead_pixels")
CAMERAS = {
    name: dict(zip(CAMERA_FLAWS, amounts, strict=True))
    for name, amounts in {
        "perfect": (0, 0, 0, 0, 0),
        "clean": (0.15, 0.01, 0.001, 0, 0),
        "noisy": (0.25, 0.1, 5, 0.001, 0.001),
    }.items()
}
"""The first three amounts follow the presets of the v2e simulator."""


class Imperfections(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Each field is also a flag of `spikeloop train` and `spikeloop eval`. The defaults are none at all."""

    kind: ClassVar[str] = "imperfection"

    action_delay: float = Field(
        default=0.0, ge=0, description="Seconds until an action reaches the actuator."
    )
    action_lag: float = Field(default=0.0, ge=0, description="Time constant of the actuators, in seconds.")
    reading_delay: float = Field(
        default=0.0, ge=0, description="Seconds until a reading reaches the network."
    )
    noise: dict[str, Annotated[float, Field(ge=0)]] = Field(
        default={},
        description="Standard deviation of the noise on a reading, by name, in the reading's unit.",
    )
    relative_noise: float = Field(
        default=0.0, ge=0, description="Noise on every reading, as a share of its typical size."
    )
    spread: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(
        default={}, description="The most that a parameter is off in an episode, by name: 0.2 is 20 percent."
    )

    camera: Literal["perfect", "clean", "noisy"] | None = Field(
        default=None, exclude=True, description="Sets the next five, but for those that are given."
    )
    threshold_spread: float = Field(
        default=0.0, ge=0, le=1, description="Standard deviation of the pixels' thresholds, as a share."
    )
    leak_rate: float = Field(default=0.0, ge=0, description="ON events a second, as a pixel's level leaks.")
    shot_rate: float = Field(default=0.0, ge=0, description="Random events of each pixel in a second.")
    hot_pixels: float = Field(default=0.0, ge=0, le=0.5, description="Share of pixels that always fire ON.")
    dead_pixels: float = Field(default=0.0, ge=0, le=0.5, description="Share of pixels that never fire.")

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**_with_camera(fields))
        except pydantic.ValidationError as error:
            raise SpikeloopError(f"Bad {self.kind}: {first_problem(error)}.") from None

    def changed(self, **changes: Any) -> Self:
        """A copy with some fields set. In a field that holds values by name, the other names keep theirs."""
        fields = self.model_dump()
        for name, value in _with_camera(changes).items():
            by_name = isinstance(fields.get(name), dict) and isinstance(value, dict)
            fields[name] = fields[name] | value if by_name else value
        return type(self)(**fields)

    @property
    def lateness(self) -> float:
        """Seconds that the delays and the lag add to the loop."""
        return sum(getattr(self, name) for name in TIMES)

    def present(self) -> dict[str, Any]:
        """The imperfections that are not zero, as keywords."""
        fields = {name: getattr(self, name) for name in Imperfections.model_fields}
        for name, value in fields.items():
            if isinstance(value, dict):
                fields[name] = {key: amount for key, amount in value.items() if amount}
        return {name: value for name, value in fields.items() if value}


class ImperfectionKeywords(TypedDict, total=False):
    """The fields of `Imperfections`, for the functions that take them as keywords."""

    action_delay: float
    action_lag: float
    reading_delay: float
    noise: dict[str, float]
    relative_noise: float
    spread: dict[str, float]
    camera: Literal["perfect", "clean", "noisy"] | None
    threshold_spread: float
    leak_rate: float
    shot_rate: float
    hot_pixels: float
    dead_pixels: float


def _with_camera(fields: dict[str, Any]) -> dict[str, Any]:
    """With a preset's amounts in place of its name, so that a controller records what they were."""
    if (camera := fields.get("camera")) is None:
        return fields
    require_known([str(camera)], CAMERAS, "camera")
    return CAMERAS[camera] | fields | {"camera": None}


def imperfections_for(recipe: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Imperfections:
    """Those of a recipe as a controller stores it, with `changes` made."""
    fields = Imperfections.model_fields
    require_known(changes or {}, fields, "imperfection")
    return Imperfections(**{name: recipe[name] for name in fields if name in recipe}).changed(**changes or {})


def describe(present: Mapping[str, Any], but: str = "") -> str:
    """As in `action_delay 0.02, spread.mass 0.2`."""
    amounts: dict[str, float] = {}
    for name, value in present.items():
        by_name = isinstance(value, dict)
        amounts |= {f"{name}.{key}": each for key, each in value.items()} if by_name else {name: value}
    return ", ".join(f"{name} {amount:g}" for name, amount in amounts.items() if name != but)
