import gc
import json
import os
import shutil
from pathlib import Path

import hypothesis
import jax
import pytest

from spikeloop.cli.main import main

# The tests' own programs run once. The product sets its own level.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
gc.set_threshold(100_000)
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def standard_promotion():
    """For code that is written as users and other libraries write theirs."""
    settings = {"jax_numpy_dtype_promotion": "standard", "jax_numpy_rank_promotion": "allow"}
    before = {name: jax.config.values[name] for name in settings}
    # JAX's context managers would not reach the threads that compile.
    for name, value in settings.items():
        jax.config.update(name, value)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.fixture
def conformance():
    """Traces from a separate implementation of the worlds."""
    return lambda name: json.loads((Path(__file__).parent / "conformance" / f"{name}.json").read_text())


@pytest.fixture(scope="session", autouse=True)
def shared_programs(tmp_path_factory, worker_id):
    """Compiling is most of the tests' time. All workers and subprocesses share one cache, not the user's."""
    own = tmp_path_factory.getbasetemp()
    folder = (
        os.environ.get("JAX_COMPILATION_CACHE_DIR")
        or (own if worker_id == "master" else own.parent) / "programs"
    )
    for name, value in {"dir": str(folder), "max_size": 2**40}.items():
        jax.config.update(f"jax_compilation_cache_{name}", value)
        os.environ[f"JAX_COMPILATION_CACHE_{name.upper()}"] = str(value)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"


@pytest.fixture
def shared_data():
    """Other people's files, which no clone has."""

    def find(name):
        if not (path := Path(__file__).parents[2] / "shared" / "data" / name).exists():
            pytest.skip(f"needs {path}, which is under another licence and not in the repository")
        return path

    return find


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
