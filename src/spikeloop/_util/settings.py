"""Comparing settings, for a message that names the first that differs."""

import textwrap
from collections.abc import Mapping


def first_difference(found: Mapping[str, object], wanted: Mapping[str, object]) -> str | None:
    """As in `seed is 3, not 4`. Only the names in `wanted` count."""
    for name, value in wanted.items():
        if found.get(name) != value:
            ours, theirs = (textwrap.shorten(str(each), 60) for each in (found.get(name), value))
            return f"{name} is {ours}, not {theirs}"
    return None
