"""The sizes of a world's readings and cost, as a survey finds them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spikeloop.checks.finding import Finding
from spikeloop.checks.survey import FIRST_STEPS, Survey
from spikeloop.controller.signals import Reading, scaled_readings
from spikeloop.core.recipe import Recipe
from spikeloop.core.symmetry import reflections_of
from spikeloop.core.world import World, total_cost
from spikeloop.training.health import growth_warning

FAR = 10
"""A declared size is far off if it is this many times too large or too small, early on and later alike."""
ROOM = 3
"""A network copes with a reading of so many times its scale."""
RARELY = 0.995
"""A goal that is there for a small part of an episode must still fit its scale."""


class Extent(NamedTuple):
    """Nine values in ten lie within `size` of `centre`. A size of 0 means that the reading was always 0."""

    centre: float
    size: float


def extent(survey: Survey, name: str, centred: bool = True) -> Extent:
    """Of the first steps, unless something other than the random actions later takes it far from there."""
    early, whole = _early_extent(survey, name, survey.usual_steps, centred), survey.whole
    values, otherwise = whole.readings[name].astype(float), whole.otherwise[name].astype(float)
    scripted = _is_scripted(survey, name)
    # A script goes on whether or not the machine is lost.
    reached = _finite(values if scripted else values[whole.running])
    if not reached.any():
        return early
    if early.size:
        farthest = np.quantile(np.abs(reached - early.centre), RARELY)
        if farthest <= (ROOM if scripted else FAR) * early.size:
            return early
        with np.errstate(invalid="ignore", over="ignore"):
            by_actions = np.quantile(np.append(_finite(np.abs(values - otherwise)[whole.running]), 0), 0.9)
        if not scripted and (by_actions > farthest / ROOM or _still_grows(values)):
            return early
    return _extent_of(reached, centred, RARELY if early.size or scripted else 0.9)


def _early_extent(survey: Survey, name: str, steps: int, centred: bool) -> Extent:
    return _extent_of(_sample(survey, survey.readings[name], steps), centred, 0.9)


def _extent_of(values: np.ndarray, centred: bool, share: float) -> Extent:
    if not values.any():
        return Extent(0.0, 0.0)
    middle = np.median(values)
    swing = np.quantile(np.abs(values - middle), share)
    if centred and abs(middle) > swing > 0:
        size = rounded(swing)
        return Extent(round(float(middle), 1 - int(np.floor(np.log10(size)))), size)
    # Events and contacts are nearly always 0, and their size is that of the times when they are not.
    return Extent(0.0, rounded(np.quantile(np.abs(values), share) or np.abs(values[values != 0]).mean()))


def _is_scripted(survey: Survey, name: str) -> bool:
    """Whether no action changes it, as with a goal or a clock."""
    values, otherwise = survey.whole.readings[name], survey.whole.otherwise[name]
    return bool(((values == otherwise) | ~np.isfinite(values) | ~np.isfinite(otherwise)).all())


def _still_grows(values: np.ndarray) -> bool:
    """Whether each of the last quarters of the episodes takes it farther from its start."""
    with np.errstate(invalid="ignore", over="ignore"):
        distances = np.nan_to_num(np.abs(values - values[:, :1].astype(float)), nan=np.inf)
        _, *quarters = (
            np.median(each.max(axis=1), axis=0).max() for each in np.array_split(distances, 4, axis=1)
        )
    return bool(quarters[2] > 1.1 * quarters[1] > 1.21 * quarters[0] or np.isinf(quarters[2]))


def far_off(survey: Survey, reading: Reading, centred: bool) -> bool:
    """`centred` is whether training takes the reading's centre off, which leaves only its swing to scale."""

    def misses(sizes: list[float]) -> bool:
        return any(sizes) and not min(filter(None, sizes)) / FAR <= reading.scale <= max(sizes) * FAR

    usual = survey.usual_steps
    sizes = [_early_extent(survey, reading.name, n, centred).size for n in (min(FIRST_STEPS, usual), usual)]
    whole = extent(survey, reading.name, centred).size
    return misses(sizes if whole == sizes[-1] else [whole])


