"""Numbers and users' words as C."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

import spikeloop
from spikeloop._util.errors import SpikeloopError

TEMPLATES = Path(__file__).parent / "templates"
WIDTH = 110


def checked_prefix(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise SpikeloopError(
            f"{name!r} cannot begin a name in C. Use up to 40 letters, digits and _, with a letter first."
        )
    return name


def filled(template: str, name: str, **values: object) -> str:
    text = (TEMPLATES / template).read_text(encoding="utf-8")
    return Template(text).substitute(name=name, NAME=name.upper(), version=spikeloop.__version__, **values)


def literal(value: Any) -> str:
    """An integer as it is, and a real number as the shortest text of its float32."""
    if isinstance(value, int | np.integer):
        return str(value)
    limits = np.finfo(np.float32)
    if not abs(float(value)) <= float(limits.max):
        raise SpikeloopError(f"This controller holds the number {value:g}, which a C float cannot.")
    return f"{np.float32(value if abs(value) >= limits.tiny else 0)!s}f"


def braced(*values: Any) -> str:
    return "{" + ",\0".join(each if isinstance(each, str) else literal(each) for each in values) + "}"


def listed(items: Iterable[Any], depth: int = 1) -> str:
    """The lines of an initialiser. What `braced` made is never split."""
    words = " ".join(f"{each if isinstance(each, str) else literal(each)}," for each in items)
    return _wrapped(words, "    " * depth).replace("\0", " ")


def table(columns: Sequence[Any]) -> str:
    """The lines of an array of structs, from an array for each field."""
    return listed(braced(*row) for row in zip(*columns, strict=True))


def comment(text: str, indent: str) -> str:
    """Lines for the inside of a comment. No text can end it, nest another, join lines or make a trigraph."""
    plain = "".join(each if each.isprintable() and each != "\\" else f"<U+{ord(each):04X}>" for each in text)
    return _wrapped(re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain), indent)


def identifiers(names: Sequence[str]) -> list[str]:
    """In capitals. If two would be alike, all get their number."""
    plain = [re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") for name in names]
    distinct = all(plain) and len(set(plain)) == len(plain)
    return plain if distinct else [f"{number}_{name}".rstrip("_") for number, name in enumerate(plain)]


def _wrapped(text: str, indent: str) -> str:
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent, **options)
