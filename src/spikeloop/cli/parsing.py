"""From the command line to a call that is ready to make."""

import contextlib
import functools
import importlib
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from spikeloop._util.errors import SpikeloopError

COMMANDS = {
    "new": ("worlds.new", "Write a small world that trains as it stands."),
    "check": ("worlds.check", "Find what would waste a run."),
    "train": ("training.train", "Train a controller and score it."),
    "sweep": ("training.sweep", "Train many seeds, at every setting of a grid."),
    "eval": ("scoring.evaluate", "Score a controller."),
    "play": ("scoring.play", "Watch a controller in a browser."),
    "report": ("scoring.report", "Write a page on a controller's trials, neurons and cost."),
    "record": ("events.record", "Write a drive as an event file."),
    "replay": ("events.replay", "Feed an event file to a controller."),
    "export": ("exchange.export", "Write a controller for a microcontroller or another spiking tool."),
    "import": ("exchange.import_nir", "Turn a NIR graph into a controller."),
}
"""Where each is in `commands`, and a line for the help. Only the one that is asked for is imported."""


def overview() -> str:
    lines = "\n".join(f"  {name:8}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: spikeloop COMMAND [--help]\n\nTeach a small spiking neural network to control a machine.\n\n"
        f"{lines}"
    )


def parse(arguments: Sequence[str]) -> Callable[[], int]:
    name, *rest = arguments
    if name not in COMMANDS:
        raise SpikeloopError(
            f"Unknown command {name!r}. Choose from: {', '.join(COMMANDS)}. See `spikeloop --help`."
        )
    import tyro

    module, function = COMMANDS[name][0].split(".")
    command = getattr(importlib.import_module(f"spikeloop.cli.commands.{module}"), function)
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                _deferred(command),
                prog=f"spikeloop {name}",
                args=rest,
                config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        raise SpikeloopError(f"{_cause(complaint.getvalue())}. See `spikeloop {name} --help`.") from None


def _deferred(command: Callable[..., int]) -> Callable[..., Any]:
    @functools.wraps(command)
    def bind(*positional: Any, **named: Any) -> Callable[[], int]:
        return functools.partial(command, *positional, **named)

    return bind


def _cause(box: str) -> str:
    """The first paragraph of tyro's message, on one line. Its box is drawn in Unicode or in dashes."""
    from rich.text import Text

    _, _, body = Text.from_ansi(box).plain.partition("\n")
    paragraph = re.split(r"───|---|\n[│ ]*\n", body.lstrip("- \n"))[0]
    return " ".join(paragraph.replace("│", " ").split()).rstrip(".")
