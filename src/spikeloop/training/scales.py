"""The sizes of a world's readings and cost, as a survey finds them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spikeloop.checks.finding import Finding
from spikeloop.recipe import Recipe
from spikeloop.signals import Reading
from spikeloop.survey import Survey
from spikeloop.training.weights import scaled_readings
from spikeloop.world import World, total_cost

FIRST_STEPS, USUAL_STEPS = 10, 100
"""Later than this, a machine under random actions has drifted far from where a controller would keep it."""
FAR = 10
"""A declared size is far off if it is this many times too large or too small, early on and later alike."""


class Extent(NamedTuple):
    """Nine values in ten lie within `size` of `centre`. A size of 0 means that the reading was always 0."""

    centre: float
    size: float


def extent(survey: Survey, name: str, steps: int = USUAL_STEPS, centred: bool = True) -> Extent:
    values = _sample(survey, survey.readings[name], steps)
    if not values.any():
        return Extent(0.0, 0.0)
    middle = np.median(values)
    swing = np.quantile(np.abs(values - middle), 0.9)
    if centred and abs(middle) > swing > 0:
        size = _rounded(swing)
        return Extent(round(float(middle), 1 - int(np.floor(np.log10(size)))), size)
    # Events and contacts are nearly always 0, and their size is that of the times when they are not.
    return Extent(0.0, _rounded(np.quantile(np.abs(values), 0.9) or np.abs(values[values != 0]).mean()))


def far_off(survey: Survey, reading: Reading, centred: bool) -> bool:
    """`centred` is whether training takes the reading's centre off, which leaves only its swing to scale."""
    sizes = [extent(survey, reading.name, steps, centred).size for steps in (FIRST_STEPS, USUAL_STEPS)]
    return any(sizes) and not min(filter(None, sizes)) / FAR <= reading.typical <= max(sizes) * FAR


def misdeclared_readings(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """`recipe` is the one asked for, before any scale is measured."""
    measured = "scales" in recipe.measure
    for reading in scaled_readings(world, recipe):
        name, (centre, swing) = reading.name, extent(survey, reading.name)
        centred = name in recipe.centres or (measured and bool(centre))
        size = extent(survey, name, centred=centred).size
        subject = f"{type(world).__name__}.observe gives {name!r}"
        if not size:
            yield Finding(f"{subject} as 0 in every state that was reached.", fatal=False)
        elif centre and not centred and abs(centre) > FAR * swing:
            yield Finding(
                f"{subject} within {swing:g} of {centre:g}, so the network will hardly see it change. Train "
                "with --measure scales, or take that offset off in observe.",
                fatal=far_off(survey, reading, centred),
            )
        elif far_off(survey, reading, centred):
            mended, undeclared = measured and name not in recipe.scales, reading.typical == Reading.typical
            # A temperature declared as typically 330 K has the right unit, though it swings by only 5.
            only_swing = centred and not far_off(survey, reading, False)
            found = f"within {size:g} of {centre:g}" if centred else f"at a size of about {size:g}"
            fix = "Declare" if undeclared or only_swing else "Check its unit, or declare"
            yield Finding(
                f"{subject} {found}, far from its typical size of {reading.typical:g}. {fix} "
                f"typical={size:g} in `readings`." + " Training will use the measured size." * mended,
                fatal=not (mended and (undeclared or only_swing)),
            )


def with_scales(world: World, recipe: Recipe, survey: Survey) -> Recipe:
    """`recipe` with measured sizes, where neither it nor the world gives a sensible one."""
    scales, centres = {}, {}
    for reading in world.readings:
        centre, size = extent(survey, reading.name)
        undeclared = reading.typical == Reading.typical
        if (
            size
            and reading.name not in recipe.scales
            and (undeclared or far_off(survey, reading, bool(centre)))
        ):
            scales[reading.name] = size
        if centre:
            centres[reading.name] = centre
    costs = _sample(survey, np.asarray(total_cost(survey.costs, recipe.weights)), USUAL_STEPS)
    # Only differences in cost drive learning, so a constant in it must not count.
    swings = [np.subtract(*np.quantile(costs, [1 - tail, tail])) for tail in (0.25, 0.01) if costs.size]
    return recipe.changed(
        scales=scales,
        centres=centres | recipe.centres,
        cost_scale=recipe.cost_scale * _rounded(next(filter(None, swings), 1)),
    )


def _sample(survey: Survey, values: np.ndarray, steps: int) -> np.ndarray:
    if not values.ndim:
        return np.zeros(0)
    reached = values[:, :steps][survey.running[:, :steps]].astype(float)
    return reached[np.isfinite(reached)]


def _rounded(value: float) -> float:
    """Two digits, so that what is shown is what is used."""
    return float(f"{value:.2g}")
