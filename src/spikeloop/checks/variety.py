"""Finds a world whose episodes all start alike."""

from collections.abc import Iterator

import jax

from spikeloop.checks.finding import Finding
from spikeloop.survey import Survey
from spikeloop.world import World


def fixed_start(world: World, survey: Survey) -> Iterator[Finding]:
    if all((leaf[:, 0] == leaf[0, 0]).all() for leaf in jax.tree.leaves(survey.states)):
        yield Finding(
            f"{type(world).__name__}.reset gives the same start for every key, so the controller will know "
            "no other. Draw with jax.random: NumPy's and Python's generators run only once, when JAX traces.",
            fatal=False,
        )
