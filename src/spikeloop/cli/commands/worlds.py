"""Commands for a world of your own."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, arg

import spikeloop
from spikeloop.cli import FAILED, OK
from spikeloop.cli.flags import (
    RecipeFlags,
    WorldName,
    given_fields,
)
from spikeloop.cli.results import print_checkup


def new(
    file: Annotated[Positional[Path], arg(metavar="FILE.py")],
    model: Annotated[Path | None, arg(name="from", metavar="MODEL.xml")] = None,
    overwrite: bool = False,
) -> int:
    """Write a small world that trains as it stands, for you to change.

    Args:
        file: The file to write.
        model: A MuJoCo model to make the world of.
        overwrite: Replace the file if it exists.
    """
    spikeloop.new(file, model=model, overwrite=overwrite)
    name = shlex.quote(str(file))
    print(f"Wrote {file}. Next: spikeloop check {name}, then spikeloop train {name}", file=sys.stderr)
    return OK


def check(
    world: WorldName,
    recipe: Annotated[str, arg(metavar="NAME")] = "default",
    json: bool = False,
    recipe_fields: OmitArgPrefixes[RecipeFlags] = RecipeFlags(),  # noqa: B008 (it is frozen)
) -> int:
    """Find what would waste a run, and show how the gradient grows with the window.

    Args:
        recipe: The recipe that you would train with.
        json: Print the results as JSON.
    """
    checkup = spikeloop.check(world, recipe=recipe, **given_fields(recipe_fields))
    print_checkup(checkup, as_json=json)
    return OK if checkup.passed else FAILED
