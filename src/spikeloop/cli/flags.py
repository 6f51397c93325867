"""Arguments that several commands take, most of them made from the fields that they set."""

import dataclasses
import re
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from tyro.conf import OmitArgPrefixes, Positional, UseAppendAction, arg

import spikeloop
from spikeloop._util.errors import SpikeloopError
from spikeloop.core.imperfections import Imperfections
from spikeloop.core.option import Option
from spikeloop.core.recipe import Recipe
from spikeloop.worlds import BUILT_IN
from spikeloop.worlds.options import OPTIONS, TaskOptions, WorldOptions

WORLD = arg(metavar="WORLD", help=f"{', '.join(BUILT_IN)}, a Python file, or a Gymnasium id.")
WorldName = Annotated[Positional[str], WORLD]
ControllerName = Annotated[Positional[str], arg(metavar="CONTROLLER")]
OwnWorld = Annotated[str | None, arg(metavar="WORLD", help_behavior_hint="(default: its own)")]
Fitted = Annotated[
    Path | None,
    arg(
        metavar="FIT.json",
        help="Take the values of a fit, and their uncertainty as spread.",
        help_behavior_hint="",
    ),
]
Pairs = UseAppendAction[tuple[tuple[str, ...], ...]]
"""The values are appended, so that repeating the flag loses none of them."""


def short_name(world: str) -> str:
    """The world's part of a file's or a folder's name."""
    return re.sub(r"\.py(:|$)", "-", Path(world).name, flags=re.IGNORECASE).removesuffix("-")


def load_controller(name: str) -> "spikeloop.Controller":
    controller = spikeloop.load(name)
    if controller.origin.failure:
        print(f"Note: this controller's run did not learn: {controller.origin.failure}.", file=sys.stderr)
    return controller


_BY_NAME = [name for name, field in Recipe.model_fields.items() if get_origin(field.annotation) is dict]
_SWITCHES = [name for name, field in Recipe.model_fields.items() if field.annotation is bool]
"""Alone, such a flag means yes. A recipe may have it on, so it takes a no as well."""
_LISTS: dict[str, tuple[Any, str]] = {
    "hidden": (tuple[int, ...], "N [N ...]"),
    "conv": (tuple[int, ...], "[N ...]"),
    "detach": (tuple[str, ...], "[NAME ...]"),
    "measure": (tuple[str, ...], "[scales] [episode] [guide] [window]"),
}


def _flag(name: str, field: FieldInfo) -> tuple[str, Any, Any]:
    kind: Any
    kind, metavar = _LISTS.get(name, (field.annotation, None))
    if name in _SWITCHES:
        kind, metavar = tuple[str, ...], "[yes|no]"
    if name == "camera":
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        # The recipe checks the choice. tyro would offer None as one.
        kind, metavar = str, "|".join(get_args(kind))
    if name in _BY_NAME:
        pairs = arg(help=field.description, metavar="NAME=VALUE [...]", help_behavior_hint="")
        return name, Annotated[Pairs, pairs], ()
    described = arg(help=field.description, metavar=metavar, help_behavior_hint="")
    return name, Annotated[kind | None, described], None


def _option_flag(name: str, option: Option) -> tuple[str, Any, Any]:
    described = arg(help=option.help, metavar=option.metavar, help_behavior_hint="")
    kind: Any = option.kind
    return name, Annotated[kind | None, described], None


def _model_flags(model: type[Imperfections], summary: str) -> type:
    flags = [_flag(name, field) for name, field in model.model_fields.items() if name != "network"]
    return _group(f"{model.__name__}Flags", flags, summary)


def _option_flags(keywords: type) -> type:
    flags = [_option_flag(name, OPTIONS[name]) for name in keywords.__annotations__]
    return _group(keywords.__name__, flags, "For a world that takes them.")


def _group(name: str, flags: list[tuple[str, Any, Any]], summary: str) -> type:
    return dataclasses.make_dataclass(name, flags, namespace={"__doc__": summary}, frozen=True)


RecipeFlags: Any = _model_flags(Recipe, "Each replaces that field of the recipe.")
ImperfectionFlags: Any = _model_flags(Imperfections, "Each replaces what the controller trained with.")
WorldFlags: Any = _option_flags(WorldOptions)
TaskFlags: Any = _option_flags(TaskOptions)

TaskGroup = Annotated[OmitArgPrefixes[TaskFlags], arg(name="world")]


def given_fields(*groups: object) -> dict[str, Any]:
    """The flags of these groups that the user gave, as keywords."""
    given = {name: value for flags in groups for name, value in vars(flags).items() if value is not None}
    by_name = {
        name: dict(map(name_and_number, chain(*given.pop(name)))) for name in _BY_NAME if name in given
    }
    switches = {name: " ".join(given[name]) or True for name in _SWITCHES if name in given}
    return given | switches | {name: pairs for name, pairs in by_name.items() if pairs}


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


def name_and_number(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise SpikeloopError(f"Expected a name and a number, as in tilt=0.1, but got {text!r}.") from None
