"""The quadrotor's recipe."""

from spikeloop import Recipe

DEFAULT = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=2,
    updates=1500,
    batch=32,
    window=100,
    episode=200,
    learning_rate=0.01,
    beta1=0.95,
    weights={"distance": 1, "away": 1, "tilt": 0.1, "spin": 0.001, "speed": 0.02},
    conditions={"tumbled": 0.4},
    ramp_from={"tumbled": 0},
)

RECIPES = {"default": DEFAULT}
