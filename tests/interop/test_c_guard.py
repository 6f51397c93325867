"""The guard in both forms of C, held to the pilot's."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from firmware.host import Compiled, build
from toys import moving_readings, random_controller, with_memory, with_ranges

import spikeloop

pytestmark = pytest.mark.filterwarnings("ignore:This form was NOT scored")
BITS = {"out of range": 1, "stuck": 2}


@pytest.fixture(autouse=True)
def gcc(program):
    program("gcc")


def faulty_readings():
    """Every kind of fault, some at once, and then what only looks like one."""
    rows = moving_readings(420)
    rows[3, 4], rows[5, 1:3], rows[40:55, 3] = 1e30, (-6.5, 7), -1e6
    rows[10:50, 0], rows[20:130, 1], rows[100:260, 2] = 0, 1.25, rows[100:260, 2] - 2
    rows[270:300, 0], rows[300:, 0], rows[300:, 1], rows[300:, 3], rows[310, 4] = 9, 3, -3, 1, 6
    return rows


def hold_together(c, pilot, step, rows):
    """Gives the records of the C, and the pilot's actions."""
    with c.running(1) as c_step:
        records = np.concatenate([c_step(row) for row in rows])
    actions = []
    for row, record in zip(rows, records, strict=True):
        if np.isfinite(row).all():
            actions.append(step(row))
        mask = sum({BITS[each.kind] for each in pilot.alarms})
        first = pilot.alarms[0].place if pilot.alarms else -1
        assert record[["alarms", "alarm_reading", "alarm_steps"]].item() == (mask, first, pilot.alarm_steps)
    assert set(records["alarms"]) == {0, 1, 2, 3}
    return records[records["status"] == 0], np.array(actions)


@pytest.mark.parametrize(("form", "centre"), [("c", 0), ("c", 330), ("c-fixed", 330)])
def test_the_c_raises_the_pilots_alarms_and_limits_as_it_does(form, centre, tmp_path):
    controller = with_ranges(random_controller(1, centre=centre), centre)
    spikeloop.export(controller, form, tmp_path)
    c = Compiled(controller.network, tmp_path, fixed=form == "c-fixed")
    rows = np.insert(faulty_readings() + centre, 45, [1e6, 0, 0, 0, np.nan], axis=0).astype(np.float32)
    pilot = controller.start()
    records, actions = hold_together(c, pilot, pilot.step, rows)
    if form == "c-fixed":
        pilot = spikeloop.fixed_point(controller).start()
        records, actions = hold_together(c, pilot, pilot.step, rows)
    np.testing.assert_allclose(records["actions"], actions, atol=1e-4)


def test_the_core_has_the_same_guard_in_integers(tmp_path):
    controller = with_ranges(with_memory(random_controller(1)))
    spikeloop.export(controller, "c-fixed", tmp_path)
    c, fixed = (
        Compiled(controller.network, tmp_path, fixed=True, core=True),
        spikeloop.fixed_point(controller),
    )
    core, pilot, rows = fixed.start(), controller.start(), faulty_readings()
    records, actions = hold_together(c, core, core.step_core, fixed.encode(rows))
    np.testing.assert_array_equal(records["actions"], actions)
    assert [(pilot.step(row), pilot.alarm_steps)[1] for row in rows] == records["alarm_steps"].tolist()


def test_the_core_watches_no_movement_that_it_cannot_see_and_takes_saturation_as_out_of_range():
    controller = with_ranges(random_controller(1))
    ranges = controller.network.ranges
    ranges = replace(ranges, limits=1e3 * ranges.limits, movement=1e-4 * ranges.movement)
    core = spikeloop.fixed_point(
        replace(controller, network=replace(controller.network, ranges=ranges))
    ).start()
    for _ in range(120):
        core.step_core(np.array([5, 5, 1024, 0, 32767]))
    assert list(map(str, core.alarms)) == ["rest[3] is out of range"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["c", "c-fixed"])
def test_the_selftest_fails_on_a_changed_guard(form, tmp_path):
    spikeloop.export(with_ranges(random_controller(4)), form, tmp_path)
    source = (tmp_path / "controller.c").read_text()
    for before, after, status in (
        ("", "", 0),
        ("AWAY_STEPS 150", "AWAY_STEPS 151", 5),
        ("CALM_STEPS : -1", "CALM_STEPS : -2", 5),
        ("{0, 25, -3.0f", "{0, 26, -3.0f", 5),
        ("to[i] != readings[i]", "0", 5),
        ("< low ? low :", "< low ? 2 * low :", 5),
        ("actions[i] = safe[i]", "actions[i] = 1 + safe[i]", 5),
    ):
        (tmp_path / "controller.c").write_text(source.replace(before, after, 1))
        program = build(tmp_path, tmp_path / "selftest.c", "-fno-sanitize=all", "-w")
        assert subprocess.run(program).returncode == status


