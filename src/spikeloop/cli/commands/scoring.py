"""Commands that score a controller, or show it."""

import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction, arg

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable
from spikeloop.cli import status
from spikeloop.cli.arguments import (
    ControllerName,
    OwnWorld,
    Scale,
    Track,
    load_controller,
)
from spikeloop.cli.field_flags import ImperfectionFlags, given_fields
from spikeloop.cli.results import Circumstances, print_results, print_stress
from spikeloop.core.imperfections import imperfections_for


def evaluate(
    controller: ControllerName,
    trial: Annotated[
        UseAppendAction[tuple[str, ...]], arg(metavar="NAME", help_behavior_hint="(default: all)")
    ] = (),
    track: Track = None,
    scale: Scale = None,
    silence: Annotated[int, arg(metavar="N")] = 0,
    seed: int = 0,
    world: OwnWorld = None,
    episodes: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: the trial's)")] = None,
    perfect: bool = False,
    sweep: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    values: Annotated[tuple[float, ...], arg(metavar="X [X ...]", help_behavior_hint="")] = (),
    simulator: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    json: bool = False,
    imperfection_fields: OmitArgPrefixes[ImperfectionFlags] = ImperfectionFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Score a controller in its world's trials, with the imperfections that it trained with.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        trial: The trial to run. Repeat the flag for several.
        track: A circuit's file for the racer to lap, or a folder of them.
        silence: Silence N random neurons, a new set in each episode.
        seed: Draw other cases. The benchmark's are those of seed 0.
        world: The built-in world or the Python file to score it in.
        episodes: Episodes in each trial.
        perfect: Leave out the imperfections that it trained with.
        sweep: Raise one imperfection until the controller breaks, as in action_delay or spread.mass.
        values: The values to sweep. With these, a parameter of the world can be swept too.
        simulator: Score it elsewhere: in rotorpy, or in a Gymnasium environment such as Pendulum-v1.
        json: Print the results as JSON.
    """
    loaded, changes = load_controller(controller), given_fields(imperfection_fields)
    if values and sweep is None:
        raise SpikeloopError("--values needs --sweep NAME.")
    if simulator is not None:
        if changes or sweep or silence or world or track or scale:
            raise SpikeloopError(
                "--simulator is used as it is: with no --world, --track, --silence, --sweep or imperfection."
            )
        scores = spikeloop.transfer(loaded, simulator, trial, seed=seed, episodes=episodes)
        print_results(Circumstances(loaded.origin.world, seed, simulator=simulator), scores, as_json=json)
        return status.OK

    flaws = imperfections_for({} if perfect else loaded.origin.recipe, changes).present()
    under = Circumstances(world or loaded.origin.world, seed, silence, flaws)
    options = {
        "world": world,
        "seed": seed,
        "silence": silence,
        "episodes": episodes,
        "perfect": perfect,
        "track": track,
        "scale": scale,
        **changes,
    }
    if sweep is None:
        print_results(under, spikeloop.evaluate(loaded, trial, **options), as_json=json)
    else:
        sweep = sweep.replace("-", "_")
        print_stress(under, sweep, spikeloop.stress(loaded, sweep, values, trial, **options), as_json=json)
    return status.OK


def play(
    controller: Annotated[
        Positional[str | None], arg(metavar="[CONTROLLER]", help_behavior_hint="(default: drone and racer)")
    ] = None,
    out: Annotated[Path | None, arg(metavar="PAGE.html", help_behavior_hint="")] = None,
    track: Track = None,
    scale: Scale = None,
    world: OwnWorld = None,
    overwrite: bool = False,
) -> int:
    """Open a page where the trained networks fly and drive.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        out: Write the page as one file that needs no network, and open nothing.
        track: A circuit's file for the racer to lap, or a folder of them.
        world: The built-in world or the Python file to run it in.
        overwrite: Replace the file if it exists.
    """
    loaded = None if controller is None else load_controller(controller)
    page = spikeloop.play(loaded, out, world=world, track=track, scale=scale, overwrite=overwrite)
    unseen = "" if out else " If no browser shows it, write it with --out page.html and open that."
    print(f"Wrote {page}.{unseen}", file=sys.stderr)
    return status.OK


def report(
    controller: ControllerName,
    out: Annotated[Path, arg(metavar="PAGE.html")] = Path("report.html"),
    world: OwnWorld = None,
    episodes: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: the trial's)")] = None,
    overwrite: bool = False,
) -> int:
    """Write a page on a controller's trials, learning, neurons, lesions and cost.

    Args:
        controller: A run's folder, a controller file, or a built-in world for the shipped one.
        out: The page. Its figures also go into PAGE-figures/, and its numbers into PAGE.json.
        world: The built-in world or the Python file to score it in.
        episodes: The most episodes in any trial or lesion, for a world that is slow.
        overwrite: Replace the files if they exist.
    """
    from spikeloop.viz.report import files_beside

    require_writable(out, overwrite=overwrite)
    print("Running the trials and the lesions, which takes up to a minute", file=sys.stderr)
    spikeloop.report(controller, out, world=world, episodes=episodes, overwrite=overwrite)
    numbers, figures = files_beside(out)
    print(f"Wrote {out}, with its numbers in {numbers} and its figures in {figures}.", file=sys.stderr)
    return status.OK
