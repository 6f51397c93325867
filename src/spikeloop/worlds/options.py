"""The options of the built-in worlds, as types. Nothing here needs JAX."""

from os import PathLike
from typing import TypedDict


class WorldOptions(TypedDict, total=False):
    track: str | PathLike[str] | None
    scale: float | None
    resolution: tuple[int, int] | str | None
