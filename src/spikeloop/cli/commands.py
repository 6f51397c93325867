"""The subcommands. Their docstrings are the help."""

import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction, arg

import spikeloop
from spikeloop.cli import status
from spikeloop.cli.interrupt import farewell_on_interrupt
from spikeloop.cli.progress import ProgressDisplay
from spikeloop.cli.recipe_flags import RecipeFlags, recipe_changes
from spikeloop.cli.results import print_results

WorldName = Annotated[Positional[str], arg(metavar="WORLD")]
ControllerName = Annotated[Positional[str], arg(metavar="CONTROLLER")]


def train(
    world: WorldName,
    seed: int = 0,
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-SEED)")] = None,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    overwrite: bool = False,
    json: bool = False,
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Train a controller and score it. Repeat the command to resume a run that was stopped.

    Args:
        world: drone or racer.
        seed: The same seed gives the same controller on the same machine.
        out: The folder for controller.safetensors and metrics.jsonl.
        recipe: default or published.
        overwrite: Replace the run that is in the folder.
        json: Print the results as JSON.
    """
    out = out or Path("runs", f"{world}-{seed}")
    changes = recipe_changes(recipe_fields)
    farewell = f"Stopped. To resume, repeat the command{' without --overwrite' * overwrite}."
    with farewell_on_interrupt(farewell), ProgressDisplay() as display:
        run = spikeloop.train(
            world, seed=seed, recipe=recipe, out=out, overwrite=overwrite, watcher=display, **changes
        )
    print_results(run.controller.origin.world, run.scores, as_json=json)
    print(f"Saved in {out}: the controller of update {run.controller.origin.update}.", file=sys.stderr)
    if display.failure:
        print(display.failure, file=sys.stderr)
    return status.DID_NOT_LEARN if run.failure else status.OK


def evaluate(
    controller: ControllerName,
    trial: Annotated[
        UseAppendAction[tuple[str, ...]], arg(metavar="NAME", help_behavior_hint="(default: all)")
    ] = (),
    silence: Annotated[int, arg(metavar="N")] = 0,
    seed: int = 0,
    world: Annotated[str | None, arg(metavar="WORLD", help_behavior_hint="(default: its own)")] = None,
    json: bool = False,
) -> int:
    """Score a controller in its world's trials.

    Args:
        controller: A controller file, a run's folder, or drone or racer for the shipped one.
        trial: The trial to run. Repeat the flag for several.
        silence: Silence N random neurons, a new set in each episode.
        seed: Draw other cases. The benchmark's are those of seed 0.
        world: The built-in world to score it in.
        json: Print the results as JSON.
    """
    loaded = _load(controller)
    scores = spikeloop.evaluate(loaded, trial, world=world, seed=seed, silence=silence)
    print_results(world or loaded.origin.world, scores, as_json=json, seed=seed, silence=silence)
    return status.OK


def export(
    controller: ControllerName,
    to: Annotated[str, arg(metavar="FORMAT")],
    out: Annotated[str, arg(metavar="PATH")],
    overwrite: bool = False,
) -> int:
    """Write a controller for another tool.

    Args:
        controller: A controller file, a run's folder, or drone or racer for the shipped one.
        to: nir, the Neuromorphic Intermediate Representation.
        out: The file to write.
        overwrite: Replace the file if it exists.
    """
    spikeloop.export(_load(controller), to, out, overwrite=overwrite)
    print(f"Wrote {out}.", file=sys.stderr)
    return status.OK


def _load(name: str) -> "spikeloop.Controller":
    controller = spikeloop.load(name)
    if controller.origin.failure:
        print(f"Note: this controller's run did not learn: {controller.origin.failure}.", file=sys.stderr)
    return controller