def scripted_growth(world: World, survey: Survey) -> Iterator[Finding]:
    for reading in world.readings:
        if _is_scripted(survey, reading.name) and _still_grows(survey.whole.readings[reading.name]):
            yield Finding(growth_warning([reading.name]), fatal=False)


def misdeclared_readings(world: World, recipe: Recipe, survey: Survey) -> Iterator[Finding]:
    """`recipe` is the one asked for, before any scale is measured."""
    measured = "scales" in recipe.measure
    for declared, reading in zip(world.readings, scaled_readings(world.readings, recipe), strict=True):
        name, (centre, swing) = reading.name, extent(survey, reading.name)
        centred = name in recipe.centres or (_is_measured(survey, declared, recipe) and bool(centre))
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
            undeclared = declared.typical is None
            if undeclared and measured and name not in recipe.scales:
                continue
            mended = (undeclared or (measured and declared.typical != 1)) and name not in recipe.scales
            # A temperature declared as typically 330 K has the right unit, though it swings by only 5.
            only_swing = centred and not far_off(survey, reading, False)
            found = f"within {size:g} of {centre:g}" if centred else f"at a size of about {size:g}"
            fix = "Declare" if undeclared or only_swing else "Check its unit, or declare"
            yield Finding(
                f"{subject} {found}, far from its typical size of {reading.scale:g}. {fix} "
                f"typical={size:g} in `readings`." + " Training will use the measured size." * mended,
                fatal=not (mended and (undeclared or only_swing)),
            )


def with_scales(world: World, recipe: Recipe, survey: Survey) -> Recipe:
    """`recipe` with measured sizes, where neither it nor the world gives a sensible one."""
    scales, centres = {}, {}
    for reading in world.readings:
        if not _is_measured(survey, reading, recipe):
            continue
        centre, size = _mirrored_extent(world, recipe, survey, reading.name)
        if (
            size
            and reading.name not in recipe.scales
            and (reading.typical is None or (reading.typical != 1 and far_off(survey, reading, bool(centre))))
        ):
            scales[reading.name] = size
        if centre:
            centres[reading.name] = centre
    recipe = recipe.changed(scales=scales, centres=centres | recipe.centres)
    if "scales" not in recipe.measure:
        return recipe
    costs = _sample(survey, np.asarray(total_cost(survey.costs, recipe.weights)), survey.usual_steps)
    return recipe.changed(cost_scale=recipe.cost_scale * cost_swing(costs))


def cost_swing(costs: np.ndarray) -> float:
    """Only differences in cost drive learning, so a constant in it must not count."""
    swings = [np.subtract(*np.quantile(costs, [1 - tail, tail])) for tail in (0.25, 0.01) if costs.size]
    return rounded(next(filter(None, swings), 1))


def _is_measured(survey: Survey, reading: Reading, recipe: Recipe) -> bool:
    """A recipe that measures nothing may be tuned to a size of 1, which then stays unless it is far off."""
    left_open = reading.typical is None and reading.name not in recipe.scales
    return "scales" in recipe.measure or (
        left_open and far_off(survey, reading, reading.name in recipe.centres)
    )


def _mirrored_extent(world: World, recipe: Recipe, survey: Survey, name: str) -> Extent:
    """The network mirrors what it sees, so a reading and its image need one scale, about the true middle."""
    if recipe.symmetry == "none" or not (reflections := reflections_of(world)):
        return extent(survey, name)
    owners = np.repeat([each.name for each in world.readings], [each.count for each in world.readings])
    own, (source, sign) = owners == name, reflections[0]
    partners = sorted({name, *owners[source[own]].tolist()})
    extents = [extent(survey, each, centred=bool((sign[own] > 0).all())) for each in partners]
    return max(extents, key=lambda each: each.size)


def _sample(survey: Survey, values: np.ndarray, steps: int) -> np.ndarray:
    if not values.ndim:
        return np.zeros(0)
    reached = values[:, :steps][survey.running[:, :steps]].astype(float)
    return _finite(reached)


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def rounded(value: float) -> float:
    """Two digits, so that what is shown is what is used."""
    return float(f"{value:.2g}")
