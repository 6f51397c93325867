"""Commands that score a controller, or show it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction, arg

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable
from spikeloop.cli import OK
from spikeloop.cli.flags import (
    ControllerName,
    Fitted,
    ImperfectionFlags,
    OwnWorld,
    TaskFlags,
    TaskGroup,
    given_fields,
    load_controller,
)
from spikeloop.cli.results import print_results, print_stress
from spikeloop.core.score_tables import Caption


def evaluate(
    controller: ControllerName,
    trial: Annotated[
        UseAppendAction[tuple[str, ...]], arg(metavar="NAME", help_behavior_hint="(default: all)")
    ] = (),
    silence: Annotated[int, arg(metavar="N")] = 0,
    seed: int = 0,
    world: OwnWorld = None,
    episodes: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: the trial's)")] = None,
    perfect: bool = False,
    fitted: Fitted = None,
    sweep: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    values: Annotated[tuple[float, ...], arg(metavar="X [X ...]", help_behavior_hint="")] = (),
    simulator: Annotated[str | None, arg(metavar="NAME", help_behavior_hint="")] = None,
    imperfect: bool = False,
    lqr: bool = False,
    json: bool = False,
    world_options: TaskGroup = TaskFlags(),  # noqa: B008 (it is frozen)
    imperfection_fields: OmitArgPrefixes[ImperfectionFlags] = ImperfectionFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Score a controller in its world's trials, with the imperfections that it trained with.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        trial: The trial to run. Repeat the flag for several.
        silence: Silence N random neurons, a new set in each episode.
        seed: Draw other cases. The benchmark's are those of seed 0.
        world: The built-in world, Python file or Gymnasium id to score it in.
        episodes: Episodes in each trial.
        perfect: Leave out the imperfections that it trained with.
        sweep: Raise one imperfection until the controller breaks, as in action_delay or spread.mass.
        values: The values to sweep. With these, a parameter of the world can be swept too.
        simulator: Score it elsewhere: in rotorpy, or in a Gymnasium environment such as Pendulum-v1.
        imperfect: In rotorpy, add the imperfections that it trained with.
        lqr: Also score a linear-quadratic regulator that sees the whole state.
        json: Print the results as JSON.
    """
    loaded, keywords = load_controller(controller), given_fields(world_options, imperfection_fields)
    if values and sweep is None:
        raise SpikeloopError("--values needs --sweep NAME.")
    if lqr and (sweep or simulator):
        raise SpikeloopError("--lqr cannot go with --sweep or --simulator.")
    if imperfect and (perfect or simulator is None):
        raise SpikeloopError("--imperfect needs --simulator rotorpy, and cannot go with --perfect.")
    if simulator is not None:
        if keywords or fitted or sweep or silence or world:
            raise SpikeloopError(
                "--simulator is used as it is: with no --world, --track, --silence, --sweep, --fitted or "
                "imperfection."
            )
        scores = spikeloop.transfer(
            loaded, simulator, trial, seed=seed, episodes=episodes, imperfect=imperfect
        )
        caption = Caption.as_trained(loaded.origin) if imperfect else Caption(loaded.origin.world)
        print_results(replace(caption, trial_seed=seed, simulator=simulator), scores, as_json=json)
        return OK

    from spikeloop.evaluation.lqr import NotLinearisable
    from spikeloop.evaluation.robustness import stress_points
    from spikeloop.evaluation.setup import Setup

    setup = Setup.of(loaded, world, keywords | {"fitted": fitted}, perfect=perfect)
    caption = Caption(world or loaded.origin.world, seed, silence, setup.imperfections.present())
    if sweep is None:
        scores = setup.scores(trial, seed=seed, silence=silence, episodes=episodes)
        try:
            baseline = setup.lqr(trial, seed=seed, episodes=episodes) if lqr else None
        except NotLinearisable as reason:
            baseline = None
            print(reason, file=sys.stderr)
        print_results(caption, scores, as_json=json, lqr=baseline)
    else:
        sweep = sweep.replace("-", "_")
        points = stress_points(setup, sweep, values, trial, seed=seed, silence=silence, episodes=episodes)
        print_stress(caption, sweep, points, as_json=json)
    return OK


def play(
    controller: Annotated[
        Positional[str | None], arg(metavar="[CONTROLLER]", help_behavior_hint="(default: drone and racer)")
    ] = None,
    out: Annotated[Path | None, arg(metavar="PAGE.html", help_behavior_hint="")] = None,
    world: OwnWorld = None,
    overwrite: bool = False,
    world_options: TaskGroup = TaskFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Open a page where the trained networks fly and drive.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        out: Write the page as one file that needs no network, and open nothing.
        world: The built-in world, Python file or Gymnasium id to run it in.
        overwrite: Replace the file if it exists.
    """
    loaded = None if controller is None else load_controller(controller)
    page = spikeloop.play(loaded, out, world=world, overwrite=overwrite, **given_fields(world_options))
    unseen = "" if out else " If no browser shows it, write it with --out page.html and open that."
    print(f"Wrote {page}.{unseen}", file=sys.stderr)
    return OK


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
        world: The built-in world, Python file or Gymnasium id to score it in.
        episodes: The most episodes in any trial or lesion, for a world that is slow.
        overwrite: Replace the files if they exist.
    """
    from spikeloop.viz.report import files_beside

    require_writable(out, overwrite=overwrite)
    print("Running the trials and the lesions, which takes up to a minute", file=sys.stderr)
    spikeloop.report(controller, out, world=world, episodes=episodes, overwrite=overwrite)
    numbers, figures = files_beside(out)
    print(f"Wrote {out}, with its numbers in {numbers} and its figures in {figures}.", file=sys.stderr)
    return OK