@pytest.mark.slow
@pytest.mark.parametrize("form", ["c", "c-fixed"])
def test_a_guard_with_only_limits_passes_its_selftest(form, tmp_path):
    spikeloop.export(Path(__file__).parents[1] / "stored" / "version-4.safetensors", form, tmp_path)
    assert subprocess.run(build(tmp_path, tmp_path / "selftest.c", "-fno-sanitize=all")).returncode == 0


def words_of(controller, folder, form="c"):
    """What the export says, and its header on one line."""
    check = spikeloop.export(controller, form, folder).check
    return check, re.sub(r"\s+(\* )?", " ", (folder / "controller.h").read_text(encoding="utf-8"))


def test_the_header_gives_the_ranges_and_safe_values_or_says_that_there_are_no_ranges(tmp_path):
    older = random_controller(0)
    actions = replace(older.network.actions[0], safe=1.5), older.network.actions[1]
    newer = with_ranges(replace(older, network=replace(older.network, actions=actions)))
    with_none, header = words_of(older, tmp_path / "older")[1], words_of(newer, tmp_path / "newer")[1]
    assert "NO RANGES" in with_none and "CONTROLLER_HAS_RANGES 0" in with_none and "NO RANGES" not in header
    assert (
        "Trained on -3 to 3, limits -6 to 6. Stuck after 25 equal steps. */ CONTROLLER_READING_FIRST"
        in header
    )
    assert "[1] Trained on -3 to 3, limits -6 to 6, steady 0.5 to 6. It may rest." in header
    assert re.findall(r"safe value is (\S+)\.", header) == ["1.5", "0"]


def test_the_export_names_what_the_core_does_not_watch_and_the_header_has_its_thresholds(tmp_path):
    controller = with_ranges(random_controller(1))
    assert "does NOT notice" not in "".join(words_of(controller, tmp_path / "all", "c-fixed"))
    ranges = replace(
        controller.network.ranges, movement=controller.network.ranges.movement * [1e-4, 1, 1, 1, 1]
    )
    controller = replace(controller, network=replace(controller.network, ranges=ranges))
    check, header = words_of(controller, tmp_path / "fewer", "c-fixed")
    assert all("core does NOT notice a frozen first:" in each for each in (check, header))
    low, high = spikeloop.fixed_point(controller).encode(ranges.limits)[:, 0]
    assert f"Stuck after 25 equal steps. In the core: limits {low} to {high}. It may rest. */" in header


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ({"relative_noise": 0.1}, ["first, rest"]),
        ({"reading_quantisation": {"first": 0.1, "rest": 0}}, ["rest"]),
        ({"drops": {"rest": 0.1}}, ["first"]),
        ({"relative_reading_quantisation": 0.1}, []),
        ({"drop_chance": 0.1}, []),
    ],
)
def test_the_export_names_the_watched_readings_that_trained_with_no_quantisation_or_drops(
    recipe, named, tmp_path
):
    controller = with_ranges(random_controller(0))
    for words in words_of(replace(controller, origin=replace(controller.origin, recipe=recipe)), tmp_path):
        assert re.findall("watches (.*?) for stuck values.*--reading-quantisation", words) == named


BOARD = """
#include <math.h>

static float sensed, thrust = -1;
static float way_x(void) { return sensed += 0.001f; }
static float cos_angle(void) { return 1; }
static void set_thrusts(float left, float right) { thrust = left + right; }
"""
FLIGHT = """
static int is_driven_after(int steps, float reading)
{
    for (sensed = reading; steps; steps--)
        every_step();
    return thrust > 0;
}

int main(void)
{
    on_power_on();
    if (thrust != 0 || is_driven_after(1, 0))
        return 1;
    on_start();
    if (!is_driven_after(3, 0) || !is_driven_after(9, 1e6f) || !is_driven_after(1, 0))
        return 2;
    if (is_driven_after(10, 1e6f) || is_driven_after(1, 0))
        return 3;
    on_start();
    return is_driven_after(1, 0) && !is_driven_after(1, NAN) ? 0 : 4;
}
"""


def test_the_manuals_example_stops_the_motors_on_a_failed_step_or_a_lasting_alarm(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "microcontrollers.md").read_text(encoding="utf-8")
    spikeloop.export("drone", "c", tmp_path)
    (tmp_path / "main.c").write_text(BOARD + re.search(r"```c\n(.*?)```", manual, re.S)[1] + FLIGHT)
    assert subprocess.run(build(tmp_path, tmp_path / "main.c")).returncode == 0
