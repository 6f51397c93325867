"""From the command line to a call that is ready to make."""

import contextlib
import functools
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import tyro
from rich.text import Text

from spikeloop.cli.commands import check, evaluate, export, import_nir, new, play, report, train
from spikeloop.errors import SpikeloopError

COMMANDS: dict[str, Callable[..., int]] = {
    "new": new,
    "check": check,
    "train": train,
    "eval": evaluate,
    "play": play,
    "report": report,
    "export": export,
    "import": import_nir,
}


def parse(arguments: Sequence[str]) -> Callable[[], int]:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.extras.subcommand_cli_from_dict(
                {name: _deferred(command) for name, command in COMMANDS.items()},
                prog="spikeloop",
                description="Teach a small spiking neural network to control a machine.",
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        command = f"spikeloop {arguments[0]}" if arguments[0] in COMMANDS else "spikeloop"
        raise SpikeloopError(f"{_cause(complaint.getvalue())}. See `{command} --help`.") from None


def _deferred(command: Callable[..., int]) -> Callable[..., Any]:
    @functools.wraps(command)
    def bind(*positional: Any, **named: Any) -> Callable[[], int]:
        return functools.partial(command, *positional, **named)

    return bind


def _cause(box: str) -> str:
    """The first paragraph of tyro's message, on one line. Its box is drawn in Unicode or in dashes."""
    _, _, body = Text.from_ansi(box).plain.partition("\n")
    paragraph = re.split(r"───|---|\n[│ ]*\n", body.lstrip("- \n"))[0]
    return " ".join(paragraph.replace("│", " ").split()).rstrip(".")
