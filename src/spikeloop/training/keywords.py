"""The keywords of `train`, `sweep` and `check`, for type checkers. A test holds them to `Recipe`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from spikeloop.core.imperfections import ImperfectionKeywords
from spikeloop.core.recipe import Measurable, SurrogateName
from spikeloop.fitting.applying import FitKeywords
from spikeloop.worlds.options import WorldOptions


class TrainingKeywords(WorldOptions, ImperfectionKeywords, FitKeywords, total=False):
    measure: Sequence[Measurable]
    hidden: Sequence[int]
    neuron: str
    reset: Literal["zero", "subtract"]
    recurrent: bool
    encoding: Literal["direct", "population", "delta"]
    conv: Sequence[int]
    kernel: int
    stride: int
    network: object
    surrogate: SurrogateName
    surrogate_alpha: float
    tau: float
    readout_tau: float
    integral_tau: float
    feedback: bool
    learn_tau: bool
    learn_synapse_tau: bool
    learn_gain: bool
    init: Literal["lively", "flax"]
    symmetry: Literal["mirror", "none"]
    scales: Mapping[str, float]
    centres: Mapping[str, float]
    gradient: Literal["exact", "learned"]
    updates: int
    batch: int
    window: int
    episode: int
    when_lost: Literal["run", "hold"]
    replays: int
    trace: float
    action_noise: float
    optimiser: Literal["soap", "adam"]
    learning_rate: float
    warmup: float
    hold: float
    final_rate: float
    beta1: float
    beta2: float
    clip: float
    world_clip: float
    weights: Mapping[str, float]
    cost_scale: float
    cost_power: float
    smoothness: float
    horizon: int
    guide: float
    exploration: float
    rate_weight: float
    rate_band: tuple[float, float]
    sparsity: float
    damage: float
    detach: Sequence[str]
    conditions: Mapping[str, float]
    ramp_from: Mapping[str, float]
    ramp: float
    validations: int
    patience: int
