"""One HTML file that holds the script, the style and the data."""

import html
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

STATIC = Path(__file__).parent / "static"


def document(exhibits: Sequence[Mapping[str, Any]]) -> str:
    template, style, script = (
        (STATIC / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=html.escape(" and ".join(exhibit["name"] for exhibit in exhibits)),
        style=style,
        script=script,
        # With no "<", no name can close the element that holds the data.
        exhibits=json.dumps(exhibits, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
