"""selftest.c: the controller's recorded episode, and what the C must do with it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import reduce
from typing import NamedTuple

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Network, Pilot
from spikeloop.controller.fixed import FixedNetwork, FixedPilot
from spikeloop.controller.guard import AWAY_STEPS, STUCK_STEPS
from spikeloop.interop.c.body import centred
from spikeloop.interop.c.drift import ROUNDING, Drift
from spikeloop.interop.c.text import braced, filled, listed, literal

AWAY_FROM = min(STUCK_STEPS.values()) + 5
GUARD_STEPS = AWAY_FROM + AWAY_STEPS + 5
WILD = -3e38
ALARM_BITS = {"out of range": 1, "stuck": 2}


class Step(NamedTuple):
    readings: np.ndarray
    spikes: int
    membranes: float
    actions: np.ndarray
    slack: float = 0
    """How far rounding may have moved the sum of all membranes."""
    readout_slack: float = 0
    afresh: bool = False
    """Whether the controller is reset before it."""


def float_selftest(controller: Controller, name: str) -> tuple[str, str]:
    """With what was checked, in words."""
    network, centres = centred(controller)
    rows = controller.network.limited(controller.recording.readings.astype(np.float32))
    steps = list(_steps_clear_of_thresholds(network, centres, rows))
    check = f"Float32 is sure to give the same spikes in {len(steps)} of the {len(rows)} recorded steps"
    if len(steps) < len(rows) / 2:
        raise SpikeloopError(
            f"{check}: in the others a membrane is within rounding of its threshold. Nothing was written. "
            "Training it a little further, with --start-from, moves them apart."
        )
    low, high, gain, _ = network.action_map
    # The logistic function's slope is at most a quarter.
    drift = (high - low) * np.abs(gain) * max(step.readout_slack for step in steps) / 4
    return _selftest(controller, name, steps, "float", drift + _last_digits(low, high)), f"{check}."


def fixed_selftest(controller: Controller, fixed: FixedNetwork, name: str) -> str:
    pilot = fixed.start()
    steps = [_step(pilot, row, pilot.step(row)) for row in controller.recording.readings.astype(np.float32)]
    return _selftest(controller, name, steps, "int64_t", _last_digits(*controller.network.action_map[:2]))


def _steps_clear_of_thresholds(network: Network, centres: np.ndarray, rows: np.ndarray) -> Iterator[Step]:
    """A step is left out if float32 could tip one of its spikes, so that no sound target ever fails.

    Behind a slow synapse, the next readings would leave that membrane as near its threshold. So after two
    such steps in a row the episode goes on from rest, as it does when the bounds have grown loose.
    """
    drift = Drift(network)
    pilot, errors, left_out = Pilot(network), drift.at_rest, 0
    for row in rows:
        if afresh := left_out >= 2 or drift.is_loose(errors, pilot):
            # The count keeps `afresh` set until a step is taken.
            pilot, errors, left_out = Pilot(network), drift.at_rest, 2
        after, offsets = copy(pilot), row.astype(float) - centres
        actions = after.step(offsets)
        if next_errors := drift.step(errors, pilot, offsets, after):
            pilot, errors, left_out = after, next_errors, 0
            slacks = [float(each.membrane.sum()) for each in errors]
            yield _step(pilot, row, actions)._replace(
                slack=sum(slacks), readout_slack=slacks[-1], afresh=afresh
            )
        else:
            left_out += 1


def _step(pilot: Pilot | FixedPilot, readings: np.ndarray, actions: np.ndarray) -> Step:
    spikes = _checksum(np.hstack(pilot.spikes).tolist())
    return Step(readings, spikes, np.hstack(pilot.membranes).sum(), actions)


def _last_digits(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What a compiler that fuses a product with a sum, or another expf, may change of an action."""
    return 2 * ROUNDING * (np.abs(low) + np.abs(high))


def _selftest(
    controller: Controller, name: str, steps: Sequence[Step], level: str, action_slack: np.ndarray
) -> str:
    def sparse(step: Step) -> str:
        values = [braced(at, step.readings[at]) for at in np.flatnonzero(step.readings)]
        return listed([braced("AFRESH", 0)] * step.afresh + values + [braced(-1, 0)])

    # Summing thousands of membranes in float32 would lose more than their slack.
    total = "double" if level == "float" else level
    rows = [braced(f"{step.spikes}UL", step.membranes, step.slack, braced(*step.actions)) for step in steps]
    return filled(
        "selftest.c",
        name,
        steps=len(steps),
        recorded="\n".join(sparse(step) for step in steps),
        level=level,
        total=total,
        expected="\n".join(listed([row]) for row in rows),
        action_slack=", ".join(map(literal, action_slack)),
        safe=listed(controller.safe_actions),
        **_guard_check(controller.network, name, total, steps[-1].readings),
    )


def _guard_check(network: Network, name: str, total: str, held: np.ndarray) -> dict[str, str]:
    """After a wild one the readings stay as in the last step, until one leaves its steady range."""
    if network.ranges is None:
        return {"guard_check": "", "ending": "0"}
    pilot, rows = Pilot(network), np.tile(held, (GUARD_STEPS, 1))
    side, place = divmod(int(np.argmax(network.ranges.limits != network.ranges.steady)), len(held))
    rows[AWAY_FROM:, place] = network.ranges.limits[side, place]
    pilot.step(np.append(held[:-1], WILD))
    checksum = 0
    for row in rows:
        pilot.step(row)
        mask = sum(ALARM_BITS[kind] for kind in {each.kind for each in pilot.alarms})
        first = pilot.alarms[0].place if pilot.alarms else -1
        checksum = _checksum([mask, first + 1, pilot.alarm_steps], checksum)
    check = filled(
        "guard/selftest.c",
        name,
        total=total,
        limit=literal(network.ranges.limits[0, -1]),
        wild=literal(WILD),
        steps=GUARD_STEPS,
        away_from=AWAY_FROM,
        place=place,
        away=literal(rows[-1, place]),
        checksum=checksum,
    )
    return {"guard_check": check, "ending": "check_guard(&state, readings)"}


def _checksum(numbers: Iterable[int], start: int = 0) -> int:
    return reduce(lambda total, number: (31 * total + number) % 2**32, numbers, start)
