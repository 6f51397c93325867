"""The subcommands. Their docstrings are the help."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction, arg

import spikeloop
from spikeloop.cli import status
from spikeloop.cli.field_flags import ImperfectionFlags, RecipeFlags, given_fields
from spikeloop.cli.interrupt import farewell_on_interrupt
from spikeloop.cli.progress import ProgressDisplay
from spikeloop.cli.results import Circumstances, print_checkup, print_results, print_sweep
from spikeloop.errors import SpikeloopError
from spikeloop.files import require_writable
from spikeloop.imperfections import imperfections_for

WorldName = Annotated[Positional[str], arg(metavar="WORLD")]
ControllerName = Annotated[Positional[str], arg(metavar="CONTROLLER")]
OwnWorld = Annotated[str | None, arg(metavar="WORLD", help_behavior_hint="(default: its own)")]


def new(file: Annotated[Positional[Path], arg(metavar="FILE.py")], overwrite: bool = False) -> int:
    """Write a small world that trains as it stands, for you to change.

    Args:
        file: The file to write.
        overwrite: Replace the file if it exists.
    """
    spikeloop.new(file, overwrite=overwrite)
    name = shlex.quote(str(file))
    print(f"Wrote {file}. Next: spikeloop check {name}, then spikeloop train {name}", file=sys.stderr)
    return status.OK


def check(
    world: WorldName,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    json: bool = False,
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Find what would waste a run, and show how the gradient grows with the window.

    Args:
        world: drone, racer, quadrotor or a Python file.
        recipe: The recipe that you would train with.
        json: Print the results as JSON.
    """
    checkup = spikeloop.check(world, recipe=recipe, **given_fields(recipe_fields))
    print_checkup(checkup, as_json=json)
    return status.OK if checkup.passed else status.FAILED


