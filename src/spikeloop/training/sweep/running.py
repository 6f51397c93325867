"""A sweep from start to end: plan every world, claim the folders, and deal out the runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Unpack, overload
from urllib.parse import quote

import numpy as np

from spikeloop._util.compiling import training_context
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json
from spikeloop.core.recipe import Recipe
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.world import World
from spikeloop.evaluation.cost_trial import has_goal, main_trial, trials_of
from spikeloop.evaluation.operation_counts import OperationCounter
from spikeloop.training.distribution import distribution_for
from spikeloop.training.folder import locked
from spikeloop.training.job import identify
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.training.notebook import notebook_bar
from spikeloop.training.programs import ProgramCache
from spikeloop.training.sweep.outcomes import Comparison, Outcome, Sweep
from spikeloop.training.sweep.plan import (
    PLAN_NAME,
    Grid,
    as_begun,
    hold_to_plan,
    note_kept_recipes,
    plan,
    write_plan,
)
from spikeloop.training.sweep.workers import SweepProgress, SweptWorld, Task, Workers, worker_devices
from spikeloop.training.tensorboard import require_tensorboardx
from spikeloop.worlds import WorldSource, find_world, open_world


@overload
def sweep(  # type: ignore[overload-overlap]  # A string is a sequence too.
    world: WorldSource,
    *,
    seeds: int | Sequence[int],
    out: str | PathLike[str],
    grid: Grid | None = None,
    recipe: str | Recipe = "default",
    workers: int | None = None,
    ended: Callable[[Outcome, int], None] | None = None,
    tensorboard: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> Sweep: ...


@overload
def sweep(
    world: Sequence[WorldSource],
    *,
    seeds: int | Sequence[int],
    out: str | PathLike[str],
    grid: Grid | None = None,
    recipe: str | Recipe = "default",
    workers: int | None = None,
    ended: Callable[[Outcome, int], None] | None = None,
    tensorboard: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> Comparison: ...


def sweep(
    world: WorldSource | Sequence[WorldSource],
    *,
    seeds: int | Sequence[int],
    out: str | PathLike[str],
    grid: Grid | None = None,
    recipe: str | Recipe = "default",
    workers: int | None = None,
    ended: Callable[[Outcome, int], None] | None = None,
    tensorboard: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> Sweep | Comparison:
    """Train every seed at every setting of a grid.

    Args:
        world: As for `train`. With a list of them, each is swept in a subfolder of its name.
        seeds: How many, counted from 0, or a list of them.
        out: The folder for all the runs. Those that are there are kept or resumed.
        grid: Fields of the recipe and their values, as in `{"learning_rate": [0.01, 0.02]}`.
        recipe: The recipe that the grid and the keywords change, or its name.
        workers: How many runs go at once in each process. By default, one for each core or GPU.
        ended: Hears of each of this process's runs as it ends, and of how many are left. Without it, a
            notebook shows a progress bar.
        tensorboard: Also write each run's curves for TensorBoard, into its folder.
        **keywords: Fields of the recipe to change, and the world's own options.

    Returns:
        A `Sweep`, or for a list of worlds a `Comparison`.
    """
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 256):
        raise SpikeloopError(f"The workers must be a whole number from 1 to 256, not {workers!r}.")
    if tensorboard:
        require_tensorboardx()
    sources: Sequence[WorldSource]
    if isinstance(world, Sequence) and not isinstance(world, str):
        sources, several = world, True
    else:
        sources, several = [world], False
    distribution, folder, grid = distribution_for(None), Path(out), grid or {}
    seeds = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    with training_context(), ExitStack() as stack:
        devices = worker_devices(workers)

        def planned(source: WorldSource) -> SweptWorld:
            plain = find_world(source)
            with _naming_the_world(plain, several):
                found, changes = open_world(plain, keywords)
                asked = plan(found, recipe, changes, grid, seeds)
                subfolder = Path(quote(found.name, safe="").replace(".", "%2E") if several else "")
                runs = as_begun(folder / subfolder, found, recipe if isinstance(recipe, str) else None, asked)
                identity, file = identify(source, plain, found)
            at_once = min(devices.count(devices[0]), len(distribution.own_share(runs)) * len(sources))
            programs = ProgramCache(found, concurrent_runs=max(1, at_once))
            return SweptWorld(
                found, identity, file, subfolder, asked, runs, programs, OperationCounter(found)
            )

        worlds = list(map(planned, sources))
        if several:
            _require_own_subfolders(folder, worlds)
        for each in worlds:
            distribution.require_agreement(_settings_of(each, len(worlds)), each.identity)
        distribution.on_the_lead(lambda: _claim_folders(folder, worlds, stack))
        for each in worlds:
            note_kept_recipes(folder / each.subfolder, each.asked, each.runs)

        share = distribution.own_share([Task(each, run) for each in worlds for run in each.runs])
        progress = SweepProgress(len(share), ended, stack.enter_context(notebook_bar(wanted=ended is None)))
        outcomes = iter(Workers(folder, devices, progress, tensorboard).run_all(share, distribution))
    sweeps = [_sweep_of(each, list(islice(outcomes, len(each.runs))), grid) for each in worlds]
    return Comparison({each.world: each for each in sweeps}) if several else sweeps[0]


@contextmanager
def _naming_the_world(world: World, several: bool) -> Iterator[None]:
    try:
        yield
    except SpikeloopError as error:
        if several:
            raise SpikeloopError(
                f"In the world {getattr(world, 'name', type(world).__name__)}: {error}"
            ) from error
        raise


def _require_own_subfolders(folder: Path, worlds: Sequence[SweptWorld]) -> None:
    if not worlds:
        raise SpikeloopError("A sweep needs at least one world.")
    # Some file systems ignore case.
    names = [each.world.name.casefold() for each in worlds]
    if twice := [each.world.name for each in worlds if names.count(each.world.name.casefold()) > 1]:
        raise SpikeloopError(f"Two of the worlds are named {twice[0]!r}. Give each a `name` of its own.")
    if (folder / PLAN_NAME).exists():
        raise SpikeloopError(f"{folder} holds a sweep of one world. Choose another --out.")


def _settings_of(swept: SweptWorld, worlds: int) -> Mapping[str, Json]:
    """What the processes of a cluster must agree on."""
    recipes = {f"recipe at {run.setting}": run.recipe.model_dump_json() for run in swept.runs}
    return recipes | {"seeds": sorted({run.seed for run in swept.runs}), "number of worlds": worlds}


def _claim_folders(folder: Path, worlds: Sequence[SweptWorld], locks: ExitStack) -> None:
    """No plan is written until every world's is accepted."""
    plans = {}
    for each in worlds:
        own = folder / each.subfolder
        locks.enter_context(locked(own))
        plans[own] = hold_to_plan(own, each.programs, each.identity, each.runs)
    for own, contents in plans.items():
        write_plan(own, contents)


def _sweep_of(swept: SweptWorld, outcomes: list[Outcome], grid: Grid) -> Sweep:
    world = swept.world
    trial = main_trial(trials_of(world, {}))
    return Sweep(
        world.name, outcomes, has_goal(world), trial.name, tuple(sorted(grid)), is_scored_by_return(world)
    )
