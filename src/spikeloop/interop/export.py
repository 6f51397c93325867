"""Controllers for microcontrollers and other spiking tools. Each export checks itself."""

import pkgutil
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop.controller import Source, load
from spikeloop.core.trial import Score

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

__all__ = ["Export", "export"]


class Target(NamedTuple):
    writer: str
    """A function under `interop`, from `(controller, to, out, overwrite, **options)` to an `Export`."""
    options: tuple[str, ...] = ()
    """Which of `name` and `world` it takes. It is passed those that the user gave."""
    notice: str = ""
    """What the command says first, if the export takes a while."""


TARGETS = {
    "nir": Target("nir.target:write_nir"),
    "nir-norse": Target("nir.target:write_nir"),
    "nir-snntorch": Target("nir.target:write_nir"),
    "c": Target("c.target:write_c", ("name",)),
    "c-fixed": Target(
        "c.target:write_c", ("name", "world"), "Rounding, and scoring the result in closed loop"
    ),
    "crazyflie": Target("crazyflie.target:write_crazyflie"),
}
MISPLACED = {
    "name": "--name is the prefix of names in C, so it goes with --to {}.",
    "world": "Only --to {} is scored in a world. Leave out --world.",
}


@dataclass(frozen=True)
class Export:
    """What `export` wrote.

    Attributes:
        files: The files.
        check: What was checked, in words.
        scores: For `c-fixed`, the result of each trial in float and in fixed point.
    """

    files: list[Path]
    check: str
    scores: dict[str, Score] = field(default_factory=dict)


def export(
    controller: Source,
    to: str,
    out: str | PathLike[str],
    *,
    name: str | None = None,
    world: "WorldSource | None" = None,
    overwrite: bool = False,
) -> Export:
    """Write a controller for a microcontroller or another spiking tool, and check it.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        to: The format: `c`, `c-fixed`, `crazyflie`, `nir`, `nir-norse` or `nir-snntorch`.
        out: The folder for C or a Crazyflie's app, or the file for NIR.
        name: What the names in C begin with, in place of `controller`.
        world: The world in which `c-fixed` is scored, in place of the controller's own.
        overwrite: Replace files that exist.
    """
    require_known([to], TARGETS, "format")
    options = {option: each for option, each in {"name": name, "world": world}.items() if each is not None}
    for option in options:
        if to not in (takers := [form for form, target in TARGETS.items() if option in target.options]):
            raise SpikeloopError(MISPLACED[option].format(" or ".join(takers)))
    controller = load(controller)
    write = pkgutil.resolve_name(f"spikeloop.interop.{TARGETS[to].writer}")
    return write(controller, to, out, overwrite, **options)
