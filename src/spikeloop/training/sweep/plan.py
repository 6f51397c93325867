"""The runs of a sweep, each checked before any begins."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from spikeloop import migrations
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically
from spikeloop._util.settings import first_difference
from spikeloop._util.streams import checked_seed
from spikeloop._util.types import Json
from spikeloop.controller import Controller, Origin, load
from spikeloop.core.identity import WorldIdentity
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.training.autotune import settled_fields
from spikeloop.training.folder import LOG_NAME, is_finished
from spikeloop.training.layer_plans import GivenNetwork
from spikeloop.training.programs import ProgramCache
from spikeloop.training.recipes import Changes, choose_recipe, fit_as_fields, with_network
from spikeloop.worlds import is_built_in

MOST_SETTINGS, MOST_RUNS, LONGEST_NAME = 1000, 100_000, 200
PLAN_NAME, PLAN_VERSION = "sweep.json", 2

Grid = Mapping[str, Sequence[Json]]


class SweepRun(NamedTuple):
    setting: str
    """As in `learning_rate=0.01,hidden=32+32`. Empty with no grid."""
    recipe: Recipe
    seed: int
    changes: Changes
    """The fields that the flags and the grid set."""
    earlier: bool = False
    """Whether it has the recipe with which an earlier release began the sweep."""

    @property
    def folder(self) -> Path:
        return Path(quote(self.setting, safe="=,+"), f"seed-{self.seed}")

    def controller_in(self, sweep_folder: Path) -> Controller:
        given = self.recipe.network
        return load(
            sweep_folder / self.folder, network=given.model if isinstance(given, GivenNetwork) else None
        )


def plan(
    world: World, recipe: str | Recipe, changes: dict[str, Json], grid: Grid, seeds: Sequence[int]
) -> list[SweepRun]:
    for name, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise SpikeloopError(f"The grid needs a list of values for {name}, as in {name}=1,2.")
        field, _, member = name.partition(".")
        if field in changes and (not member or member in changes[field]):
            raise SpikeloopError(f"{name} is both set and in the grid. Leave out one.")
    count = math.prod(map(len, grid.values()))
    if count > MOST_SETTINGS or not 1 <= count * len(seeds) <= MOST_RUNS:
        raise SpikeloopError(
            f"A sweep has at most {MOST_SETTINGS:,} settings, and from 1 to {MOST_RUNS:,} runs."
        )
    changes, recipes = fit_as_fields(world, recipe, changes), {}
    narrow: dict[str, bool] = {}
    for values in product(*grid.values()):
        given = dict(zip(grid, values, strict=True))
        stated = with_network(world, recipe, _merged(changes, given))
        chosen = choose_recipe(world, recipe, stated, narrow)
        setting = ",".join(f"{name}={_shown(chosen, name, given[name])}" for name in sorted(grid))
        if len(quote(setting, safe="=,+")) > LONGEST_NAME:
            raise SpikeloopError(f"The grid has too many fields to name a folder after: {setting}.")
        recipes[setting] = chosen, stated
    distinct = dict.fromkeys(map(checked_seed, seeds))
    return [
        SweepRun(setting, chosen, seed, stated)
        for setting, (chosen, stated) in recipes.items()
        for seed in distinct
    ]


def as_begun(folder: Path, world: World, name: str | None, runs: Sequence[SweepRun]) -> list[SweepRun]:
    """A sweep that an earlier release began keeps its recipes, for new seeds and grid values too."""
    noted = _read_plan(folder)
    earlier = {setting: noted.recipes[setting] for setting in noted.earlier} if noted else {}
    # A window grows with the delay, so a new value starts from the recipe that has the least.
    by_lateness = sorted(earlier, key=lambda setting: earlier[setting].lateness, reverse=True)
    by_grid = {_grid_fields(setting): earlier[setting] for setting in by_lateness}
    recipes = {
        setting: migrations.recipe_then(world, stored, run.recipe, name, run.changes)
        for setting, run in {run.setting: run for run in runs}.items()
        if (stored := earlier.get(setting) or by_grid.get(_grid_fields(setting)))
    }
    return [
        run._replace(recipe=recipes[run.setting], earlier=True) if run.setting in recipes else run
        for run in runs
    ]


def note_kept_recipes(folder: Path, asked: Sequence[SweepRun], kept: Sequence[SweepRun]) -> None:
    for today, then in zip(asked, kept, strict=True):
        if then.earlier and (
            difference := first_difference(then.recipe.model_dump(), today.recipe.model_dump())
        ):
            warnings.warn(
                f"The sweep in {folder} carries on with the recipe that it began with, whose {difference}. "
                "To start afresh, choose another --out.",
                stacklevel=3,
            )
            return


def hold_to_plan(
    folder: Path, programs: ProgramCache, identity: WorldIdentity, jobs: Sequence[SweepRun]
) -> dict[str, Json]:
    """The plan to write. Settings that differ from what the folder's runs were made with are refused."""
    world, path, wanted = programs.world, folder / PLAN_NAME, {job.setting: job.recipe for job in jobs}
    recipes: dict[str, Recipe] = {}
    earlier = {job.setting for job in jobs if job.earlier}
    if noted := _read_plan(folder):
        recipes, earlier = noted.recipes, earlier | noted.earlier
        with _reading(path):
            change = (
                identity.change_since(WorldIdentity.from_text(noted.contents["identity"]))
                if "identity" in noted.contents
                else migrations.sweep_change(noted.contents, world)
            )
        if change:
            raise SpikeloopError(
                f"The world has changed since the sweep in {folder} began, in its {change}. Undo the change, "
                "or choose another --out."
            )
        for setting in wanted.keys() & recipes.keys():
            if difference := first_difference(recipes[setting].model_dump(), wanted[setting].model_dump()):
                raise SpikeloopError(
                    f"{folder} holds a sweep whose {difference}. Repeat its command to resume it, or choose "
                    "another --out."
                )
    elif not path.exists() and any(not each.name.startswith(".") for each in folder.iterdir()):
        raise SpikeloopError(f"{folder} holds other files than a sweep's. Choose another --out.")
    growing = {job.setting for job in jobs if not (folder / job.folder / LOG_NAME).exists()}
    for job in jobs:
        if is_finished(folder / job.folder):
            origin = job.controller_in(folder).origin
            _require_own_run(folder / job.folder, origin, job, world, identity)
            # An earlier release may have measured otherwise, and unlike seeds must not be averaged.
            if (
                not origin.world_identity
                and job.setting in growing
                and _has_other_scales(origin, job, programs)
            ):
                raise SpikeloopError(
                    f"The release that began the sweep in {folder} gave its readings other scales than this "
                    "one would, so it can take no more runs. Choose another --out."
                )
    recipes_as_json = {setting: each.model_dump(mode="json") for setting, each in (recipes | wanted).items()}
    contents = {"version": PLAN_VERSION, "identity": identity.as_text(), "recipes": recipes_as_json}
    return contents | ({migrations.EARLIER: sorted(earlier)} if earlier else {})


