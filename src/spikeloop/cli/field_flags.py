"""A flag for each field of a recipe or of the imperfections, made from their own definitions."""

import dataclasses
from itertools import chain
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro
from pydantic.fields import FieldInfo

from spikeloop._util.errors import SpikeloopError
from spikeloop.core.imperfections import Imperfections
from spikeloop.core.recipe import Recipe

_BY_NAME = [name for name, field in Recipe.model_fields.items() if get_origin(field.annotation) is dict]
_LISTS: dict[str, tuple[Any, str]] = {
    "hidden": (tuple[int, ...], "N [N ...]"),
    "detach": (tuple[str, ...], "[NAME ...]"),
    "measure": (tuple[str, ...], "[scales] [window]"),
}


def _flag(name: str, field: FieldInfo) -> tuple[str, Any, Any]:
    kind: Any
    kind, metavar = _LISTS.get(name, (field.annotation, None))
    if name == "camera":
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        # The recipe checks the choice. tyro would offer None as one.
        kind, metavar = str, "|".join(get_args(kind))
    if name in _BY_NAME:
        # Appended, so that repeating the flag loses none of its pairs.
        pairs = tyro.conf.arg(help=field.description, metavar="NAME=VALUE [...]", help_behavior_hint="")
        return name, Annotated[tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], pairs], ()
    described = tyro.conf.arg(help=field.description, metavar=metavar, help_behavior_hint="")
    return name, Annotated[kind | None, described], None


def _flags(model: type[Imperfections], summary: str) -> Any:
    flags = [_flag(name, field) for name, field in model.model_fields.items() if name != "neuron_taus"]
    return dataclasses.make_dataclass(
        f"{model.__name__}Flags", flags, namespace={"__doc__": summary}, frozen=True
    )


RecipeFlags: Any = _flags(Recipe, "Each replaces that field of the recipe.")
ImperfectionFlags: Any = _flags(Imperfections, "Each replaces what the controller trained with.")


def given_fields(flags: Any) -> dict[str, Any]:
    given = {name: value for name, value in vars(flags).items() if value is not None}
    by_name = {name: dict(map(_pair, chain(*given.pop(name)))) for name in _BY_NAME if name in given}
    return given | {name: pairs for name, pairs in by_name.items() if pairs}


def grid_of(flags: tuple[tuple[str, ...], ...]) -> dict[str, list[Any]]:
    """The values stay text, which the recipe converts and checks."""
    grid: dict[str, list[Any]] = {}
    for text in chain(*flags):
        name, _, listed = text.partition("=")
        field, dot, member = name.partition(".")
        field = field.replace("-", "_")
        if not listed or (field in _BY_NAME) != bool(member):
            raise SpikeloopError(
                f"Expected a field and its values, as in window=50,100 or weights.tilt=0,1, but got {text!r}."
            )
        several = field in Recipe.model_fields and get_origin(Recipe.model_fields[field].annotation) is tuple
        values = [list(filter(None, each.split("+"))) if several else each for each in listed.split(",")]
        grid.setdefault(field + dot + member, []).extend(values)
    return grid


def _pair(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise SpikeloopError(f"Expected a name and a number, as in tilt=0.1, but got {text!r}.") from None
