"""Arguments that several commands take."""

import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import spikeloop

WorldName = Annotated[Positional[str], arg(metavar="WORLD")]
ControllerName = Annotated[Positional[str], arg(metavar="CONTROLLER")]
OwnWorld = Annotated[str | None, arg(metavar="WORLD", help_behavior_hint="(default: its own)")]
Track = Annotated[Path | None, arg(metavar="FILE", help_behavior_hint="")]
Scale = Annotated[
    float | None,
    arg(metavar="X", help="Resize the track's line and widths: 0.1 for 1:10.", help_behavior_hint=""),
]
Resolution = Annotated[
    str | None, arg(metavar="24x12", help="The racer's camera, in columns and rows.", help_behavior_hint="")
]


def load_controller(name: str) -> "spikeloop.Controller":
    controller = spikeloop.load(name)
    if controller.origin.failure:
        print(f"Note: this controller's run did not learn: {controller.origin.failure}.", file=sys.stderr)
    return controller