def write_plan(folder: Path, contents: dict[str, Json]) -> None:
    write_atomically(folder / PLAN_NAME, json.dumps(contents, indent=2).encode(), overwrite=True)


class _NotedPlan(NamedTuple):
    contents: dict[str, Json]
    recipes: dict[str, Recipe]
    """By setting."""
    earlier: set[str]
    """The settings whose recipes are an earlier release's."""


def _read_plan(folder: Path) -> _NotedPlan | None:
    """A sweep that was refused, and began no run, binds nothing."""
    if not ((path := folder / PLAN_NAME).exists() and any(folder.rglob(LOG_NAME))):
        return None
    with _reading(path):
        contents = json.loads(path.read_bytes())
        recipes = {setting: _stored_recipe(fields) for setting, fields in contents["recipes"].items()}
        return _NotedPlan(contents, recipes, recipes.keys() & migrations.earlier_settings(contents))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SpikeloopError(f"{path} is damaged, or not a sweep's. Choose another --out.") from None


def _stored_recipe(fields: Mapping[str, Json]) -> Recipe:
    return Recipe(**migrations.recipe_fields(fields))


def _grid_fields(setting: str) -> tuple[str, ...]:
    return tuple(pair.partition("=")[0] for pair in setting.split(","))


def _has_other_scales(origin: Origin, job: SweepRun, programs: ProgramCache) -> bool:
    if is_built_in(programs.world):
        return False
    then, now = origin.recipe.get("scales", {}), programs.screening(job.recipe).recipe.scales
    return any(not math.isclose(then.get(name, 1), now.get(name, 1), rel_tol=0.2) for name in then | now)


def _require_own_run(
    folder: Path, origin: Origin, job: SweepRun, world: World, identity: WorldIdentity
) -> None:
    """A run that was overwritten with other settings must not be averaged with the rest."""
    made = {"world": origin.world, "seed": origin.seed, **_stored_recipe(origin.recipe).model_dump()}
    asked = {"world": world.name, "seed": job.seed, **settled_fields(job.recipe, made)}
    difference = first_difference(made, asked)
    if origin.world_identity and (
        change := identity.change_since(WorldIdentity.from_text(origin.world_identity))
    ):
        difference = difference or f"world differs in its {change}"
    if difference:
        raise SpikeloopError(
            f"{folder} was overwritten by a run whose {difference}. Move that folder away, and the sweep "
            "trains its own run again."
        )


def _merged(changes: dict[str, Json], given: dict[str, Json]) -> dict[str, Json]:
    merged = dict(changes)
    for name, value in given.items():
        field, _, member = name.partition(".")
        merged[field] = {**merged.get(field, {}), member: value} if member else value
    return merged


def _shown(recipe: Recipe, name: str, given: Json) -> str:
    """As the recipe has it, so that 1e-2 and 0.01 are one setting."""
    field, _, member = name.partition(".")
    value = given if field == "camera" else getattr(recipe, field)
    value = value[member] if member else value
    return "+".join(map(str, value)) if isinstance(value, tuple) else str(value)
