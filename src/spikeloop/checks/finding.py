"""What a check has to say."""

from typing import NamedTuple


class Finding(NamedTuple):
    message: str
    """Names the function or reading, and the fix."""
    fatal: bool = True
    """Whether it would spoil training. If not, it is advice."""
