"""Commands that train."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, Positional, arg

import spikeloop
from spikeloop.cli import BAD_INPUT, FAILED, OK
from spikeloop.cli.cluster import ClusterFlags, joined
from spikeloop.cli.flags import (
    Fitted,
    Pairs,
    RecipeFlags,
    WorldFlags,
    WorldName,
    given_fields,
    grid_of,
    short_name,
)
from spikeloop.cli.progress import ProgressDisplay, farewell_on_interrupt
from spikeloop.cli.results import print_results, print_sweeps, tell_of
from spikeloop.core.score_tables import Caption


@dataclass(frozen=True)
class TrainingFlags:
    """The arguments that `train` and `sweep` share."""

    recipe: Annotated[str, arg(metavar="NAME")] = "default"
    """default, memory, tough, non-spiking, or another that the world has, such as published or noisy."""
    fitted: Fitted = None
    json: bool = False
    """Print the results as JSON."""
    tensorboard: bool = False
    """Also write each run's curves for TensorBoard, into its folder."""
    world_options: Annotated[OmitArgPrefixes[WorldFlags], arg(name="world")] = field(
        default_factory=WorldFlags
    )
    cluster: OmitArgPrefixes[ClusterFlags] = field(default_factory=ClusterFlags)
    recipe_fields: OmitArgPrefixes[RecipeFlags] = field(default_factory=RecipeFlags)

    def keywords(self) -> dict[str, Any]:
        fields = given_fields(self.world_options, self.recipe_fields)
        return {"recipe": self.recipe, "fitted": self.fitted, "tensorboard": self.tensorboard, **fields}


def train(
    world: WorldName,
    shared: Annotated[TrainingFlags, arg(name="")],
    seed: int = 0,
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-SEED)")] = None,
    start_from: Annotated[str | None, arg(metavar="CONTROLLER", help_behavior_hint="")] = None,
    devices: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: as many as pay)")] = None,
    overwrite: bool = False,
) -> int:
    """Train a controller and score it. Repeat the command to resume a run that was stopped.

    Args:
        seed: The same seed gives the same controller on the same machine.
        out: The folder for controller.safetensors and metrics.jsonl.
        start_from: Train this controller further, in place of a new one.
        devices: The cores or GPUs of each process that share the batch.
        overwrite: Replace the run that is in the folder.
    """
    out = out or Path("runs", f"{short_name(world)}-{seed}")
    keywords, display = shared.keywords(), ProgressDisplay()

    def farewell() -> str:
        # Until the updates begin, the folder still holds the run that is to be replaced.
        replaced = overwrite and display.total is not None
        return f"Stopped. To resume, repeat the command{' without --overwrite' * replaced}."

    with farewell_on_interrupt(farewell), joined(shared.cluster, devices) as lead, display:
        if not lead:
            display.silence()
        run = spikeloop.train(
            world,
            seed=seed,
            start_from=start_from,
            out=out,
            overwrite=overwrite,
            watcher=display,
            devices=devices,
            **keywords,
        )
    if not lead:
        return FAILED if run.failure else OK
    origin = run.controller.origin
    print_results(
        Caption.as_trained(origin), run.scores, as_json=shared.json, lqr=run.lqr, verdict=run.verdict
    )
    if measured := str(run.verdict):
        print(measured, file=sys.stderr if shared.json else sys.stdout, flush=True)
    before = "update 0, as no later one beat it" if start_from else "the short run that chose the window"
    kept = f"update {origin.update}" if origin.update else before
    print(f"Saved in {out}: the controller of {kept}.", file=sys.stderr)
    if display.failure:
        print(display.failure, file=sys.stderr)
    return FAILED if run.failure else OK


def sweep(
    world: WorldName,
    others: Annotated[Positional[tuple[str, ...]], arg(metavar="[WORLD ...]", help_behavior_hint="")],
    shared: Annotated[TrainingFlags, arg(name="")],
    seeds: Annotated[int, arg(metavar="N")],
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-sweep)")] = None,
    grid: Annotated[Pairs, arg(metavar="FIELD=A,B [...]", help_behavior_hint="")] = (),
    first_seed: Annotated[int, arg(metavar="N")] = 0,
    workers: Annotated[
        int | None, arg(metavar="N", help_behavior_hint="(default: one a core or GPU)")
    ] = None,
) -> int:
    """Train many seeds, at every setting of a grid. Repeat the command to resume a sweep that was stopped.

    Args:
        others: Further worlds. Each world then gets a subfolder, and one table compares them.
        seeds: How many seeds for each setting.
        out: The folder for all the runs.
        grid: Recipe fields and their values, as in learning_rate=0.01,0.02 hidden=32,64+64 weights.tilt=0,1.
        first_seed: The seeds count up from this.
        workers: Runs at a time, in each process.
    """
    worlds = [world, *others]
    out = out or Path("runs", f"{'+'.join(map(short_name, worlds))}-sweep")
    settings, keywords = grid_of(grid), shared.keywords()
    with (
        farewell_on_interrupt(lambda: "Stopped. To resume, repeat the command."),
        joined(shared.cluster) as lead,
    ):
        print(f"Training into {out}", file=sys.stderr)
        result = spikeloop.sweep(
            worlds if others else world,
            seeds=range(first_seed, first_seed + seeds),
            out=out,
            grid=settings,
            workers=workers,
            ended=tell_of,
            **keywords,
        )
    sweeps = list(result.sweeps.values()) if isinstance(result, spikeloop.Comparison) else [result]
    if lead:
        print_sweeps(sweeps, as_json=shared.json)
    runs = [run for each in sweeps for run in each.runs]
    if not any(run.scores for run in runs):
        return BAD_INPUT
    return FAILED if any(run.failure for run in runs) else OK
