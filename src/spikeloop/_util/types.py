"""Types that Python cannot spell out."""

from typing import Any

PyTree = Any
"""Arrays in any nesting of tuples, lists, dictionaries and registered classes."""
