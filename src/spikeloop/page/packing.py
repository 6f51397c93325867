"""Arrays as text, for `web/src/data.ts` to unpack."""

import base64
from typing import Any

import numpy as np


def packed(values: np.ndarray) -> dict[str, Any]:
    """Exactly, and as bits if all are 0 or 1."""
    flat = np.ravel(values)
    if ((flat == 0) | (flat == 1)).all():
        kind, content = "bits", np.packbits(flat.astype(bool))
    elif flat.dtype == np.float32:
        kind, content = "float32", flat.astype("<f4")
    else:
        kind, content = "float64", flat.astype("<f8")
    return {"kind": kind, "length": flat.size, "base64": base64.b64encode(content.tobytes()).decode()}
