import json
import os
import shutil
from pathlib import Path

import hypothesis
import jax
import pytest

from spikeloop.cli.main import main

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


@pytest.fixture(scope="session", autouse=True)
def shared_programs(tmp_path_factory):
    """Compiling is most of the tests' time, and many of them compile the same programs."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture(autouse=True)
def own_state_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def program():
    """The path of a program that is no part of the product. CI has them all, so it never skips."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("SPIKELOOP_ALL_TESTS") else pytest.skip)(
                f"needs {name} on the PATH"
            )
        return path

    return find
