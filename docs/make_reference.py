"""Writes reference.md from the docstrings of the public names: `uv run python docs/make_reference.py`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import docstring_parser
import pydantic

SECTIONS = {
    "Training": "train Run Verdict Recipe Watcher sweep Sweep Comparison check new",
    "Controllers": "load save Controller Pilot Alarm fixed_point",
    "Scoring": "evaluate stress lesion operations report play",
    "Fitting": "fit Fit fitting.result.Estimate fitting.result.HeldOut fitting.result.ReadingError",
    "Other tools": "export import_nir record replay transfer as_gymnasium",
    "Describing a world": "World Reading Action Option goal Trial Episodes Score Figure "
    "EventCamera Pixels kept",
    "A MuJoCo model": "MujocoWorld MujocoState",
    "The built-in worlds": "worlds.Drone worlds.Racer worlds.Quadrotor",
    "Neurons": "nn.LIF nn.CubaLIF nn.ALIF nn.LI nn.Population nn.Delta nn.Flatten nn.Neuron "
    "neurons.lif_step neurons.li_step spike "
    "surrogate.ATan surrogate.Sigmoid "
    "surrogate.FastSigmoid surrogate.Gaussian surrogate.Triangle surrogate.Rectangle",
    "Errors": "SpikeloopError",
}
OPENING = """# API reference

Every name is in `spikeloop`, or in the module that its heading gives. This page is made from the
docstrings by `docs/make_reference.py`, so change those and not this."""
FLAX_FIELDS = ("parent", "name")
INTERFACES = ("World", "SimulatedWorld", "NeuronLayer", "Encoder")
"""What a class overrides of these is not described again."""


def reference() -> str:
    paragraphs = [OPENING]
    for title, names in SECTIONS.items():
        paragraphs.append(f"## {title}")
        for name in names.split():
            paragraphs += _entry(name, resolve_name(f"spikeloop.{name}"))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def described_arguments(thing: Any) -> dict[str, str]:
    """Of a class, also those that its bases describe."""
    if inspect.isclass(thing) and issubclass(thing, pydantic.BaseModel):
        return {name: field.description or "" for name, field in thing.model_fields.items()}
    owners = [each for each in inspect.getmro(thing) if _is_ours(each)] if inspect.isclass(thing) else [thing]
    # A built-in world has members of `World` that are no arguments.
    inherited = [
        each for owner in owners[1:] for each in _parsed(owner).params if each.arg_name in arguments(thing)
    ]
    return {each.arg_name: each.description or "" for each in (*inherited, *_parsed(thing).params)}


def arguments(thing: Any) -> dict[str, inspect.Parameter]:
    """Those that a user gives. A class that only holds a result, or is only subclassed, has none."""
    if inspect.isclass(thing) and not (dataclasses.is_dataclass(thing) or issubclass(thing, tuple)):
        return {}
    hidden = FLAX_FIELDS if thing.__module__.startswith("spikeloop.nn") else ()
    return {
        "**" * (each.kind is each.VAR_KEYWORD) + "*" * (each.kind is each.VAR_POSITIONAL) + name: each
        for name, each in inspect.signature(thing).parameters.items()
        if name not in ("self", *hidden)
    }


def members(kind: type) -> dict[str, Any]:
    """The methods and properties that a class adds to its bases."""
    return {
        name: member
        for name in vars(kind)
        if not name.startswith(("_", "model_"))
        and (inspect.isroutine(member := getattr(kind, name)) or isinstance(member, property))
        and not any(hasattr(base, name) for base in kind.__bases__ if base.__name__ in INTERFACES)
    }


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if inspect.isfunction(thing) or arguments(thing):
        yield f"    {_signature(name, thing)}"
    yield from _description(thing)
    for member_name, member in members(thing).items() if inspect.isclass(thing) else ():
        shown = member_name if isinstance(member, property) else _signature(member_name, member)
        yield f"#### `{name}.{shown}`"
        yield from _description(member)


def _description(thing: Any) -> Iterator[str]:
    parsed = _parsed(thing)
    yield "\n\n".join(filter(None, [parsed.short_description, parsed.long_description]))
    described = {} if isinstance(thing, property) else described_arguments(thing)
    yield "\n".join(f"- `{name}`: {' '.join(text.split())}" for name, text in described.items())
    if parsed.returns and parsed.returns.description:
        text = " ".join(parsed.returns.description.split())
        yield f"It returns {text[0].lower()}{text[1:]}"


def _signature(name: str, thing: Any) -> str:
    shown, by_keyword = [], False
    for argument, each in arguments(thing).items():
        if each.kind is each.KEYWORD_ONLY and not by_keyword:
            shown.append("*")
        by_keyword |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        default = re.sub("<.*>", "...", repr(each.default))
        shown.append(argument if each.default is each.empty else f"{argument}={default}")
    return f"{name}({', '.join(shown)})"


def _parsed(thing: Any) -> docstring_parser.Docstring:
    return docstring_parser.parse(inspect.getdoc(thing) or "", docstring_parser.DocstringStyle.GOOGLE)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("spikeloop")


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
