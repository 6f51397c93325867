"""The guard in C, for readings in floats or in the integers of the fixed-point core."""

from itertools import groupby

import numpy as np

from spikeloop.controller.guard import AWAY_STEPS, Ranges, Thresholds
from spikeloop.interop.c.text import braced, filled, listed, table


def watched_places(ranges: Ranges) -> np.ndarray:
    """The values for which the guard counts steps. For the others it has only limits."""
    narrower = (ranges.steady != ranges.limits).any(axis=0)
    return np.flatnonzero(narrower | (ranges.thresholds().stuck_steps > 0))


def guard_code(ranges: Ranges | None, name: str, core: Thresholds | None = None) -> str:
    """The functions that check floats, and with `core` those that check integers too."""
    if ranges is None:
        return ""
    places = watched_places(ranges)
    parts = [filled("guard/alarms.c", name)]
    parts += [filled("guard/counters.c", name, away_steps=AWAY_STEPS)] * bool(places.size)
    parts.append(_checks(ranges.thresholds(), places, name, "float", ""))
    parts += [_checks(core, places, name, "int16_t", "_core")] if core else []
    return "\n".join(parts) + "\n"


def _checks(thresholds: Thresholds, places: np.ndarray, name: str, value: str, suffix: str) -> str:
    trained, limits, steady, stuck_steps = thresholds
    runs = [braced(len(list(run)), *pair) for pair, run in groupby(map(tuple, limits.T))]
    watched = table([places, stuck_steps[places], *trained[:, places], *steady[:, places]])
    return filled(
        "guard/checks.c",
        name,
        value=value,
        suffix=suffix,
        limits=listed(runs),
        watching=filled("guard/watch.c", name, value=value, suffix=suffix, watched=watched) * bool(watched),
        watch=f"    watch{suffix}(state, readings);\n" * bool(watched),
    )
