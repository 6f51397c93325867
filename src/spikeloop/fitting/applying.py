"""A fit as the imperfections that training and trials take."""

import warnings
from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World, with_values
from spikeloop.fitting.result import Estimate, Fit, FitSource, load_fit
from spikeloop.fitting.unknowns import as_imperfections

WIDEST_SPREAD = 0.99


class FitKeywords(TypedDict, total=False):
    fitted: FitSource | None


def has_fit(keywords: Mapping[str, Json]) -> bool:
    return keywords.get("fitted") is not None


def with_fit(world: World, keywords: Mapping[str, Json], recipe: Recipe | None = None) -> dict[str, Json]:
    """`keywords`, with the fields that their `fitted` stands for beneath the others.

    Where the `recipe` to train with has a wider spread, that is kept.
    """
    keywords = dict(keywords)
    if (source := keywords.pop("fitted", None)) is None:
        return keywords
    fit, recipe = _usable(load_fit(source), world), recipe or Recipe()
    values = fit.known | {name: each.value for name, each in fit.parameters.items()}
    flaws = as_imperfections(world, values)
    # A delay that was found to be 0 still replaces the recipe's.
    fields = flaws.model_dump(include={name.partition(".")[0] for name in values.keys() - flaws.parameters})
    fields["parameters"] = flaws.parameters
    fields["spread"] = _spread(with_values(world, flaws.parameters), fit, recipe.spread)
    if named := recipe.conditions.keys() & flaws.parameters:
        fields["conditions"] = {name: flaws.parameters[name] for name in sorted(named)}
    merged = {
        name: fields[name] | each for name, each in keywords.items() if isinstance(fields.get(name), dict)
    }
    return {**fields, **keywords, **merged}


def _usable(fit: Fit, world: World) -> Fit:
    if fit.world not in (None, world.name):
        raise SpikeloopError(f"The fit is of the world {fit.world!r}, and this one is {world.name!r}.")
    for name in fit.known.keys() & fit.parameters:
        raise SpikeloopError(f"The fit has {name} as both known and fitted. Leave out one.")
    if loose := [name for name, each in fit.parameters.items() if not each.determined]:
        raise SpikeloopError(
            f"The fit did not determine {', '.join(loose)}, so it cannot be used. Fit fewer parameters, or "
            "take a log with more varied motion."
        )
    if not fit.fits:
        warnings.warn("The model did not fit its log, so the fitted values may be far off.", stacklevel=4)
    return fit


def _spread(world: World, fit: Fit, least: Mapping[str, float]) -> dict[str, float]:
    """One share serves all the values of a vector, and keeps them all within their limits."""
    parameters, spread = world.parameters(), dict[str, float]()
    for name, estimate in fit.parameters.items():
        if (whole := name.partition("[")[0]) in parameters:
            spread[whole] = max(_share(estimate), spread.get(whole, 0), least.get(whole, 0))
    return {
        name: min(share, _room(np.asarray(parameters[name]), *world.limits.get(name, (-np.inf, np.inf))))
        for name, share in spread.items()
    }


def _share(estimate: Estimate) -> float:
    """The larger side of the interval, as a share of the value."""
    furthest = max(abs(each - estimate.value) for each in estimate.interval)
    return furthest / abs(estimate.value) if estimate.value else 0.0


def _room(values: np.ndarray, low: float, high: float) -> float:
    """The widest spread that stays within the limits. A spread multiplies, so a value of 0 can have none."""
    values = values[values != 0]
    rooms = np.minimum(values - low, high - values) / np.abs(values)
    return WIDEST_SPREAD * float(rooms.min(initial=1).clip(0)) if values.size else 0.0
