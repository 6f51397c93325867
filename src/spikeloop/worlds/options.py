"""The options of the built-in worlds, declared once for keywords and flags. Nothing here needs JAX."""

from os import PathLike
from pathlib import Path
from typing import Annotated, TypedDict, get_type_hints

from spikeloop.core.option import Option


class TaskOptions(TypedDict, total=False):
    """The options that a trained controller can be run with too."""

    track: Annotated[
        str | PathLike[str] | None,
        Option(
            "A circuit's file for the racer, or a folder of them.",
            "FILE",
            Path,
            parameter="circuits",
            trial="track",
        ),
    ]
    scale: Annotated[float | None, Option("Resize the track's line and widths: 0.1 for 1:10.", "X", float)]


class WorldOptions(TaskOptions, total=False):
    """All the options, which training takes."""

    resolution: Annotated[
        tuple[int, int] | str | None,
        Option("The racer's camera, in columns and rows.", "24x12", recorded=True),
    ]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(WorldOptions, include_extras=True).items()
}
