import json
from pathlib import Path

import hypothesis
import jax
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def conformance():
    """Traces from a separate implementation of the worlds."""
    return lambda name: json.loads((Path(__file__).parent / "conformance" / f"{name}.json").read_text())
