"""Names for types that Python cannot spell."""

from typing import Any

PyTree = Any
"""Arrays in any nest of containers, such as a world's state."""
