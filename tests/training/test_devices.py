"""Several devices and several processes, held to one."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from toys import Log, Slider

import spikeloop
from spikeloop import SpikeloopError
from spikeloop._util.compiling import jit

COMMAND = [sys.executable, "-m", "spikeloop"]

GRADIENT = """
import sys, jax, numpy as np
out, *cluster = sys.argv[1:]
if cluster:
    address, number = cluster
    jax.distributed.initialize(
        address, 2, int(number), cluster_detection_method="deactivate", coordinator_bind_address=address
    )
from spikeloop.training.schedule import Schedule
from spikeloop.training.devices import choose_mesh
from spikeloop.training.parameters import initial_parameters
from spikeloop.training.programs import ProgramCache
from spikeloop.worlds import Drone

world = Drone()
recipe = world.recipes()["published"].changed(hidden=(8, 8), batch=8, window=10, rate_band=(0.5, 0.6))
step = ProgramCache(world).train_step(recipe, choose_mesh(world, recipe, 1, jax.process_count()))
lively = jax.tree.map(lambda each: 4 * each, initial_parameters(world, recipe, 0))
state = step.place(step.first_state(lively))
gradient = jax.device_get(step.window(Schedule(recipe, 0), state, 0).gradient)
np.save(out, np.concatenate(jax.tree.leaves(gradient), axis=None))
"""


def free_address(host="127.0.0.1"):
    with socket.create_server((host, 0)) as server:
        return f"{host}:{server.getsockname()[1]}"


@pytest.fixture
def pair(tmp_path):
    started = []

    def start(line, second="", host="127.0.0.1"):
        flags = f"--coordinator {free_address(host)} --processes 2 --process"
        for number, extra in enumerate(("", second)):
            arguments = [*COMMAND, *f"{line} {flags} {number} {extra}".split()]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen(arguments, cwd=tmp_path, **pipes))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.wait()


def log_of(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return np.array([[row["update"], row["loss"], row["gradient_norm"]] for row in map(json.loads, lines)])


def test_two_devices_train_as_one_does():
    logs = Log(), Log()
    for devices, log in enumerate(logs, start=1):
        spikeloop.train(Slider(), devices=devices, watcher=log, rate_band=(0.5, 0.6))
    one, two = ([[row["loss"], row["gradient_norm"]] for row in log.metrics[:5]] for log in logs)
    np.testing.assert_allclose(two, one, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"), [({"devices": 3}, "2 devices here"), ({"devices": 2, "batch": 7}, "evenly")]
)
def test_devices_that_cannot_share_the_batch_are_refused(options, cause):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(Slider(), **options)


def test_products_for_a_gpu_ask_for_full_precision():
    assert "HIGHEST" in jit(lambda a: a @ a).lower(np.eye(2)).as_text()


@pytest.mark.slow
def test_two_processes_get_the_gradient_of_one(tmp_path):
    address = free_address()
    runs = [["alone"], ["first", address, "0"], ["second", address, "1"]]
    processes = [subprocess.Popen([sys.executable, "-c", GRADIENT, *each], cwd=tmp_path) for each in runs]
    assert [process.wait(200) for process in processes] == [0, 0, 0]
    alone, first, second = (np.load(tmp_path / f"{each[0]}.npy") for each in runs)
    assert np.count_nonzero(alone) > 100 and np.array_equal(first, second)
    np.testing.assert_allclose(first, alone, rtol=1e-4, atol=1e-6 * np.abs(alone).max())


@pytest.fixture
def slider(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"), prepend=os.pathsep)
    (tmp_path / "slider.py").write_text("from toys import Slider\nworld = Slider()\n")
    return "slider.py"


@pytest.mark.slow
def test_when_a_process_dies_the_other_says_so_and_the_run_resumes(pair, slider, tmp_path):
    line, log = f"train {slider} --updates 1000 --json --out run", tmp_path / "run/metrics.jsonl"
    for victim, updates in ((1, 120), (0, 260)):
        processes = pair(line)
        while not (log.exists() and log.read_text().count("\n") > updates):
            assert processes[0].poll() is None, processes[0].communicate()
            time.sleep(0.05)
        processes[victim].send_signal(signal.SIGKILL)
        _, errors = processes[1 - victim].communicate(timeout=60)
        assert processes[1 - victim].returncode == 3
        assert "Another process" in errors and "Traceback" not in errors
    (output, errors), (nothing, _) = (process.communicate(timeout=200) for process in pair(line))
    assert "Resuming after update" in errors and json.loads(output)["trials"] and not nothing
    spikeloop.train(Slider(), updates=1000, devices=2, out=tmp_path / "alone")
    np.testing.assert_allclose(log_of(tmp_path / "run"), log_of(tmp_path / "alone"), rtol=1e-4)


@pytest.mark.slow
def test_processes_with_different_commands_all_stop(pair, slider):
    for process in pair(f"train {slider}", second="--seed 1"):
        assert "its seed is 1, not 0" in process.communicate(timeout=100)[1] and process.returncode == 2


@pytest.mark.slow
def test_a_sweep_is_dealt_to_the_processes(pair, slider):
    (output, first), (_, second) = (
        each.communicate(timeout=200) for each in pair(f"sweep {slider} --seeds 3 --json")
    )
    assert [(run["seed"], run["failure"]) for run in json.loads(output)["runs"]] == [
        (0, None),
        (1, None),
        (2, None),
    ]
    assert (first.count(": done"), second.count(": done")) == (2, 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_a_cluster_listens_only_at_the_coordinators_address(pair, slider, tmp_path):
    # No host's name stands for this address, so a port that goes by the name shows.
    processes = pair(f"train {slider} --updates 100000 --out run", host="127.0.0.2")
    log = tmp_path / "run/metrics.jsonl"
    while not (log.exists() and log.read_text()):
        assert processes[0].poll() is None, processes[0].communicate()
        time.sleep(0.05)
    for process, least in zip(processes, (2, 1), strict=True):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        sockets = [each for member in family for each in member.net_connections()]
        hosts = [each.laddr.ip.removeprefix("::ffff:") for each in sockets if not each.raddr]
        assert len(hosts) >= least and set(hosts) == {"127.0.0.2"}


@pytest.mark.parametrize("line", ["train drone", "sweep drone --seeds 2"])
def test_a_system_that_cannot_fork_is_told_so(line, command, monkeypatch):
    monkeypatch.delattr(os, "fork")
    status, _, errors = command(f"{line} --coordinator {free_address()} --processes 2 --process 0")
    assert status == 2 and "needs os.fork" in errors
