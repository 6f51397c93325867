"""Finds a world whose episodes all start alike, or are lost before they begin."""

from collections.abc import Iterator

import jax

from spikeloop.checks.finding import Finding
from spikeloop.survey import Survey
from spikeloop.world import World


def poor_starts(world: World, survey: Survey) -> Iterator[Finding]:
    owner, lost = type(world).__name__, 1 - survey.running[:, 1].mean()
    if lost > 0.5:
        yield Finding(
            f"{owner}.lost is true of {lost:.0%} of the starts, which ends those episodes at once. It should "
            "be true only when the machine is past saving: check the direction of its comparison."
        )
    if all((leaf == leaf[0]).all() for leaf in jax.tree.leaves(survey.starts)):
        yield Finding(
            f"{owner}.reset gives the same start for every key, so the controller will know "
            "no other. Draw with jax.random: NumPy's and Python's generators run only once, when JAX traces.",
            fatal=False,
        )
