"""The export target that is a folder to build with the Crazyflie's firmware."""

import math
import warnings
from os import PathLike
from pathlib import Path
from string import Template

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable, write_together
from spikeloop.controller import Controller
from spikeloop.controller.signals import with_unit
from spikeloop.core.imperfections import imperfections_for
from spikeloop.interop.c.sources import FILES, float_sources
from spikeloop.interop.c.text import literal
from spikeloop.interop.export import Export

TEMPLATES = Path(__file__).parent / "templates"
APP_FILES = ("README.md", "Makefile", "Kbuild", "app-config", "glue.c")

READINGS = {"way": "m", "velocity": "m/s", "up": "", "rates": "rad/s"}
"""The unit of each reading that the glue takes. Each has three values."""
ROTORS = ("front_left", "front_right", "rear_right", "rear_left")
TICK = 0.001
"""Seconds between the firmware's calls."""

UNFIT = (
    "This controller did not train with both delay and noise, so it is not fit for a real craft. "
    "Train one with `spikeloop train quadrotor --recipe real`, and export that."
)
FAILED = "This controller's run did not learn, so do not fly it. The top of network/controller.h says why."
UNGUARDED = (
    "This controller has no ranges, so a wild or stuck reading will not stop the motors. "
    "Training it further, with --start-from, gives it ranges."
)


def write_crazyflie(controller: Controller, to: str, out: str | PathLike[str], overwrite: bool) -> Export:
    _require_signals(controller)
    ticks, thrust_coefficient = _ticks_per_step(controller.dt), _thrust_coefficient(controller)
    if (folder := Path(out)).is_file():
        raise SpikeloopError(f"{folder} names a file. Give a folder for the app.")
    paths = [folder / file for file in APP_FILES] + [folder / "network" / file for file in FILES]
    require_writable(*paths, overwrite=overwrite)

    cautions = _cautions(controller)
    # Only numbers and our own words go into the app's files. The network's header quotes the user's.
    values = {
        "version": spikeloop.__version__,
        "ticks": ticks,
        "rate": f"{1 / controller.dt:g}",
        "thrust_coefficient": literal(thrust_coefficient),
        "logged_signals": _logged_signals(),
        "cautions": "".join(f"\n**{caution}**\n" for caution in cautions),
    }
    app = [Template((TEMPLATES / file).read_text(encoding="utf-8")).substitute(values) for file in APP_FILES]
    network, check = float_sources(controller, "network")
    texts = zip(paths, app + network, strict=True)
    write_together({path: text.encode() for path, text in texts}, overwrite=overwrite)
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return Export(paths, f"{check} The self-test runs at power-on. This app has not flown: see README.md.")


def _cautions(controller: Controller) -> list[str]:
    flaws = imperfections_for(controller.origin.recipe)
    delayed = flaws.reading_delay or flaws.action_delay
    noisy = flaws.relative_noise or any(flaws.noise.values())
    applies = {
        FAILED: controller.origin.failure,
        UNFIT: not (delayed and noisy),
        UNGUARDED: not controller.network.ranges,
    }
    return [caution for caution, due in applies.items() if due]


def _require_signals(controller: Controller) -> None:
    """Their order is free, since the glue finds each by its name in the header."""
    network = controller.network
    parts = {
        "readings": (
            [f"{each.count} of {with_unit(each.name, each.unit)}" for each in network.readings],
            [f"3 of {with_unit(name, unit)}" for name, unit in READINGS.items()],
        ),
        "actions": (
            [with_unit(each.name, each.unit) for each in network.actions],
            [with_unit(rotor, "rad/s") for rotor in ROTORS],
        ),
    }
    for part, (given, needed) in parts.items():
        if sorted(given) != sorted(needed):
            raise SpikeloopError(
                f"The Crazyflie's app has the {part} {', '.join(needed)}, and this controller has "
                f"{', '.join(given)}. Export it with --to c."
            )
    for action in network.actions:
        if action.low < 0:
            raise SpikeloopError(
                f"The action {action.name} goes down to {action.low:g} rad/s, and a Crazyflie's rotors "
                "cannot reverse."
            )


def _ticks_per_step(dt: float) -> int:
    ticks = round(dt / TICK)
    if not math.isclose(ticks * TICK, dt, rel_tol=1e-6):
        raise SpikeloopError(
            f"The Crazyflie's firmware ticks every {TICK:g} s, and this controller's step of {dt:.7g} s is "
            "no whole number of ticks. Train it with one that is."
        )
    return ticks


def _thrust_coefficient(controller: Controller) -> float:
    """That of training, in which a recipe's parameters and conditions replace the world's own parameters."""
    origin = controller.origin
    trained = origin.parameters | origin.recipe.get("parameters", {}) | origin.recipe.get("conditions", {})
    try:
        coefficient = float(trained["thrust_coefficient"])
    except (KeyError, ValueError):
        coefficient = math.nan
    if not 0 < coefficient < math.inf:
        raise SpikeloopError(
            "The app turns rotor speeds into thrusts, so the controller's world needs the parameter "
            "thrust_coefficient, as one positive number in N s²."
        )
    return coefficient


def _logged_signals() -> str:
    places = {
        f"{name}_{axis}": f"readings[NETWORK_READING_{name.upper()} + {axis}]"
        for name in READINGS
        for axis in range(3)
    } | {rotor: f"actions[NETWORK_ACTION_{rotor.upper()}]" for rotor in ROTORS}
    return "\n".join(f"LOG_ADD(LOG_FLOAT, {name}, &{place})" for name, place in places.items())
