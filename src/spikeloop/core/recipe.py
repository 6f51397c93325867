"""A recipe: everything about a training run but its world and its seed."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field, InstanceOf

from spikeloop.controller.neurons import TRAINABLE_MODELS, neuron_model
from spikeloop.core.imperfections import Imperfections

MOST_LAYERS, WIDEST = 8, 4096
Width = Annotated[int, Field(ge=1, le=WIDEST)]
if TYPE_CHECKING:
    NeuronKind = str
else:
    NeuronKind = Literal[tuple(TRAINABLE_MODELS)]
SurrogateName = Literal["atan", "sigmoid", "fast-sigmoid", "gaussian", "triangle", "rectangle"]
Measurable = Literal["scales", "episode", "guide", "window"]
WINDOWS = (16, 32, 64, 128)
"""Those that the trainer tries first, where the window is to be measured."""
ARCHITECTURE = (
    *("hidden", "neuron", "reset", "recurrent", "encoding", "conv", "kernel", "stride"),
    *("tau", "readout_tau", "integral_tau"),
)
"""The fields that describe the layers, unless a run is given a network."""
FROM_START = "that of the controller to start from"
"""The `network` of a run that trains a controller further."""


class Recipe(Imperfections, frozen=True):
    """How to train. Each field is also a flag of `spikeloop train`."""

    kind: ClassVar[str] = "recipe"

    measure: tuple[Measurable, ...] = Field(
        default=(), description="What the trainer chooses by measuring the world."
    )

    hidden: tuple[Width, ...] = Field(
        default=(64, 64), min_length=1, max_length=MOST_LAYERS, description="Neurons in each hidden layer."
    )
    neuron: NeuronKind = Field(
        default="lif",
        description="The hidden neurons: cuba has synaptic currents, alif has an adaptive threshold, and "
        "relu does not spike.",
    )
    reset: Literal["zero", "subtract"] = Field(
        default="zero", description="Whether a spike sets the membrane to zero, or takes the threshold off."
    )
    recurrent: bool = Field(
        default=False, description="Whether each dense hidden layer reads its last spikes."
    )
    encoding: Literal["direct", "population", "delta"] = Field(
        default="direct", description="Whether readings enter as currents, or as the spikes of an encoder."
    )
    conv: tuple[Width, ...] = Field(
        default=(),
        max_length=MOST_LAYERS,
        description="Channels of each convolution. They come first, and see the readings that have a shape.",
    )
    kernel: int = Field(default=4, ge=1, le=16, description="The side of each convolution's kernel.")
    stride: int = Field(default=2, ge=1, le=16, description="The stride of each convolution.")
    network: InstanceOf[str] | None = Field(
        default=None, description="Not a flag: in words, the network that a run was given, if any."
    )
    surrogate: SurrogateName = Field(
        default="atan", description="The derivative that a spike has in the gradient."
    )
    surrogate_alpha: float = Field(
        default=0.0,
        ge=0,
        description="The surrogate's steepness. With 0 its slope at the threshold is about 1.",
    )
    tau: float = Field(default=3.0, gt=0, description="Time constant of the hidden layers, in steps.")
    readout_tau: float = Field(default=4.0, gt=0, description="Time constant of the readout, in steps.")
    integral_tau: float = Field(
        default=0.0,
        ge=0,
        description="Time constant of a second, slow readout, in steps. With 0 there is none.",
    )
    feedback: bool = Field(default=False, description="Whether the network also reads its last actions.")
    learn_tau: bool = Field(default=False, description="Whether every time constant is trained.")
    learn_synapse_tau: bool = Field(
        default=False, description="Whether all time constants but those of spiking membranes are trained."
    )
    learn_gain: bool = Field(
        default=False, description="Whether the first layer's weights grow by factors, and not by steps."
    )
    init: Literal["lively", "flax"] = Field(
        default="lively",
        description="First weights: lively fires at once, with a zero readout; flax is Flax's.",
    )
    symmetry: Literal["mirror", "none"] = Field(
        default="none", description="Whether neurons come in mirrored pairs, in a world that has a mirror."
    )
    scales: dict[str, Annotated[float, Field(gt=0)]] = Field(
        default={}, description="Typical size of a reading, by name, in place of the declared one."
    )
    centres: dict[str, float] = Field(
        default={}, description="What is taken off a reading before it is scaled, by name."
    )

    gradient: Literal["exact", "learned"] = Field(
        default="exact",
        description="Whether the gradient passes through the world's own code, or through a learned model.",
    )
    updates: int = Field(default=1000, ge=1, le=10**8, description="Number of gradient updates.")
    batch: int = Field(default=32, ge=1, le=65536, description="Worlds that run side by side.")
    window: int = Field(default=50, ge=1, le=10000, description="Steps that one gradient reaches over.")
    episode: int = Field(
        default=300, ge=1, le=10**6, description="Steps until a world restarts, rounded up to whole windows."
    )
    when_lost: Literal["run", "hold"] = Field(
        default="run", description="Whether a lost world runs on or holds still, until the window ends."
    )

    replays: int = Field(
        default=4, ge=1, le=64, description="With a learned gradient, the optimiser's steps in each update."
    )
    trace: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="With a learned gradient, the λ of the return. Less leans more on the critic.",
    )
    action_noise: float = Field(
        default=1.0,
        gt=0,
        description="With a learned gradient, the most noise on an action, in halves of its range.",
    )

    optimiser: Literal["soap", "adam"] = Field(default="soap", description="SOAP is Adam in a rotated basis.")
    learning_rate: float = Field(
        default=0.003, gt=0, description="The peak, from which it falls on a cosine."
    )
    warmup: float = Field(
        default=0.05, ge=0, lt=1, description="Share of the run in which the learning rate rises."
    )
    hold: float = Field(
        default=0.0, ge=0, lt=1, description="Share of the run before the learning rate begins to fall."
    )
    final_rate: float = Field(
        default=0.0, ge=0, le=1, description="Share of its peak that the learning rate falls to."
    )
    beta1: float = Field(default=0.9, ge=0, lt=1, description="Decay of the gradient's running mean.")
    beta2: float = Field(default=0.99, ge=0, lt=1, description="Decay of the gradient's running square.")
    clip: float = Field(default=1.0, gt=0, description="The gradient is clipped to this norm.")
    world_clip: float = Field(
        default=0.0,
        ge=0,
        description="Each world's gradient is clipped to so many times the usual. 0 is never.",
    )

    weights: dict[str, float] = Field(
        default={}, description="Weight of each of the world's cost terms, by name. One left out weighs 1."
    )
    cost_scale: float = Field(default=1.0, gt=0, description="The weighted cost is divided by this.")
    cost_power: float = Field(
        default=1.0, gt=0, le=1, description="The cost is raised to this. Below 1 it pays for precision."
    )
    smoothness: float = Field(
        default=1.0, ge=0, description="Weight of the penalty on changes of action. Less is more agile."
    )
    horizon: int = Field(
        default=0,
        ge=0,
        le=10**4,
        description="Steps that a learned value looks past the window. The gradient within the window also "
        "fades by 1 - 1/horizon a step. 0 is neither.",
    )
    guide: float = Field(
        default=0.0, ge=0, description="Weight of an LQR's cost-to-go, which leads into a narrow balance."
    )
    exploration: float = Field(
        default=0.0,
        ge=0,
        description="Size of the random policy that some early episodes add to the readout.",
    )
    rate_weight: float = Field(default=10.0, ge=0, description="Weight of the penalty on firing rates.")
    rate_band: tuple[float, float] = Field(
        default=(0.02, 0.3), description="Lowest and highest spikes per step that go unpenalised."
    )
    sparsity: float = Field(default=0.0, ge=0, description="Weight of the spikes per neuron and step.")
    damage: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="Each episode silences a random share of the neurons, up to this.",
    )
    detach: tuple[str, ...] = Field(
        default=(), description="Readings that no gradient passes through, by name."
    )

    conditions: dict[str, float] = Field(
        default={}, description="The world's parameters during training, by name. Trials are not affected."
    )
    ramp_from: dict[str, float] = Field(
        default={}, description="Parameters that start at these values and move to the conditions."
    )
    ramp: float = Field(default=0.3, gt=0, le=1, description="Share of the run that the move takes.")

    validations: int = Field(
        default=4,
        ge=1,
        le=1000,
        description="Closed-loop tests, spread over the run, that choose the controller.",
    )
    patience: int = Field(
        default=0,
        ge=0,
        description="After so many level validations the hold ends early, and so the run. 0 is never.",
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_stored(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """A released controller's recipe may list the time constants of its start, which its layers hold."""
        return {name: value for name, value in fields.items() if name != "neuron_taus"}

    @pydantic.field_validator("network", mode="before")
    @classmethod
    def _check_network(cls, network: object) -> object:
        if not isinstance(network, str | None):
            raise ValueError("is only described here, so give it to train as network=")
        return network

    @pydantic.field_validator("rate_band")
    @classmethod
    def _check_band(cls, band: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= band[0] <= band[1] <= 1:
            raise ValueError("should be a low and a high rate between 0 and 1")
        return band

    @pydantic.field_validator("world_clip")
    @classmethod
    def _check_world_clip(cls, times: float) -> float:
        # The usual size is that of clipped gradients, so a tighter limit would shrink itself to nothing.
        if 0 < times < 2:
            raise ValueError("should be 0, or at least 2")
        return times

    @pydantic.field_validator("horizon")
    @classmethod
    def _check_horizon(cls, steps: int) -> int:
        if 0 < steps < 5:
            raise ValueError("should be 0, or at least 5, since the gradient fades by 1 - 1/horizon a step")
        return steps

    @pydantic.model_validator(mode="after")
    def _check_sparsity(self) -> Self:
        if self.sparsity and not self.spiking:
            raise ValueError("sparsity weighs spikes, and a non-spiking network has none")
        return self

    @pydantic.model_validator(mode="after")
    def _check_front(self) -> Self:
        if self.conv and self.encoding != "direct":
            raise ValueError("a convolution reads its image directly, so it cannot have an encoding")
        return self

    @pydantic.model_validator(mode="after")
    def _check_learned(self) -> Self:
        if self.gradient == "learned" and not self.horizon:
            raise ValueError("a learned gradient needs a horizon, such as 100")
        if self.gradient == "learned" and (self.guide or {"guide", "window"} & {*self.measure}):
            raise ValueError("a learned gradient has no guide, and does not measure its window")
        return self

    @property
    def spiking(self) -> bool:
        """Whether the hidden neurons spike."""
        return neuron_model(self.neuron).spiking

    @property
    def concave(self) -> bool:
        """Whether the cost is raised to a power below 1."""
        return self.cost_power < 1

    def changed(self, **changes: Any) -> Self:
        """A copy with some fields set. A window, an episode or a guide that is set is no longer measured.

        Args:
            **changes: Fields. In one that holds values by name, the other names keep theirs.
        """
        if given := {"window", "episode", "guide"} & changes.keys():
            changes["measure"] = [each for each in changes.get("measure", self.measure) if each not in given]
        return super().changed(**changes)


class ResolvedRecipe(Recipe, frozen=True):
    """What a run trains with: a recipe in which all that was left to measure has been filled in."""

    measure: tuple[()] = ()

    @classmethod
    def of(cls, asked: Recipe, **measured: object) -> Self:
        return cls.model_validate(asked.model_dump() | measured | {"measure": ()})


def memory(default: Recipe) -> Recipe:
    learned = {"learn_synapse_tau": True, "learn_gain": True}
    readout = {"readout_tau": min(default.readout_tau, 2), "integral_tau": 1000}
    return default.changed(neuron="cuba", feedback=True, **readout, **learned)


AUTOMATIC = memory(
    Recipe(
        measure=("scales", "episode", "guide"),
        symmetry="mirror",
        tau=4,
        updates=4000,
        window=96,
        when_lost="hold",
        learning_rate=0.01,
        warmup=0.03,
        clip=0.1,
        world_clip=15,
        smoothness=0.5,
        cost_power=0.25,
        horizon=100,
        exploration=4,
        rate_weight=0.3,
        rate_band=(0.02, 0.9),
        validations=10,
    )
)
"""For a world that has no recipe of its own."""


LEARNED = Recipe(
    gradient="learned",
    measure=("scales",),
    hidden=(128, 128),
    tau=1.5,
    readout_tau=0.5,
    updates=5000,
    batch=12,
    window=16,
    episode=192,
    replays=5,
    learning_rate=0.002,
    warmup=0.002,
    hold=0.5,
    final_rate=0.03,
    world_clip=3,
    smoothness=0.003,
    horizon=100,
    rate_weight=0,
    validations=20,
    patience=3,
)
"""For a world that gives no gradient, and is scored by its return."""


def with_learned_gradient(default: Recipe) -> Recipe:
    """For a world with a cost. It keeps what `default` says of the task, and nothing of how to train."""
    task = default.model_dump(include={"weights", "conditions", "scales", "centres"}) | default.present()
    return memory(LEARNED).changed(
        **task,
        measure=("scales", "episode"),
        hidden=(64, 64),
        updates=4000,
        batch=8,
        window=48,
        replays=4,
        trace=0.98,
        action_noise=0.4,
        learning_rate=0.0015,
        hold=0.1,
        final_rate=0,
        cost_power=0.3,
        smoothness=0.02,
        validations=10,
        patience=0,
    )


def without_goal(default: Recipe) -> Recipe:
    """Where the cost is all that was asked for, nothing may bias its gradient for the sake of settling."""
    return default.changed(
        measure=("scales", "guide", "window"),
        learn_synapse_tau=False,
        updates=1000,
        learning_rate=0.015,
        beta1=0.95,
        world_clip=0,
        cost_power=0.9,
        smoothness=0.1,
        horizon=0,
        exploration=0,
        validations=4,
    )


BY_NEURON: dict[str, dict[str, Any]] = {
    "lif": {"learn_tau": True, "learning_rate": 0.005},
    "alif": {"tau": 8},
}
"""Changes for a world with a goal. With no synapse, these neurons must remember with their membranes."""


def guided(default: Recipe) -> Recipe:
    """For a narrow balance, which takes quick neurons and quick actions, and which exploring only upsets."""
    return default.changed(
        guide=3,
        hidden=(96, 64),
        tau=2,
        readout_tau=0.7,
        updates=6000,
        window=64,
        world_clip=2,
        smoothness=0.05,
        exploration=0,
    )


def tough(default: Recipe) -> Recipe:
    # Damage makes the gradient noisy, so it takes more and smaller steps.
    return default.changed(
        damage=0.4, updates=5 * default.updates, learning_rate=0.3 * default.learning_rate, rate_weight=0
    )


def non_spiking(default: Recipe) -> Recipe:
    # With no reset, a long time constant only makes a neuron late. So the time constants are learned.
    changed = default.changed(neuron="relu", tau=0.3, learn_tau=True, sparsity=0)
    # Nothing bounds a rectifier's output, so the long runs that pay for precision need smaller steps.
    return changed.changed(learning_rate=0.3 * default.learning_rate) if default.horizon else changed


VARIANTS = {"memory": memory, "tough": tough, "non-spiking": non_spiking}
"""The recipes that every world has, made from its default, unless it tunes its own."""
