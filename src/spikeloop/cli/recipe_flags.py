"""A flag for each field of a recipe, made from the recipe's own definition."""

import dataclasses
from itertools import chain
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro
from pydantic.fields import FieldInfo

from spikeloop.errors import SpikeloopError
from spikeloop.recipe import Recipe

_BY_NAME = [name for name, field in Recipe.model_fields.items() if get_origin(field.annotation) is dict]
_LISTS: dict[str, tuple[Any, str]] = {
    "hidden": (tuple[int, ...], "N [N ...]"),
    "detach": (tuple[str, ...], "[NAME ...]"),
}


def _flag(name: str, field: FieldInfo) -> tuple[str, Any, Any]:
    kind: Any
    kind, metavar = _LISTS.get(name, (field.annotation, None))
    if get_origin(kind) is Literal:
        # The recipe checks the choice. tyro would offer None as one.
        kind, metavar = str, "|".join(get_args(kind))
    if name in _BY_NAME:
        # Appended, so that repeating the flag loses none of its pairs.
        pairs = tyro.conf.arg(help=field.description, metavar="NAME=VALUE [...]", help_behavior_hint="")
        return name, Annotated[tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], pairs], ()
    described = tyro.conf.arg(help=field.description, metavar=metavar, help_behavior_hint="")
    return name, Annotated[kind | None, described], None


RecipeFlags: Any = dataclasses.make_dataclass(
    "RecipeFlags",
    [_flag(name, field) for name, field in Recipe.model_fields.items()],
    namespace={"__doc__": "Each replaces that field of the recipe."},
    frozen=True,
)


def recipe_changes(flags: Any) -> dict[str, Any]:
    """The fields that were given."""
    given = {name: value for name, value in vars(flags).items() if value is not None}
    return {
        name: dict(map(_pair, chain(*value))) if name in _BY_NAME else value for name, value in given.items()
    }


def _pair(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise SpikeloopError(f"Expected a name and a number, as in tilt=0.1, but got {text!r}.") from None
