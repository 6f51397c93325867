"""Parts that need a package which only an extra installs."""

import importlib
from types import ModuleType

from spikeloop.errors import SpikeloopError


def import_needing(module: str, package: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise SpikeloopError(
            f"This needs {package}, which comes with the extra spikeloop[{extra}]. In a clone: "
            f"pip install '.[{extra}]'."
        ) from None
