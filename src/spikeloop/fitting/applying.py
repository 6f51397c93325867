"""A fit as the imperfections that training and trials take."""

import warnings
from collections.abc import Mapping
from typing import TypedDict

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json
from spikeloop.core.world import World
from spikeloop.fitting.result import Estimate, FitSource, load_fit
from spikeloop.fitting.unknowns import as_imperfections, choices_in

WIDEST_SPREAD = 0.99


class FitKeywords(TypedDict, total=False):
    fitted: FitSource | None


def with_fit(
    world: World, keywords: Mapping[str, Json], least_spread: Mapping[str, float] | None = None
) -> dict[str, Json]:
    """`keywords`, with the values and the spread of `fitted` beneath the others, and no less spread."""
    keywords = dict(keywords)
    if (source := keywords.pop("fitted", None)) is None:
        return keywords
    fit = load_fit(source)
    if fit.world not in (None, world.name):
        raise SpikeloopError(f"The fit is of the world {fit.world!r}, and this one is {world.name!r}.")
    if loose := [name for name, each in fit.parameters.items() if not each.determined]:
        raise SpikeloopError(
            f"The fit did not determine {', '.join(loose)}, so it cannot be used. Fit fewer parameters, or "
            "take a log with more varied motion."
        )
    if not fit.fits:
        warnings.warn("The model did not fit its log, so the fitted values may be far off.", stacklevel=3)
    values = fit.known | {name: each.value for name, each in fit.parameters.items()}
    flaws, choices = as_imperfections(world, values), choices_in(world)
    spread: dict[str, float] = {}
    for name, estimate in fit.parameters.items():
        if name in flaws.parameters:
            # One share serves all the values of a vector.
            whole, limits = name.partition("[")[0], (choices[name].low, choices[name].high)
            share = max(_share(estimate), spread.get(whole, 0), (least_spread or {}).get(whole, 0))
            spread[whole] = min(share, _room(estimate.value, *limits))
    # A delay that was found to be 0 still replaces the recipe's.
    fields = flaws.model_dump(include={name.partition(".")[0] for name in values.keys() - flaws.parameters})
    fields |= {"parameters": flaws.parameters, "spread": spread}
    merged = {
        name: fields[name] | each for name, each in keywords.items() if isinstance(fields.get(name), dict)
    }
    return {**fields, **keywords, **merged}


def _share(estimate: Estimate) -> float:
    """The larger side of the interval, as a share of the value."""
    furthest = max(abs(each - estimate.value) for each in estimate.interval)
    return furthest / abs(estimate.value) if estimate.value else 0.0


def _room(value: float, low: float, high: float) -> float:
    """The widest spread that stays within the limits."""
    return WIDEST_SPREAD * min(1, min(value - low, high - value) / abs(value)) if value else 0.0
