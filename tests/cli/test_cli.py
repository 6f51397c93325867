import json
import re
import signal
import subprocess
import sys

import pytest

import spikeloop


@pytest.mark.slow
def test_a_short_drone_run_learns_and_prints_what_eval_prints(command):
    status, out, err = command("train drone --updates 300 --validations 1 --seed 1 --json")
    assert status == 0
    assert re.search(r"Update 150/300, loss [\d.]+, .*\d+ s of updates left", err)
    trained = json.loads(out)["trials"]["standard"]
    assert trained["arrived"] > 0.98 and trained["median_time_s"] < 1.5
    assert json.loads(command("eval runs/drone-1 --trial standard --json")[1])["trials"] == {
        "standard": trained
    }


@pytest.mark.slow
def test_flags_set_the_recipe_and_a_run_that_did_not_learn_says_so(command):
    flags = "--updates 2 --batch 2 --window 5 --hidden 8 6 4 --detach on --validations 1"
    flags += " --weights centre=2 crawl=3 --weights edge=5"
    status, out, err = command(f"train racer --recipe published --out short {flags}")
    assert status == 1
    assert "did not learn: it succeeded on 0.0% of the standard trial" in err.splitlines()[-1]
    assert re.search(r"laps finished +0 +0", out)
    controller = spikeloop.load("short")
    assert controller.network.hidden_sizes == [8, 6, 4]
    recipe = controller.origin.recipe
    assert recipe["weights"] == {
        "centre": 2,
        "crawl": 3,
        "edge": 5,
        "lane": 0,
        "off_road": 4,
        "speed_along": 0.5,
        "progress": 0,
    }
    assert recipe["detach"] == ["on"]
    assert "did not learn" in command("export short --to nir --out short.nir")[2]


def test_ctrl_c_while_compiling_ends_the_process_with_advice(tmp_path):
    line = [sys.executable, "-m", "spikeloop", "train", "drone", "--out", tmp_path]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        assert "Compiling\n" in process.stderr
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == "Stopped. To resume, repeat the command."
    assert process.returncode == -signal.SIGINT


def test_eval_prints_the_chosen_trials_as_a_table(command):
    status, out, _ = command("eval drone --trial upside-down --trial falling-sideways --silence 128")
    assert status == 0
    assert re.search(r"drone, 128 silenced +upside-down +falling-sideways", out)
    assert re.search(r"arrived at +never +never", out)


@pytest.mark.slow
def test_a_sweep_shows_where_the_controller_breaks_and_what_else_is_imperfect(command):
    _, out, _ = command("eval drone --sweep action-delay --values 0 0.2 --episodes 50 --spread mass=0.01")
    assert out.startswith("With spread.mass 0.01.")
    assert re.search(r"\n0 +50 +100.0% .* holds\n0.2 +50 +0.0% .* breaks\n", out)
    assert out.endswith("It holds at action_delay 0 and breaks at 0.2.\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train plane", "Choose from: drone, racer"),
        ("train drone --weights tilt", "tilt=0.1"),
        ("train drone --window 0", "window"),
        ("train drone --out taken", "is a file"),
        ("train drone --out taken/below", "taken"),
        ("train drone --conditions mass=0", "mass must be from"),
        ("train drone --lr 3", "--lr, 3. See `spikeloop train --help`"),
        ("train drone --optimiser sgd", "'soap' or 'adam'"),
        ("trian", "Unknown command 'trian'"),
        ("export drone", "--to FORMAT"),
        ("export drone --to nir --out new/", "names a folder"),
        ("eval drone --world racer", "differ"),
        ("new taken", "must end in .py"),
        ("check missing.py", "`spikeloop new missing.py` writes one"),
        ("train racer --action-delay 0.2 --window 8", "No action arrives"),
        ("eval drone --sweep delay", "Choose from: action_delay"),
        ("eval drone --sweep mass", "--values"),
        ("eval drone --trial thrown --sweep thrown --values 0.5", "change nothing"),
        ("eval drone --sweep spread.mass --values 0.1 2", "less than 1"),
        ("eval drone --values 1", "needs --sweep"),
        ("eval drone --episodes 0", "from 1 to"),
        ("eval drone --simulator rotorpy", "differ"),
        ("eval drone --simulator Pendulum-v1", "does not fit"),
        ("eval drone --simulator mujoco", "rotorpy or a Gymnasium id"),
        ("eval quadrotor --imperfect", "needs --simulator rotorpy"),
        ("eval quadrotor --simulator Pendulum-v1 --imperfect", "only with rotorpy"),
        ("eval quadrotor --simulator rotorpy --action-delay 0.1", "as it is"),
        ("eval missing", "no controller at missing"),
        ("eval .", "holds no controller.safetensors"),
        ("eval taken", "not a spikeloop controller"),
        ("eval racer --trial thrown", "Choose from: standard, hard"),
        ("eval drone --silence 129", "0 to 128"),
        ("export drone --to onnx --out new", "Choose from: nir"),
        ("export drone --to nir --out taken", "--overwrite"),
        ("export drone --to nir --out .", "is a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(command, tmp_path, line, cause):
    (tmp_path / "taken").write_text("precious notes")
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert cause in err and len(err.splitlines()) == 1
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious notes"]
