"""The guard in C, for readings in floats or in the integers of the fixed-point core."""

from itertools import compress, groupby

import numpy as np

from spikeloop.controller import Controller
from spikeloop.controller.fixed import FixedNetwork
from spikeloop.controller.guard import AWAY_STEPS, CALM_STEPS, MOST_STEPS, Ranges, Thresholds
from spikeloop.controller.signals import value_names
from spikeloop.core.imperfections import imperfections_for
from spikeloop.interop.c.text import braced, filled, listed, table


def watched_places(ranges: Ranges) -> np.ndarray:
    """The values for which the guard counts steps. For the others it has only limits."""
    narrower = (ranges.steady != ranges.limits).any(axis=0)
    return np.flatnonzero(narrower | (ranges.thresholds().stuck_steps > 0))


def guard_cautions(controller: Controller, fixed: FixedNetwork | None = None) -> list[str]:
    """Where a healthy sensor could count as stuck, and where a frozen one could pass."""
    network, cautions = controller.network, list[str]()
    if network.ranges is None:
        return cautions
    watched = network.ranges.thresholds().stuck_steps > 0
    flaws = imperfections_for(controller.origin.recipe)
    ideal = [
        each.name
        for each, values in zip(network.readings, network.by_reading(watched), strict=True)
        if values.any()
        and not (flaws.relative_reading_quantisation or flaws.reading_quantisation.get(each.name))
        and not (flaws.drop_chance or flaws.drops.get(each.name))
    ]
    if ideal:
        cautions.append(
            f"The guard watches {', '.join(ideal)} for stuck values, and training had no quantisation or "
            "drops there. So a healthy sensor that holds its value, as an encoder does at a steady speed, "
            "can raise a lasting alarm. For such a sensor, train with --reading-quantisation NAME=STEP or "
            "--drops NAME=P."
        )
    if fixed and (core := fixed.core_thresholds()):
        unseen = watched & (core.stuck_steps == 0)
        if unseen.any():
            cautions.append(
                "Unlike the step that takes floats, the integer core does NOT notice a frozen "
                f"{', '.join(compress(value_names(network.readings), unseen))}: in training each moved too "
                "little for its integers to show. Training with the sensor's --noise may change that."
            )
    return cautions


def guard_code(ranges: Ranges | None, name: str, core: Thresholds | None = None) -> str:
    """The functions that check floats, and with `core` those that check integers too."""
    if ranges is None:
        return ""
    places = watched_places(ranges)
    parts = [filled("guard/alarms.c", name, calm_steps=CALM_STEPS, most_steps=MOST_STEPS)]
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
