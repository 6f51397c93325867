"""How a real machine falls short of its world: plain data, for recipes and for trials."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypedDict

import pydantic
from pydantic import Field

from spikeloop._util.errors import SpikeloopError, first_problem, require_known

if TYPE_CHECKING:
    from spikeloop.controller.signals import Action, Reading

TIMES = ("action_delay", "action_lag", "reading_delay")
"""The imperfections that are in seconds."""

SENSOR_FLAWS = {
    "noise": "relative_noise",
    "bias": "relative_bias",
    "drift": "relative_drift",
    "reading_quantisation": "relative_reading_quantisation",
    "outliers": "outlier_chance",
    "drops": "drop_chance",
}
"""Each field that names readings, and the one that gives the same flaw to them all."""
ACTUATOR_FLAWS = {"dead_band": "relative_dead_band", "action_quantisation": "relative_action_quantisation"}
"""The same for actions."""
DEVIATIONS = ("noise", "bias", "drift")
CHANCES = ("outliers", "drops")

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

Amounts = dict[str, Annotated[float, Field(ge=0)]]
Chances = dict[str, Annotated[float, Field(ge=0, lt=1)]]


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
    noise: Amounts = Field(
        default={},
        description="Standard deviation of the noise on a reading, by name, in the reading's unit.",
    )
    relative_noise: float = Field(
        default=0.0, ge=0, description="Noise on every reading, as a share of its typical size."
    )
    spread: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(
        default={}, description="The most that a parameter is off in an episode, by name: 0.2 is 20 percent."
    )
    parameters: dict[str, float] = Field(
        default={}, description="The machine's own values of the world's parameters, by name, in trials too."
    )

    bias: Amounts = Field(
        default={},
        description="Standard deviation of a reading's offset in an episode, by name, in its unit.",
    )
    relative_bias: float = Field(
        default=0.0, ge=0, description="Bias of every reading, as a share of its typical size."
    )
    drift: Amounts = Field(
        default={},
        description="Standard deviation of a reading's random walk after 1 s, by name, in its unit.",
    )
    relative_drift: float = Field(
        default=0.0, ge=0, description="Drift of every reading, as a share of its typical size."
    )
    reading_quantisation: Amounts = Field(
        default={}, description="A reading is rounded to a multiple of this, by name, in its unit."
    )
    relative_reading_quantisation: float = Field(
        default=0.0, ge=0, description="Quantisation of every reading, as a share of its typical size."
    )
    outliers: Chances = Field(
        default={}, description="Chance in each step that a value of a reading is far off, by name."
    )
    outlier_chance: float = Field(default=0.0, ge=0, lt=1, description="Chance of outliers in every reading.")
    outlier_size: float = Field(
        default=3.0, gt=0, description="The most that an outlier is off, in typical sizes of its reading."
    )
    drops: Chances = Field(
        default={},
        description="Chance in each step that a reading is dropped and its last value held, by name.",
    )
    drop_chance: float = Field(default=0.0, ge=0, lt=1, description="Chance of drops of every reading.")

    dead_band: Amounts = Field(
        default={}, description="An action loses this much on either side of 0, by name, in its unit."
    )
    relative_dead_band: float = Field(
        default=0.0, ge=0, description="Dead band of every action, as a share of its range."
    )
    action_quantisation: Amounts = Field(
        default={}, description="An action is rounded to a multiple of this, by name, in its unit."
    )
    relative_action_quantisation: float = Field(
        default=0.0, ge=0, description="Quantisation of every action, as a share of its range."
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
        """The imperfections that differ from a perfect machine's, as keywords."""
        declared = Imperfections.model_fields
        fields = {name: getattr(self, name) for name in declared}
        for name, value in fields.items():
            if isinstance(value, dict) and name != "parameters":
                fields[name] = {key: amount for key, amount in value.items() if amount}
        return {name: value for name, value in fields.items() if value != declared[name].default}


class ImperfectionKeywords(TypedDict, total=False):
    """The fields of `Imperfections`, for the functions that take them as keywords."""

    action_delay: float
    action_lag: float
    reading_delay: float
    noise: dict[str, float]
    relative_noise: float
    spread: dict[str, float]
    parameters: dict[str, float]
    bias: dict[str, float]
    relative_bias: float
    drift: dict[str, float]
    relative_drift: float
    reading_quantisation: dict[str, float]
    relative_reading_quantisation: float
    outliers: dict[str, float]
    outlier_chance: float
    outlier_size: float
    drops: dict[str, float]
    drop_chance: float
    dead_band: dict[str, float]
    relative_dead_band: float
    action_quantisation: dict[str, float]
    relative_action_quantisation: float
    camera: Literal["perfect", "clean", "noisy"] | None
    threshold_spread: float
    leak_rate: float
    shot_rate: float
    hot_pixels: float
    dead_pixels: float


def amount_on(signal: "Reading | Action", flaw: str, flaws: Imperfections) -> float:
    """How much of `flaw` one reading or action has, from its own amount and the one for them all."""
    own: float = getattr(flaws, flaw).get(signal.name, 0.0)
    common: float = getattr(flaws, (SENSOR_FLAWS | ACTUATOR_FLAWS)[flaw])
    common *= 1 if flaw in CHANCES else size_of(signal)
    return math.hypot(own, common) if flaw in DEVIATIONS else max(own, common)


def size_of(signal: "Reading | Action") -> float:
    """What a relative flaw is a share of."""
    return signal.scale if hasattr(signal, "scale") else signal.high - signal.low


def needs_typical_sizes(flaws: Imperfections) -> bool:
    relative = [common for flaw, common in SENSOR_FLAWS.items() if flaw not in CHANCES]
    return not flaws.present().keys().isdisjoint([*relative, "outliers", "outlier_chance"])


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
