"""Runs, sweeps and controllers know their world, and a finished run outlives a failed replacement."""

import hashlib
import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from toys import Log, Slider, proportional_controller

import spikeloop
from spikeloop import Action, Reading, SpikeloopError

pytestmark = pytest.mark.filterwarnings("ignore:This run did not learn")

STORED = Path(__file__).parents[1] / "stored"
SMALL = {"hidden": (4,), "updates": 20, "validations": 2}

PLANT = """
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from toys import Slider

import slider_parts
from spikeloop import Figure, Score, Trial


def score(episodes):
    parked = episodes.measured["offset"][:, -1] < np.loadtxt(Path(__file__).with_name("tolerance.txt"))
    return Score({"parked": Figure.share("parked", parked)}, parked.mean(), -parked.mean())


class Plant(Slider):
    def step(self, state, action, disturbance):
        return state + self.dt * slider_parts.GEAR * action[0]

    def lost(self, state):
        return jnp.abs(state) > 50.0

    def trials(self):
        return (Trial("park", 8, 1.0, lambda state, action: {"offset": jnp.abs(state)}, score, pass_mark=0),)
"""
FILES = {"plant.py": PLANT, "slider_parts.py": "GEAR = 1.25\n", "tolerance.txt": "0.75\n"}
EDITS = {
    "end stop": ("step", "return state +", "return jnp.minimum(state, 40) +"),
    "module": ("step", "1.25", "1.75"),
    "lost": ("lost", "50.0", "0.5"),
    "data file": ("trials", "0.75", "0.05"),
}
COMMENT = "class Plant", "# It slides.\n\nclass Renamed"


def write(folder, old="", new=""):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new))
    return folder / "plant.py"


def contents(folder):
    files = [each for each in folder.rglob("*") if each.is_file() and each.name != ".lock"]
    return {each.relative_to(folder): each.read_bytes() for each in files}


class Stopper(Log):
    def examining(self):
        raise KeyboardInterrupt


def leave_unfinished(world, out, **settings):
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(world, out=out, watcher=Stopper(), **SMALL | settings)


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return function(*arguments, **options)


@pytest.mark.slow
def test_a_run_resumes_only_in_its_own_world(tmp_path):
    leave_unfinished(write(tmp_path), out := tmp_path / "run")
    before = contents(out)
    for part, old, new in EDITS.values():
        with pytest.raises(SpikeloopError, match=f"world has changed.*in its {part}"):
            spikeloop.train(write(tmp_path, old, new), out=out, **SMALL)
    assert contents(out) == before
    spikeloop.train(write(tmp_path / "moved", *COMMENT), out=out, watcher=(log := Log()), **SMALL)
    assert log.resumed_after == 20


@pytest.mark.slow
def test_a_sweep_serves_and_adds_to_only_the_results_of_its_own_world(tmp_path):
    def sweep(world, seeds=1):
        return spikeloop.sweep(world, seeds=seeds, out=tmp_path / "sweep", **SMALL)

    first, before = sweep(write(tmp_path)), contents(tmp_path / "sweep")
    for part, old, new in EDITS.values():
        with pytest.raises(SpikeloopError, match=f"world has changed.*in its {part}"):
            sweep(write(tmp_path, old, new), seeds=2)
    assert sweep(write(tmp_path / "moved", *COMMENT)) == first
    assert contents(tmp_path / "sweep") == before

    run = tmp_path / "sweep/seed-0"
    spikeloop.train(write(tmp_path, *EDITS["data file"][1:]), out=run, overwrite=True, **SMALL)
    with pytest.raises(SpikeloopError, match="overwritten by a run whose world differs in its trials"):
        sweep(write(tmp_path))
    spikeloop.train(write(tmp_path), out=run, overwrite=True, seed=1, **SMALL)
    with pytest.raises(SpikeloopError, match="overwritten by a run whose seed is 1, not 0"):
        sweep(write(tmp_path))


@pytest.mark.slow
def test_eval_finds_each_controllers_own_file_and_says_what_has_changed(tmp_path):
    def parked(source):
        return spikeloop.evaluate(source)["park"]["parked"]

    settings = SMALL | {"validations": 1}
    runs = {
        name: spikeloop.train(
            write(tmp_path / name, "0.75", tolerance), out=tmp_path / name / "run", **settings
        )
        for name, tolerance in {"loose": "9", "strict": "0", "twin": "9"}.items()
    }
    assert len({run.controller.network.readout.weight.tobytes() for run in runs.values()}) == 1
    for name, share in {"loose": 1, "strict": 0, "twin": 1}.items():
        copy = shutil.copy(tmp_path / name / "run/controller.safetensors", tmp_path / f"{name}-copy")
        assert quietly(parked, tmp_path / name / "run") == quietly(parked, copy) == share

    for name, (old, new, part) in {
        "tolerance.txt": ("9", "0", "trials"),
        "slider_parts.py": ("1.", "2.", "step"),
    }.items():
        (file := tmp_path / "loose" / name).write_text(file.read_text().replace(old, new))
        with pytest.warns(UserWarning, match=f"loose/plant.py has changed.*in its {part}"):
            parked(tmp_path / "loose/run")
    assert quietly(parked, tmp_path / "loose-copy") == 1


@pytest.mark.slow
def test_a_run_needs_no_place_for_its_note(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.devnull)
    spikeloop.train(write(tmp_path), out=tmp_path / "run", **SMALL)
    with pytest.raises(SpikeloopError, match="--world"):
        spikeloop.evaluate(tmp_path / "run")


