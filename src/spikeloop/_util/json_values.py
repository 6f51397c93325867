"""Numbers as JSON can hold them."""

import math
from collections.abc import Mapping

from spikeloop._util.types import Json, PyTree


def json_ready(value: PyTree) -> Json:
    """`value` in plain Python types. JSON has no infinity and no NaN, so those become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: json_ready(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
