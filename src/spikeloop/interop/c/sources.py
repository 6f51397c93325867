"""The three files of each form, once it has been checked."""

import warnings
from typing import TYPE_CHECKING

from spikeloop._util.errors import WorldNotFound
from spikeloop.controller import Controller
from spikeloop.controller.fixed import fixed_point
from spikeloop.controller.fixed.rounding import check_firing
from spikeloop.core.trial import Score
from spikeloop.interop.c.body import centred, fixed_body, float_body
from spikeloop.interop.c.guard import guard_cautions
from spikeloop.interop.c.header import header
from spikeloop.interop.c.layers import MODELS
from spikeloop.interop.c.selftest import fixed_selftest, float_selftest

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

FILES = ("controller.h", "controller.c", "selftest.c")


def float_sources(controller: Controller, name: str) -> tuple[list[str], str]:
    """With what was checked and what the guard cannot know, in words."""
    controller.network.forms_in(dict.fromkeys(MODELS), "exported to C", ("recurrence", "convolution"))
    centres = centred(controller).centres
    body, (selftest, check) = float_body(controller, name), float_selftest(controller, name)
    texts = [header(controller, name, [], None, centring=bool(centres.any())), body, selftest]
    return texts, " ".join([check, *guard_cautions(controller)])


def fixed_sources(
    controller: Controller, name: str, world: "WorldSource | None"
) -> tuple[list[str], str, dict[str, Score]]:
    """With how its layers fire, and its scores beside the float controller's if the world can be found."""
    # Of all the exports, only this one needs JAX.
    from spikeloop.evaluation.external import score_rounded
    from spikeloop.evaluation.setup import world_for

    fixed = fixed_point(controller)
    firing = check_firing(controller, fixed)
    try:
        found = world_for(controller, world)
    except WorldNotFound as error:
        scores, note = {}, "This form was NOT scored in closed loop, because its world was not found."
        warnings.warn(f"{note} {error}", stacklevel=3)
    else:
        scores, note = score_rounded(controller, fixed, found), "This form passed its closed-loop check."
    texts = [header(controller, name, [note], fixed), fixed_body(controller.network, fixed, name)]
    return (
        [*texts, fixed_selftest(controller, fixed, name)],
        " ".join([f"In the recorded episode, {firing} in float.", *guard_cautions(controller, fixed)]),
        scores,
    )