def slider_with(**members):
    return type("Edited", (Slider,), members)()


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"readings": (Reading("position", "mm"),)}, "unit of 'position'.* m,.* mm"),
        ({"actions": (Action("speed", "mm/s", -1, 1),)}, "unit of 'speed'"),
        ({"actions": (Action("speed", "m/s", -1, 0.5),)}, "range of the action 'speed'"),
        ({"actions": (Action("speed", "m/s", 0, 2),)}, "range of the action 'speed'"),
    ],
)
def test_other_units_and_a_narrower_range_are_refused(tmp_path, members, cause):
    controller, world = proportional_controller(Slider(), 2), slider_with(**members)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.evaluate(controller, world=world)
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.export(controller, "c-fixed", tmp_path / "c", world=world)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_finished_controller_stays_until_its_replacement_is_there(tmp_path):
    spikeloop.train(Slider(), out=tmp_path, **SMALL)
    old = (tmp_path / "controller.safetensors").read_bytes()
    for seed in (1, 2):
        leave_unfinished(Slider(), tmp_path, seed=seed, overwrite=True)
        assert (tmp_path / "controller.safetensors").read_bytes() == old
    with pytest.warns(UserWarning, match="unfinished"):
        assert spikeloop.load(tmp_path).origin.seed == 0
    spikeloop.train(Slider(), out=tmp_path, seed=2, **SMALL)
    assert quietly(spikeloop.load, tmp_path).origin.seed == 2
    assert sorted(map(str, contents(tmp_path))) == ["controller.safetensors", "metrics.jsonl"]


SLOWER = {"step": lambda self, state, action, disturbance: 0.9 * state + self.dt * action[0]}
FRAGILE = {"lost": lambda self, state: state > 40.0}


@pytest.mark.slow
def test_a_checkpoint_of_release_0_3_is_checked_as_it_was_then_and_gains_an_identity(tmp_path):
    out = shutil.copytree(STORED / "release-0.3/unfinished", tmp_path / "run")
    before = contents(out)
    for world, part in ((Slider(reach=2.0), "parameter reach"), (slider_with(**SLOWER), "behaviour")):
        with pytest.raises(SpikeloopError, match=f"in its {part}"):
            spikeloop.train(world, out=out, **SMALL)
    assert contents(out) == before
    leave_unfinished(Slider(), out)
    with pytest.raises(SpikeloopError, match="in its lost"):
        spikeloop.train(slider_with(**FRAGILE), out=out, **SMALL)
    spikeloop.train(Slider(), out=out, **SMALL)
    log = (out / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["update"] for line in log] == list(range(1, 21))
    assert log[0] == before[Path("metrics.jsonl")].decode().splitlines()[0]


def test_a_sweep_of_release_0_3_is_checked_as_it_was_then_and_gains_an_identity(tmp_path):
    out = shutil.copytree(STORED / "release-0.3/sweep", tmp_path / "sweep")
    before = contents(out / "seed-0")
    with pytest.raises(SpikeloopError, match="in its behaviour"):
        spikeloop.sweep(slider_with(**SLOWER), seeds=1, out=out, **SMALL)
    assert spikeloop.sweep(Slider(), seeds=1, out=out, **SMALL).runs[0].scores
    with pytest.raises(SpikeloopError, match="in its lost"):
        spikeloop.sweep(slider_with(**FRAGILE), seeds=1, out=out, **SMALL)
    assert contents(out / "seed-0") == before


def test_a_note_of_release_0_3_still_leads_to_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    controller, plant = spikeloop.load(STORED / "release-0.3/sweep/seed-0"), write(tmp_path)
    weights = b"".join(layer.weight.tobytes() + layer.bias.tobytes() for layer in controller.network.layers)
    (notes := tmp_path / "spikeloop/worlds").mkdir(parents=True)
    note = {"reference": str(plant), "sha256": hashlib.sha256(plant.read_bytes()).hexdigest()}
    (notes / f"{hashlib.sha256(weights).hexdigest()}.json").write_text(json.dumps(note))
    assert list(quietly(spikeloop.evaluate, controller)) == ["park"]
    write(tmp_path, *COMMENT)
    with pytest.warns(UserWarning, match="plant.py has changed"):
        spikeloop.evaluate(controller)


@pytest.mark.slow
def test_a_sweep_notices_a_tolerance_that_no_code_spells_out(tmp_path, monkeypatch):
    def score(episodes):
        near = np.abs(episodes.measured["position"][:, -1]) < float(os.environ["TOLERANCE"])
        return spikeloop.Score({}, near.mean(), 1 - near.mean())

    class Parked(Slider):
        def trials(self):
            return (spikeloop.Trial("park", 8, 2.0, lambda state, action: {"position": state}, score),)

    monkeypatch.setenv("TOLERANCE", "0.5")
    assert spikeloop.sweep(Parked(), seeds=1, out=tmp_path) == spikeloop.sweep(
        Parked(), seeds=1, out=tmp_path
    )
    monkeypatch.setenv("TOLERANCE", "0.45")
    with pytest.raises(SpikeloopError, match=r"world has changed.*scores"):
        spikeloop.sweep(Parked(), seeds=1, out=tmp_path)


@pytest.mark.slow
def test_a_sweep_of_release_0_3_takes_no_seeds_with_other_scales(tmp_path):
    class Faint(Slider):
        def observe(self, state):
            return {"position": state / 1000}

    out = shutil.copytree(Path(__file__).parents[1] / "stored" / "release-0.3" / "sweep", tmp_path / "sweep")
    plan = json.loads((out / "sweep.json").read_text())
    plan["signature"][0] /= 1000
    (out / "sweep.json").write_text(json.dumps(plan))
    settings = {"hidden": (4,), "updates": 20, "validations": 2, "out": out}
    assert len(spikeloop.sweep(Faint(), seeds=1, **settings).runs) == 1
    with pytest.raises(SpikeloopError, match="other scales"):
        spikeloop.sweep(Faint(), seeds=2, **settings)
