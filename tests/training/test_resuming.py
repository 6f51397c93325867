import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from toys import Log, Slider

import spikeloop
from spikeloop import SpikeloopError

SETTINGS = {"optimiser": "soap", "seed": 3}

KILLED_RUN = f"""
import os, signal, sys
import spikeloop
from toys import Slider

class Killer(spikeloop.Watcher):
    def updated(self, metrics):
        if metrics["update"] == 47:
            os.kill(os.getpid(), signal.SIGKILL)

spikeloop.train(Slider(), out=sys.argv[1], watcher=Killer(), **{SETTINGS})
"""


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    spikeloop.train(Slider(), out=out, **SETTINGS)
    return out


@pytest.fixture(scope="module")
def killed_once(tmp_path_factory):
    out = tmp_path_factory.mktemp("killed")
    result = subprocess.run([sys.executable, "-c", KILLED_RUN, out], cwd=Path(__file__).parents[1])
    assert result.returncode == -signal.SIGKILL
    return out


@pytest.fixture
def killed(killed_once, tmp_path):
    return shutil.copytree(killed_once, tmp_path / "run")


class Interrupter(Log):
    def examining(self):
        raise KeyboardInterrupt


def test_a_killed_then_interrupted_run_resumes_to_the_same_bytes(whole, killed):
    with (killed / "metrics.jsonl").open("a") as log:
        log.write('{"update": 48, "lo')
    (killed / ".checkpoint.safetensors.0123.part").write_bytes(b"half written")
    interrupter, last = Interrupter(), Log()
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Slider(), out=killed, watcher=interrupter, **SETTINGS)
    spikeloop.train(Slider(), out=killed, watcher=last, **SETTINGS)
    assert 40 <= interrupter.resumed_after <= 47 and last.resumed_after == 60
    assert contents(killed) == contents(whole)
    assert sorted(contents(whole)) == ["controller.safetensors", "metrics.jsonl"]


@pytest.mark.parametrize(
    ("world", "change", "cause"),
    [
        (Slider(), {"seed": 4}, "seed is 3, not 4"),
        (Slider(), {"hidden": [5]}, r"hidden is \[16\], not \[5\]"),
        (Slider(reach=2.0), {}, "parameter reach"),
        (type("Edited", (Slider,), {"dt": 0.06})(), {}, "world has changed"),
    ],
)
def test_other_settings_do_not_touch_an_unfinished_run(killed, world, change, cause):
    before = contents(killed)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(world, out=killed, **SETTINGS | change)
    assert contents(killed) == before


def test_a_run_resumes_with_the_recipe_that_it_began_with_though_the_default_has_changed(whole, killed):
    class Retuned(Slider):
        def recipes(self):
            return {"default": super().recipes()["default"].changed(learning_rate=0.5)}

    log = Log()
    run = spikeloop.train(Retuned(), out=killed, seed=3, watcher=log)
    assert "carries on with the recipe that it began with" in log.messages[0]
    np.testing.assert_array_equal(
        run.controller.network.readout.weight, spikeloop.load(whole).network.readout.weight
    )


def test_another_named_recipe_does_not_touch_an_unfinished_run(killed):
    with pytest.raises(SpikeloopError, match="recipe is default, not tough"):
        spikeloop.train(Slider(), out=killed, recipe="tough", **SETTINGS)


def test_a_checkpoint_names_its_leaves(killed):
    names = safetensors.numpy.load_file(killed / "checkpoint.safetensors")
    assert {"state.parameters[0]['affine']", "state.loops.neurons[1]['membrane']"} <= set(names)


def test_a_damaged_checkpoint_is_refused(killed):
    checkpoint = killed / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(SpikeloopError, match=r"truncated.*--overwrite"):
        spikeloop.train(Slider(), out=killed, **SETTINGS)


def test_a_finished_run_is_replaced_only_when_asked(whole, tmp_path):
    out = shutil.copytree(whole, tmp_path / "run")
    with pytest.raises(SpikeloopError, match="finished run"):
        spikeloop.train(Slider(), out=out, **SETTINGS)
    with pytest.raises(SpikeloopError, match="updates"):
        spikeloop.train(Slider(), out=out, overwrite=True, updates=0)
    assert contents(out) == contents(whole)
    spikeloop.train(Slider(), out=out, overwrite=True, updates=30)
    assert spikeloop.load(out).origin.recipe["updates"] == 30
    assert len((out / "metrics.jsonl").read_text().splitlines()) == 30


def test_two_runs_cannot_share_a_folder(tmp_path):
    class Rival(Log):
        def compiling(self):
            spikeloop.train(Slider(), out=tmp_path, overwrite=True)

    with pytest.raises(SpikeloopError, match="Another run is training"):
        spikeloop.train(Slider(), out=tmp_path, watcher=Rival())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_racers_checkpoint_of_version_2_resumes_with_what_it_had_learned(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "checkpoint-version-2.safetensors"
    shutil.copy(stored, tmp_path / "checkpoint.safetensors")
    own = {"hidden": (2,), "batch": 2, "updates": 20, "validations": 2, "optimiser": "adam"}
    log = Log()
    run = spikeloop.train("racer", out=tmp_path, watcher=log, **own)
    assert log.resumed_after == 10 and [row["skipped_updates"] for row in log.metrics] == [0] * 10
    assert (
        run.controller.origin.recipe["weights"]["lane"] == 0 and run.controller.origin.recipe["window"] == 8
    )
    before = safetensors.numpy.load_file(stored)["0"][:-1]
    assert np.abs(run.controller.network.hidden[0].weight - before).max() < 0.05
