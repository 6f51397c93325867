"""Types that Python cannot spell out."""

from typing import Any

PyTree = Any
"""Arrays in any nesting of tuples, lists, dictionaries and registered classes."""
Json = Any
"""What JSON can hold, such as a setting, a line of the log or a stored header."""
