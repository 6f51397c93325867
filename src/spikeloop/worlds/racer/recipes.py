"""The racer's recipes."""

from spikeloop import Recipe

PUBLISHED = Recipe(
    hidden=(96, 64),
    tau=3,
    readout_tau=4,
    init="flax",
    updates=3000,
    batch=32,
    window=150,
    episode=150,
    optimiser="adam",
    learning_rate=0.001,
    beta2=0.999,
    weights={"centre": 1, "edge": 0, "lane": 0, "off_road": 4, "speed_along": 0.5, "progress": 0, "crawl": 0},
    conditions={"start_anywhere": 1, "start_offset": 0.4, "start_skew": 0.3, "start_speed": 4},
)

DEFAULT = PUBLISHED.changed(
    init="lively",
    symmetry="mirror",
    updates=900,
    batch=40,
    window=12,
    episode=200,
    optimiser="soap",
    learning_rate=0.003,
    beta1=0.95,
    beta2=0.99,
    # Near the usual norm, so that a batch with a lost car weighs little more than any other.
    clip=0.1,
    weights={"centre": 0, "edge": 5, "lane": 5, "off_road": 0, "speed_along": 0, "progress": 2, "crawl": 0},
    conditions={"bend": 2.4, "cornered": 0.5},
    validations=2,
)

NOISY = DEFAULT.changed(camera="noisy", spread={"road_contrast": 0.5})

RECIPES = {"default": DEFAULT, "noisy": NOISY, "published": PUBLISHED}
