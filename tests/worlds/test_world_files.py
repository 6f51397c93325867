"""From `spikeloop new` to a controller that needs its file no more."""

import json
import re
import shutil
from pathlib import Path

import pytest

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.worlds import find_world


@pytest.fixture
def starter(tmp_path):
    spikeloop.new(tmp_path / "starter.py")
    return (tmp_path / "starter.py").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_new_world_trains_as_it_stands_and_its_controller_outlives_the_file(command, monkeypatch, tmp_path):
    assert command("new plant.py")[0] == 0
    status, out, err = command("train plant.py --updates 300 --json")
    assert status == 0
    assert re.search(r"Chose the reading scales: error [\d.]+ m", err)
    assert "Chose a window" not in err and spikeloop.load("runs/plant-0").network.feedback
    scores = json.loads(out)["trials"]

    shutil.copy("runs/plant-0/controller.safetensors", "copy")
    assert json.loads(command("eval copy --json")[1])["trials"] == scores
    with Path("plant.py").open("a") as file:
        file.write("print('edited')\n")
    _, out, err = command("eval copy --json --episodes 1")
    assert "edited" in err and "has changed" not in err and json.loads(out)["world"] == "plant"
    text = Path("plant.py").read_text()
    Path("plant.py").write_text(text.replace("0.0001", "0.0002"))
    assert re.search("plant.py has changed.*in its cost", command("eval copy --episodes 1")[2])
    Path("plant.py").write_text(text)

    with monkeypatch.context() as someone_else:
        someone_else.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
        someone_else.setenv("HOME", str(tmp_path / "elsewhere"))
        status, _, err = command("eval runs/plant-0")
    assert status == 2 and "edited" not in err

    Path("plant.py").rename("moved.py")
    status, _, err = command("eval copy")
    assert status == 2 and re.search("plant.py, which is no longer there.*--world FILE.py", err)
    assert "runs/moved-0" in command("eval moved.py")[2]
    assert json.loads(command("eval copy --world moved.py --json")[1])["trials"] == scores
    Path("moved.py").unlink()
    assert command("export copy --to nir --out plant.nir")[0] == 0
    pilot, position, velocity = spikeloop.load("copy").start(), -0.5, 0.0
    for _ in range(200):
        velocity += 0.02 * (pilot.step([0.7 - position, position, velocity])[0] - 2 * position)
        position += 0.02 * velocity
    assert position == pytest.approx(0.7, abs=0.15)


@pytest.mark.slow
def test_check_passes_the_new_world_and_fails_a_spoiled_one(command, starter):
    status, out, _ = command("check starter.py --hidden 8")
    assert status == 0 and re.search(r"gradient norm.*\n128 .*no faults", out, re.S)
    Path("spoiled.py").write_text(starter.replace("action[0] -", "jnp.sign(action[0]) -"))
    status, out, _ = command("check spoiled.py --json")
    assert status == 1 and "'force'" in json.loads(out)["findings"][0]["message"]


@pytest.mark.parametrize("name", ['a"b\\c', "2 tänks 🚀", "$name{0}", "x'); import os #"])
def test_any_file_name_stays_text(name, tmp_path):
    spikeloop.new(tmp_path / f"{name}.py")
    assert find_world(tmp_path / f"{name}.py").name == name


HEAVY = "\n@dataclass(frozen=True)\nclass Heavy(Plant):\n    mass: float = 5.0\n"


@pytest.mark.parametrize(
    ("ending", "suffix", "mass"),
    [
        ("\nworld = Plant(mass=3.0)\n", "", 3),
        (HEAVY, ":Heavy", 5),
        ("\nfrom spikeloop.worlds import Drone\nif __name__ == '__main__':\n    1 / 0\n", "", 1),
        ("\nfrom neighbour_of_mine import MASS\nworld = Plant(MASS)\n", "", 7),
    ],
)
def test_the_world_that_a_file_means_is_found(starter, tmp_path, ending, suffix, mass):
    (tmp_path / "neighbour_of_mine.py").write_text("MASS = 7.0")
    (tmp_path / "Mine.PY").write_text(starter + ending, encoding="utf-8-sig", newline="\r\n")
    assert find_world(f"{tmp_path}/Mine.PY{suffix}").mass == mass


def test_each_file_gets_its_own_neighbours(starter, tmp_path):
    for mass in (2, 3):
        (folder := tmp_path / str(mass)).mkdir()
        (folder / "params.py").write_text(f"MASS = {mass}")
        (folder / "plant.py").write_text(starter + "import params\nworld = Plant(params.MASS)")
        assert find_world(folder / "plant.py").mass == mass


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text + HEAVY, r"several worlds: Plant, Heavy. Name one, as in .*mine.py:Plant"),
        (lambda text: "", "defines no subclass"),
        (lambda text: text.replace("def cost", "def costs"), "needs the methods: cost"),
        (lambda text: text.replace("mass: float = 1.0", "mass: float"), r"Plant\(\) in .*'mass'"),
        (lambda text: text.replace("def reset(self, key):", "def reset(self, key)"), "SyntaxError.*line 22"),
        (lambda text: text.replace("low=-10.0", "low=20.0"), r"mine.py:20 .*low limit below"),
        (lambda text: "import sys\nsys.exit(0)", "mine.py:2.*SystemExit"),
    ],
)
def test_a_file_with_no_clear_world_says_why(starter, tmp_path, edit, cause):
    (tmp_path / "mine.py").write_text(edit(starter))
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(tmp_path / "mine.py")
