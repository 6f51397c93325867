"""The drone's recipes."""

from spikeloop import Recipe
from spikeloop.core.recipe import tough

PUBLISHED = Recipe(
    hidden=(64, 64),
    tau=3,
    readout_tau=5,
    init="flax",
    updates=4000,
    batch=256,
    window=200,
    episode=200,
    optimiser="adam",
    learning_rate=0.002,
    beta2=0.999,
    weights={"distance": 1, "away": 0, "tilt": 0.05, "spin": 0.002},
    conditions={"any_angle": 0.4, "jump_rate": 1 / 1.2, "gust_rate": 0.5},
)

DEFAULT = PUBLISHED.changed(
    init="lively",
    symmetry="mirror",
    updates=650,
    batch=32,
    window=150,
    episode=300,
    optimiser="soap",
    learning_rate=0.02,
    beta1=0.95,
    beta2=0.99,
    weights={"away": 1, "tilt": 0.3},
    conditions={"thrown": 0.2, "jump_rate": 0},
    ramp_from={"any_angle": 0, "thrown": 0, "gust_rate": 0},
)

# Damage teaches caution. These weights keep the intact drone quick.
TOUGH = tough(DEFAULT).changed(weights={"away": 2, "spin": 0})

RECIPES = {"default": DEFAULT, "published": PUBLISHED, "tough": TOUGH}
