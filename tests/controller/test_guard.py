"""The pilot's guard, on ranges that are written out, and the actions' safe values."""

from copy import copy

import numpy as np
import pytest
from toys import Slider, moving_readings, random_controller, with_memory, with_ranges

import spikeloop
from spikeloop import Action, Alarm, SpikeloopError
from spikeloop.controller.signals import safe_actions
from spikeloop.core.identity import WorldIdentity

PLAIN = random_controller(0)


def alarms_in(rows):
    """For each step that has any, counted from 0."""
    pilot = with_ranges(PLAIN).start()
    found = {step: (pilot.step(row), pilot.alarms)[1] for step, row in enumerate(rows)}
    return {step: alarms for step, alarms in found.items() if alarms}


@pytest.mark.parametrize("wild", [6.001, -1e6, 1e30, 1.7e308])
def test_a_wild_reading_counts_as_its_limit_and_raises_an_alarm_for_one_step(wild):
    remembering = with_memory(PLAIN)
    guarded, unguarded, rows = with_ranges(remembering).start(), remembering.start(), moving_readings(20)
    rows[5, 3] = wild
    for step, row in enumerate(rows):
        np.testing.assert_array_equal(guarded.step(row), unguarded.step(row.clip(-6, 6)))
        assert guarded.alarms == (Alarm("out of range", "rest[2]", 3),) * (step == 5)
        assert guarded.alarm_steps == (5 <= step < 9)


@pytest.mark.parametrize(("place", "first"), [(0, 10 + 25), (1, 10 + 100), (3, 200)])
def test_a_value_is_stuck_only_if_training_never_saw_it_rest(place, first):
    rows = moving_readings(210)
    rows[10:200, place] = 1.5
    found = alarms_in(rows)
    assert list(found) == list(range(first, 200))
    assert set(found.values()) <= {(Alarm("stuck", ["first", "rest[0]"][place % 2], place),)}


def test_a_sensor_may_saturate_at_an_end_of_its_trained_range():
    rows = moving_readings(120)
    rows[:, :2] = 3, -3
    assert alarms_in(rows) == {}


def test_a_value_may_leave_its_steady_range_only_for_a_while():
    rows = moving_readings(310)
    rows[:149, 2] -= 2
    rows[150:305, 2] -= 2
    assert alarms_in(rows) == dict.fromkeys(range(299, 305), (Alarm("out of range", "rest[1]", 2),))


def test_an_alarm_lasts_through_a_failed_step_and_ends_with_a_reset():
    pilot, wild = with_ranges(PLAIN).start(), [1e6, 0, 0, 0, -1e6]
    lasting = [(pilot.step(wild), pilot.has_lasting_alarm)[1] for _ in range(10)]
    with pytest.raises(SpikeloopError, match="first is nan"):
        pilot.step([np.nan, *wild[1:]])
    assert lasting == [False] * 9 + [True] and pilot.alarm_steps == 10
    assert list(map(str, pilot.alarms)) == ["first is out of range", "rest[3] is out of range"]
    twin = copy(pilot)
    pilot.reset()
    assert (pilot.alarms, pilot.alarm_steps, twin.alarm_steps) == ((), 0, 10)


def lasting_with(wild):
    """Whether the alarm is a lasting one after each step, with a wild reading in the chosen steps."""
    pilot, rows = with_ranges(PLAIN).start(), moving_readings(len(wild))
    rows[wild, 3] = 1e6
    return np.array([(pilot.step(row), pilot.has_lasting_alarm)[1] for row in rows])


@pytest.mark.parametrize(("wild", "period"), [(9, 10), (1, 2), (1, 4), (5, 15)])
def test_a_sensor_that_fails_on_and_off_raises_a_lasting_alarm(wild, period):
    assert lasting_with(np.arange(300) % period < wild)[200:].all()


def test_lone_outliers_never_last():
    assert not lasting_with(np.random.default_rng(0).random(3000) < 0.05).any()


def test_a_lasting_alarm_ends_soon_after_its_cause_however_long_that_was():
    assert np.flatnonzero(lasting_with(np.arange(300) < 200)).tolist() == list(range(9, 200 + 23))


def test_a_caller_may_fill_one_array_again_and_again():
    pilot, readings = with_ranges(PLAIN).start(), np.zeros(5)
    for readings[:] in moving_readings(30):
        pilot.step(readings)
    assert pilot.alarms == ()


def test_with_no_ranges_there_is_no_alarm():
    pilot = PLAIN.start()
    for _ in range(200):
        pilot.step([1e6] * 5)
    assert (pilot.alarms, pilot.alarm_steps, pilot.has_lasting_alarm) == ((), 0, False)


@pytest.mark.parametrize(("world", "on_its_side"), [("drone", {4: 1}), ("quadrotor", {7: 1})])
def test_a_shipped_flyer_that_lies_on_its_side_with_live_sensors_raises_a_lasting_alarm(world, on_its_side):
    controller = spikeloop.load(world)
    pilot, count = controller.start(), len(controller.network.typical_sizes)
    for noise in np.random.default_rng(0).normal(0, 0.01, (160, count)):
        pilot.step(noise + [on_its_side.get(place, 0) for place in range(count)])
    assert pilot.has_lasting_alarm and [each.reading for each in pilot.alarms] in (["cos_angle"], ["up[2]"])
    assert not pilot.safe_actions.any()


def test_the_safe_value_is_the_worlds_or_else_the_nearest_to_zero():
    actions = [Action("a", "", *limits) for limits in ((-1, 2), (4, 16), (-3, -2))]
    assert safe_actions([*actions, Action("valve", "", 0, 1, safe=np.float32(1))]).tolist() == [0, 4, -2, 1]


@pytest.mark.parametrize("safe", [-0.1, 1.1, np.nan])
def test_a_safe_value_outside_the_range_is_refused(safe):
    with pytest.raises(SpikeloopError, match=r"'valve' has the safe value .* outside its range of 0 to 1"):
        Action("valve", "", 0, 1, safe=safe)


def test_a_world_that_gains_a_safe_value_is_the_same_world():
    def slider(**safe):
        return type("Slider", (Slider,), {"actions": (Action("speed", "m/s", -1.0, 1.0, **safe),)})()

    assert WorldIdentity.of(slider(safe=0.5)).change_since(WorldIdentity.of(slider())) is None
    assert WorldIdentity.of(slider(gain=0.5)).change_since(WorldIdentity.of(slider())) == "actions"
