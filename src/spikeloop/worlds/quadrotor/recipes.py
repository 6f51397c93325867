"""The quadrotor's recipe."""

from spikeloop import Recipe

DEFAULT = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=2,
    updates=2000,
    batch=32,
    window=110,
    episode=220,
    learning_rate=0.01,
    beta1=0.95,
    weights={"distance": 1, "away": 1, "tilt": 0.1, "spin": 0.0015, "speed": 0.02},
    conditions={"tumbled": 0.75},
    ramp_from={"tumbled": 0},
)

RECIPES = {"default": DEFAULT}