def train(
    world: WorldName,
    seed: int = 0,
    out: Annotated[Path | None, arg(metavar="DIR", help_behavior_hint="(default: runs/WORLD-SEED)")] = None,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    start_from: Annotated[str | None, arg(metavar="CONTROLLER", help_behavior_hint="")] = None,
    overwrite: bool = False,
    json: bool = False,
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Train a controller and score it. Repeat the command to resume a run that was stopped.

    Args:
        world: drone, racer, quadrotor or a Python file.
        seed: The same seed gives the same controller on the same machine.
        out: The folder for controller.safetensors and metrics.jsonl.
        recipe: default, tough, non-spiking, or published for the drone and the racer.
        start_from: Train this controller further, in place of a new one.
        overwrite: Replace the run that is in the folder.
        json: Print the results as JSON.
    """
    short_name = re.sub(r"\.py(:|$)", "-", Path(world).name, flags=re.IGNORECASE).removesuffix("-")
    out = out or Path("runs", f"{short_name}-{seed}")
    changes = given_fields(recipe_fields)
    display = ProgressDisplay()

    def farewell() -> str:
        # Until the updates begin, the folder still holds the run that is to be replaced.
        return (
            f"Stopped. To resume, repeat the command{' without --overwrite' * (overwrite and display.begun)}."
        )

    with farewell_on_interrupt(farewell), display:
        run = spikeloop.train(
            world,
            seed=seed,
            recipe=recipe,
            start_from=start_from,
            out=out,
            overwrite=overwrite,
            watcher=display,
            **changes,
        )
    origin = run.controller.origin
    flaws = imperfections_for(origin.recipe).present()
    print_results(Circumstances(origin.world, imperfections=flaws), run.scores, as_json=json)
    before = "update 0, as no later one beat it" if start_from else "the short run that chose the window"
    kept = f"update {origin.update}" if origin.update else before
    print(f"Saved in {out}: the controller of {kept}.", file=sys.stderr)
    if display.failure:
        print(display.failure, file=sys.stderr)
    return status.FAILED if run.failure else status.OK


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
    loaded, changes = _load(controller), given_fields(imperfection_fields)
    if values and sweep is None:
        raise SpikeloopError("--values needs --sweep NAME.")
    if simulator is not None:
        if changes or sweep or silence or world:
            raise SpikeloopError(
                "--simulator is used as it is: with no --world, --silence, --sweep or imperfection."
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
        **changes,
    }
    if sweep is None:
        print_results(under, spikeloop.evaluate(loaded, trial, **options), as_json=json)
    else:
        sweep = sweep.replace("-", "_")
        print_sweep(under, sweep, spikeloop.stress(loaded, sweep, values, trial, **options), as_json=json)
    return status.OK


def play(
    controller: Annotated[
        Positional[str | None], arg(metavar="[CONTROLLER]", help_behavior_hint="(default: drone and racer)")
    ] = None,
    out: Annotated[Path | None, arg(metavar="PAGE.html", help_behavior_hint="")] = None,
    world: OwnWorld = None,
    overwrite: bool = False,
) -> int:
    """Open a page where the trained networks fly and drive.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        out: Write the page as one file that needs no network, and open nothing.
        world: The built-in world or the Python file to run it in.
        overwrite: Replace the file if it exists.
    """
    loaded = None if controller is None else _load(controller)
    page = spikeloop.play(loaded, out, world=world, overwrite=overwrite)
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
    from spikeloop.reporting import files_beside

    require_writable(out, overwrite=overwrite)
    print("Running the trials and the lesions, which takes up to a minute", file=sys.stderr)
    spikeloop.report(controller, out, world=world, episodes=episodes, overwrite=overwrite)
    numbers, figures = files_beside(out)
    print(f"Wrote {out}, with its numbers in {numbers} and its figures in {figures}.", file=sys.stderr)
    return status.OK


def export(
    controller: ControllerName,
    to: Annotated[str, arg(metavar="FORMAT")],
    out: Annotated[str, arg(metavar="PATH")],
    name: Annotated[str | None, arg(metavar="PREFIX", help_behavior_hint="(default: controller)")] = None,
    world: OwnWorld = None,
    overwrite: bool = False,
) -> int:
    """Write a controller for a microcontroller or another spiking tool, and check it.

    Args:
        controller: A controller file, a run's folder, or a built-in world for the shipped one.
        to: c, c-fixed, nir, nir-norse or nir-snntorch.
        out: The folder for C, or the file for NIR.
        name: What the names in C begin with.
        world: The built-in world or the Python file in which to score c-fixed.
        overwrite: Replace the files if they exist.
    """
    loaded = _load(controller)
    if to == "c-fixed":
        print("Rounding, and scoring the result in closed loop", file=sys.stderr)
    result = spikeloop.export(loaded, to, out, name=name, world=world, overwrite=overwrite)
    if result.scores:
        flaws = imperfections_for(loaded.origin.recipe).present()
        print_results(Circumstances(loaded.origin.world, imperfections=flaws), result.scores, as_json=False)
    print(f"Wrote {', '.join(map(str, result.files))}. {result.check}", file=sys.stderr)
    return status.OK


def import_nir(
    graph: Annotated[Positional[Path], arg(metavar="GRAPH.nir")],
    world: Annotated[str, arg(metavar="WORLD")],
    out: Annotated[Path, arg(metavar="FILE")],
    discretisation: Annotated[str | None, arg(metavar="euler|exact", help_behavior_hint="")] = None,
    dt: Annotated[float | None, arg(metavar="SECONDS", help_behavior_hint="")] = None,
    overwrite: bool = False,
) -> int:
    """Turn a NIR graph from any tool into a controller.

    Args:
        graph: A chain of Affine or Linear, LIF and LI nodes.
        world: drone, racer, quadrotor or a Python file.
        out: The controller file to write.
        discretisation: How the tool that wrote the graph steps it. Our own files say.
        dt: That tool's time step, of which the graph takes one in each step of the world.
        overwrite: Replace the file if it exists.
    """
    spikeloop.import_nir(graph, world, discretisation=discretisation, dt=dt, out=out, overwrite=overwrite)
    print(f"Wrote {out}. Next: spikeloop eval {shlex.quote(str(out))}", file=sys.stderr)
    return status.OK


def _load(name: str) -> "spikeloop.Controller":
    controller = spikeloop.load(name)
    if controller.origin.failure:
        print(f"Note: this controller's run did not learn: {controller.origin.failure}.", file=sys.stderr)
    return controller
