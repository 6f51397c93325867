"""Export each shipped controller as C, fly the compiled code, and count its cost on a Cortex-M4F in QEMU.

Needs gcc, arm-none-eabi-gcc with newlib, and qemu-system-arm. Exits 1 if it misses a target.
Name worlds after the command to do only those.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from firmware import cortex
from firmware.host import Compiled
from firmware.targets import FLASH, GUARD, INSTRUCTIONS, holds
from targets import print_header, print_row

import spikeloop

FIGURES = ("arrived", "finished", "median_time_s", "median_pace", "median_final_distance_m")


def in_words(scores: dict[str, spikeloop.Score]) -> str:
    return "; ".join(
        f"`{name}` " + ", ".join(str(score.figures[each]) for each in FIGURES if each in score.figures)
        for name, score in scores.items()
    )


def main() -> int:
    misses = 0
    print_header(
        "controller", "form", "closed loop", "mean instructions", "most seen", "worst case", "flash", "guard"
    )
    for world in sys.argv[1:] or INSTRUCTIONS:
        controller, away = spikeloop.load(world), world == "quadrotor"
        unguarded = replace(controller, network=replace(controller.network, ranges=None))
        readings = cortex.readings_in_flight(controller)
        python = (
            spikeloop.transfer(controller, "rotorpy") if away else spikeloop.evaluate(controller, "standard")
        )
        print_row(world, "Python", in_words(python), "", "", "", "", "")
        for form in ("c", "c-fixed"):
            with tempfile.TemporaryDirectory() as name:
                spikeloop.export(controller, form, folder := Path(name))
                c = Compiled(controller.network, folder, fixed=form == "c-fixed")
                scores = (
                    c.in_rotorpy(controller, None) if away else {"standard": c.score(controller, "standard")}
                )
                (steps, worst), flash = (
                    cortex.instructions(controller.network, folder, readings),
                    cortex.flash_bytes(folder),
                )
                spikeloop.export(unguarded, form, folder, overwrite=True)
                guard = steps.mean() / cortex.instructions(unguarded.network, folder, readings)[0].mean() - 1
            met = guard < GUARD and all(holds(world, scores[trial], python[trial]) for trial in scores)
            met &= steps.mean() <= INSTRUCTIONS[world] and (form == "c" or flash <= FLASH[world])
            misses += not met
            counts = (f"{count:,.0f}" for count in (steps.mean(), steps.max(), worst))
            print_row(
                world,
                f"`{form}`" + " **missed**" * (not met),
                in_words(scores),
                *counts,
                f"{flash / 1000:.1f} kB",
                f"{guard:.1%}",
            )
    return min(misses, 1)


if __name__ == "__main__":
    sys.exit(main())
