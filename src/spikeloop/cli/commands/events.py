"""Commands for event files."""

import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, arg

import spikeloop
from spikeloop.cli import OK
from spikeloop.cli.flags import (
    ControllerName,
    ImperfectionFlags,
    OwnWorld,
    TaskFlags,
    TaskGroup,
    given_fields,
    load_controller,
)


def record(
    controller: ControllerName,
    out: Annotated[Path, arg(metavar="EVENTS.aedat4")],
    trial: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="(default: the first)")] = None,
    seed: int = 0,
    world: OwnWorld = None,
    perfect: bool = False,
    overwrite: bool = False,
    world_options: TaskGroup = TaskFlags(),  # noqa: B008 (it is frozen)
    imperfection_fields: OmitArgPrefixes[ImperfectionFlags] = ImperfectionFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Write the events of one drive, with its speed and actions in a table beside them.

    Args:
        controller: A racer's file, a run's folder, or racer for the shipped one.
        out: The event file. The table is NAME-drive.csv.
        trial: The trial whose first drive is recorded.
        seed: Draw another drive.
        world: The built-in world or the Python file to drive in.
        perfect: Leave out the imperfections that it trained with.
        overwrite: Replace the files if they exist.
    """
    done = spikeloop.record(
        load_controller(controller),
        out,
        trial=trial,
        seed=seed,
        world=world,
        perfect=perfect,
        overwrite=overwrite,
        **given_fields(world_options, imperfection_fields),
    )
    ending = " The car was lost off the road." * done.lost
    print(
        f"Wrote {done.events:,} events to {out}, and {done.steps:,} steps to {done.table}.{ending}",
        file=sys.stderr,
    )
    return OK


def replay(
    controller: ControllerName,
    events: Annotated[Positional[Path], arg(metavar="EVENTS")],
    out: Annotated[
        Path | None, arg(metavar="FILE.csv", help_behavior_hint="(default: NAME-actions.csv)")
    ] = None,
    speed: Annotated[float | None, arg(metavar="M/S", help_behavior_hint="")] = None,
    sensor: Annotated[str | None, arg(metavar="640x480", help_behavior_hint="")] = None,
    stream: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    least_share: Annotated[float | None, arg(metavar="X", help_behavior_hint="(default: 0.02)")] = None,
    overwrite: bool = False,
) -> int:
    """Feed a recording to a controller, in open loop, and write its actions and what it saw.

    Args:
        controller: A racer's file, a run's folder, or racer for the shipped one.
        events: An AEDAT4, EVT, DAT, ES or CSV file.
        out: The actions. The picture gets the same name, with .png.
        speed: A steady speed, in place of the table NAME-drive.csv beside the recording.
        sensor: The sensor's width and height, if the file does not state them.
        stream: The name or number of the camera to replay, if an AEDAT4 file holds several.
        least_share: A pixel fires on net events from this share of the sensor's pixels in it.
        overwrite: Replace the files if they exist.
    """
    pooling = {} if least_share is None else {"least_share": least_share}
    done = spikeloop.replay(
        load_controller(controller),
        events,
        out,
        speed=speed,
        sensor=sensor,
        stream=stream,
        overwrite=overwrite,
        **pooling,
    )
    print(
        f"Replayed {done.events:,} events in {done.steps:,} steps. Wrote {done.actions} and {done.picture}.",
        file=sys.stderr,
    )
    return OK
