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
# XLA's earlier code generator compiles in half the time. Long runs and later JAX test the present one.
EARLIER_GENERATOR = jax.__version_info__ < (0, 11)
if EARLIER_GENERATOR:
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
gc.set_threshold(100_000)
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A long run that started last would leave the other workers idle."""
    items.sort(key=lambda item: not item.get_closest_marker("long_run"))


@pytest.fixture(autouse=True)
def users_generator(request, monkeypatch):
    """The generators round differently, and a long run should end as it does for users."""
    if not (EARLIER_GENERATOR and request.node.get_closest_marker("long_run")):
        return
    plain = jax.jit

    def jit(*arguments, **options):
        if "compiler_options" in options:
            options["compiler_options"] |= {"xla_cpu_use_fusion_emitters": True}
        return plain(*arguments, **options)

    monkeypatch.setattr(jax, "jit", jit)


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
    # It has no limit on its size, with which JAX would look at every entry each time that it adds one.
    settings = {"jax_compilation_cache_dir": str(folder), "jax_persistent_cache_min_compile_time_secs": 0.05}
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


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
