"""Runs the command that was asked for, and turns a user's mistakes into short messages."""

import gc
import signal
import sys
import warnings
from collections.abc import Sequence

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import status
from spikeloop.cli.parsing import overview, parse


def main(arguments: Sequence[str]) -> int:
    if list(arguments) == ["--version"]:
        print(f"spikeloop {spikeloop.__version__}")
        return status.OK
    if not arguments or arguments[0] in ("-h", "--help"):
        print(overview())
        return status.OK
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            return parse(arguments)()
    except (SpikeloopError, OSError) as error:
        print(f"spikeloop: {error}", file=sys.stderr)
        return status.BAD_INPUT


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
