"""The shipped controllers as C: flown in closed loop, and on a Cortex-M4F. The counts are exact."""

import pytest
from firmware import cortex
from firmware.host import Compiled
from firmware.targets import FLASH, INSTRUCTIONS, holds

import spikeloop

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("world", INSTRUCTIONS)
def test_both_forms_fly_and_fit(world, program, tmp_path):
    for tool in ("gcc", "arm-none-eabi-gcc", "qemu-system-arm"):
        program(tool)
    controller = spikeloop.load(world)
    readings = cortex.readings_in_flight(controller)
    exports = {form: spikeloop.export(controller, form, tmp_path / form) for form in ("c", "c-fixed")}
    modelled = exports["c-fixed"].scores
    for form in exports:
        folder = tmp_path / form
        c = Compiled(controller.network, folder, fixed=form == "c-fixed")
        score = c.score(controller, "standard")
        assert holds(world, score, modelled["standard, float"])
        assert form == "c" or score == modelled["standard, fixed"]
        if world == "quadrotor":
            assert [each.success for each in c.in_rotorpy(controller, 2).values()] == [1, 1]

        for contraction in ("off", "fast"):
            assert cortex.run(folder, folder / "selftest.c", f"-ffp-contract={contraction}").returncode == 0
        steps, worst = cortex.instructions(controller.network, folder, readings)
        assert steps.mean() <= INSTRUCTIONS[world] and steps.max() < worst and steps.mean() < worst / 2
        assert form == "c" or cortex.flash_bytes(folder) <= FLASH[world]

        source = folder / "controller.c"
        source.write_text(source.read_text().replace("+ bias_1[n]", "- bias_1[n]"))
        assert cortex.run(folder, folder / "selftest.c").returncode in (1, 2)
