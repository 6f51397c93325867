"""The command that fits a world to a log."""

import shlex
import sys
from itertools import chain, count
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

import spikeloop
from spikeloop._util.display import print_blocks
from spikeloop._util.errors import SpikeloopError
from spikeloop.cli import OK
from spikeloop.cli.flags import Pairs, WorldName, name_and_number, short_name
from spikeloop.fitting.result import blocks_of, plot_beside


def fit(
    world: WorldName,
    log: Annotated[Positional[Path], arg(metavar="LOG.csv")],
    others: Annotated[Positional[tuple[Path, ...]], arg(metavar="[LOG.csv ...]", help_behavior_hint="")] = (),
    parameters: Annotated[Pairs, arg(metavar="NAME[=START] [...]", help_behavior_hint="(required)")] = (),
    known: Annotated[Pairs, arg(metavar="NAME=VALUE [...]", help_behavior_hint="")] = (),
    columns: Annotated[Pairs, arg(metavar="NAME=HEADING [...]", help_behavior_hint="")] = (),
    rate: Annotated[float | None, arg(metavar="HZ", help_behavior_hint="")] = None,
    out: Annotated[
        Path | None, arg(metavar="FIT.json", help_behavior_hint="(default: a new runs/WORLD-fit-N.json)")
    ] = None,
    json: bool = False,
    overwrite: bool = False,
) -> int:
    """Find a world's parameters from a log of its readings and actions.

    Args:
        log: A table with a column for the time, for each action, and for some of the readings.
        others: Further logs of the same machine.
        parameters: Those to find: the world's, action_delay, action_lag or dead_band.
        known: Values of others that differ from the world's.
        columns: The log's heading for a reading, an action or the time, where that is not its name.
        rate: Rows per second, in place of a column of times.
        out: The file for the result, which train and eval take with --fitted. The plot goes beside it.
        json: Print the result as JSON.
        overwrite: Replace the files if they exist.
    """
    out = out or _new_file(short_name(world))
    result = spikeloop.fit(
        world,
        [log, *others],
        dict(name_and_number(each) if "=" in each else (each, None) for each in chain(*parameters)),
        known=dict(map(name_and_number, chain(*known))),
        columns=dict(map(_name_and_heading, chain(*columns))),
        rate=rate,
        out=out,
        overwrite=overwrite,
    )
    if json:
        print(result.model_dump_json(indent=2))
        print(*result.problems, sep="\n", end="\n" * bool(result.problems), file=sys.stderr)
    else:
        print_blocks(blocks_of(result))
    advice = f" Next: spikeloop train {shlex.join([world, '--fitted', str(out)])}" * (not result.problems)
    sys.stdout.flush()
    print(f"Wrote {out} and {plot_beside(out)}.{advice}", file=sys.stderr)
    return OK


def _new_file(world: str) -> Path:
    """Fits are tried one after another, and none replaces an earlier one."""
    paths = (Path("runs", f"{world}-fit-{number}.json") for number in count(1))
    return next(each for each in paths if not (each.exists() or plot_beside(each).exists()))


def _name_and_heading(text: str) -> tuple[str, str]:
    name, _, heading = text.partition("=")
    if not heading:
        raise SpikeloopError(f"Expected a name and a heading, as in angle=pitch, but got {text!r}.")
    return name, heading
