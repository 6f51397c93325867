"""Commands that train."""

import re
import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, UseAppendAction, arg

import spikeloop
from spikeloop.cli import status
from spikeloop.cli.arguments import (
    Resolution,
    Scale,
    Track,
    WorldName,
)
from spikeloop.cli.cluster import ClusterFlags, joined
from spikeloop.cli.field_flags import RecipeFlags, given_fields, grid_of
from spikeloop.cli.interrupt import farewell_on_interrupt
from spikeloop.cli.progress import ProgressDisplay
from spikeloop.cli.results import Circumstances, print_results
from spikeloop.cli.sweep_results import print_sweep, tell_of
from spikeloop.core.imperfections import imperfections_for


def train(
    world: WorldName,
    seed: int = 0,
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-SEED)")] = None,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    start_from: Annotated[str | None, arg(metavar="CONTROLLER", help_behavior_hint="")] = None,
    track: Track = None,
    scale: Scale = None,
    resolution: Resolution = None,
    devices: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: as many as pay)")] = None,
    overwrite: bool = False,
    json: bool = False,
    cluster: OmitArgPrefixes[ClusterFlags] = ClusterFlags(),  # noqa: B008 (it is frozen)
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Train a controller and score it. Repeat the command to resume a run that was stopped.

    Args:
        world: drone, racer, quadrotor or a Python file.
        seed: The same seed gives the same controller on the same machine.
        out: The folder for controller.safetensors and metrics.jsonl.
        recipe: default, tough, non-spiking, published for the drone and the racer, or noisy for the racer.
        start_from: Train this controller further, in place of a new one.
        track: A circuit's file for the racer to train on, or a folder of them.
        devices: The cores or GPUs of each process that share the batch.
        overwrite: Replace the run that is in the folder.
        json: Print the results as JSON.
    """
    out = out or Path("runs", f"{_short_name(world)}-{seed}")
    changes = given_fields(recipe_fields)
    display = ProgressDisplay()

    def farewell() -> str:
        # Until the updates begin, the folder still holds the run that is to be replaced.
        return (
            f"Stopped. To resume, repeat the command{' without --overwrite' * (overwrite and display.begun)}."
        )

    with farewell_on_interrupt(farewell), joined(cluster, devices) as lead, display:
        if not lead:
            display.silence()
        run = spikeloop.train(
            world,
            seed=seed,
            recipe=recipe,
            start_from=start_from,
            out=out,
            overwrite=overwrite,
            watcher=display,
            track=track,
            scale=scale,
            resolution=resolution,
            devices=devices,
            **changes,
        )
    if not lead:
        return status.FAILED if run.failure else status.OK
    origin = run.controller.origin
    flaws = imperfections_for(origin.recipe).present()
    print_results(Circumstances(origin.world, imperfections=flaws), run.scores, as_json=json)
    before = "update 0, as no later one beat it" if start_from else "the short run that chose the window"
    kept = f"update {origin.update}" if origin.update else before
    print(f"Saved in {out}: the controller of {kept}.", file=sys.stderr)
    if display.failure:
        print(display.failure, file=sys.stderr)
    return status.FAILED if run.failure else status.OK


def sweep(
    world: WorldName,
    seeds: Annotated[int, arg(metavar="N")],
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-sweep)")] = None,
    grid: Annotated[
        UseAppendAction[tuple[tuple[str, ...], ...]], arg(metavar="FIELD=A,B [...]", help_behavior_hint="")
    ] = (),
    first_seed: Annotated[int, arg(metavar="N")] = 0,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    track: Track = None,
    scale: Scale = None,
    resolution: Resolution = None,
    workers: Annotated[
        int | None, arg(metavar="N", help_behavior_hint="(default: one a core or GPU)")
    ] = None,
    json: bool = False,
    cluster: OmitArgPrefixes[ClusterFlags] = ClusterFlags(),  # noqa: B008 (it is frozen)
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Train many seeds, at every setting of a grid. Repeat the command to resume a sweep that was stopped.

    Args:
        world: drone, racer, quadrotor or a Python file.
        seeds: How many seeds for each setting.
        out: The folder for all the runs.
        grid: Recipe fields and their values, as in learning_rate=0.01,0.02 hidden=32,64+64 weights.tilt=0,1.
        first_seed: The seeds count up from this.
        recipe: The recipe that the grid and the other flags change.
        track: A circuit's file for the racer to train on, or a folder of them.
        workers: Runs at a time, in each process.
        json: Print the results as JSON.
    """
    out = out or Path("runs", f"{_short_name(world)}-sweep")
    settings, changes = grid_of(grid), given_fields(recipe_fields)
    with farewell_on_interrupt(lambda: "Stopped. To resume, repeat the command."), joined(cluster) as lead:
        print(f"Training into {out}", file=sys.stderr)
        result = spikeloop.sweep(
            world,
            seeds=range(first_seed, first_seed + seeds),
            out=out,
            grid=settings,
            recipe=recipe,
            workers=workers,
            track=track,
            scale=scale,
            resolution=resolution,
            ended=tell_of,
            **changes,
        )
    if lead:
        print_sweep(result, as_json=json)
    if not any(run.scores for run in result.runs):
        return status.BAD_INPUT
    return status.FAILED if any(run.failure for run in result.runs) else status.OK


def _short_name(world: str) -> str:
    return re.sub(r"\.py(:|$)", "-", Path(world).name, flags=re.IGNORECASE).removesuffix("-")
