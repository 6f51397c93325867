"""Parses the command line, runs the command, and turns a user's mistakes into short messages."""

import contextlib
import functools
import gc
import importlib
import io
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import BAD_INPUT, OK

COMMANDS = {
    "new": ("worlds.new", "Write a small world that trains as it stands."),
    "check": ("worlds.check", "Find what would waste a run."),
    "fit": ("fitting.fit", "Find a world's parameters from a machine's log."),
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


def main(arguments: Sequence[str]) -> int:
    if list(arguments) == ["--version"]:
        print(f"spikeloop {spikeloop.__version__}")
        return OK
    if not arguments or arguments[0] in ("-h", "--help"):
        print(overview())
        return OK
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            return parse(arguments)()
    except (SpikeloopError, OSError) as error:
        print(f"spikeloop: {error}", file=sys.stderr)
        return BAD_INPUT


def _show_note(message: Warning | str, *_: object, **__: object) -> None:
    from rich.text import Text

    # Gymnasium colours its warnings, even in a log.
    print(f"Note: {Text.from_ansi(str(message)).plain}", file=sys.stderr)


def run_process() -> int:
    """The entry point. As with any Unix tool, Ctrl-C or a closed pipe ends the process on the spot."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # Importing and tracing make millions of objects that stay, and the usual pace of collecting rescans them.
    gc.set_threshold(100_000)
    result = main(sys.argv[1:])
    gc.freeze()
    return result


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


def _deferred(command: Callable[..., int]) -> Callable[..., Callable[[], int]]:
    @functools.wraps(command)
    def bind(*positional: object, **named: object) -> Callable[[], int]:
        return functools.partial(command, *positional, **named)

    return bind


def _cause(box: str) -> str:
    """The first paragraph of tyro's message, on one line. Its box is drawn in Unicode or in dashes."""
    from rich.text import Text

    _, _, body = Text.from_ansi(box).plain.partition("\n")
    paragraph = re.split(r"───|---|\n[│ ]*\n", body.lstrip("- \n"))[0]
    return " ".join(paragraph.replace("│", " ").split()).rstrip(".")
